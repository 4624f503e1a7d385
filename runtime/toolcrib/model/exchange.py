"""One attempt at a request, through the SDK. Importing this takes seconds."""

import json
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import quote

import anthropic
import httpx2
import msgspec
import trio

from toolcrib.model import failures, models
from toolcrib.model.endpoint import Endpoint, secrets
from toolcrib.model.providers import build_client
from toolcrib.model.turn import TurnBuilder
from toolcrib_actors.errors import ModelError
from toolcrib_actors.log.events import Json
from toolcrib_actors.ports import Request, Response
from toolcrib_actors.redaction import Redactor

_SEARCH_BETAS = {
    "foundry": "advanced-tool-use-2025-11-20",
    "vertex": "tool-search-tool-2025-10-19",
    "bedrock": "tool-search-tool-2025-10-19",
}
_FIRST_WITH_BEDROCK_VERSIONS = (4, 7)
_LINGER_SECONDS = 1
_NETWORK_ERRORS = (anthropic.APIConnectionError, httpx2.RequestError)


class Exchange:
    def __init__(self, endpoint: Endpoint, env: Mapping[str, str], betas: Sequence[str]) -> None:
        self._endpoint = endpoint
        self._client = build_client(endpoint, env)
        self._redact = Redactor(secrets(env))
        custom = endpoint.headers.get("anthropic-beta", "").replace(",", " ").split()
        self._betas = (*custom, *betas)

    async def aclose(self) -> None:
        await self._client.close()

    async def describe(self, model: str) -> Json:
        """What the Models API says, or nothing."""
        with suppress(anthropic.AnthropicError, httpx2.HTTPError, ValueError):
            found = await self._client.get(f"/v1/models/{quote(model, safe='')}", cast_to=object)
            if isinstance(found, dict):
                return found
        return {}

    async def send(self, request: Request) -> httpx2.Response:
        """Returns once the headers of a successful response are in. Pass that to `receive`."""
        try:
            response: httpx2.Response = await self._client.post(
                "/v1/messages",
                cast_to=httpx2.Response,
                stream=True,
                stream_cls=anthropic.AsyncStream[object],
                options={"headers": self._headers(request)},
                **self._payload(request),
            )
        except anthropic.APIStatusError as error:
            body, headers = error.response.text, error.response.headers
            raise self._refusal(request, error.status_code, body, headers) from None
        except _NETWORK_ERRORS as error:
            raise self._network_failure(error) from None
        except Exception as error:  # each cloud's credential chain has errors of its own
            cause = self._redact(f"{type(error).__name__}: {error}")
            raise ModelError(f"Could not call {self._endpoint.provider}: {cause}") from None
        return response

    async def receive(
        self, request: Request, response: httpx2.Response, turn: TurnBuilder
    ) -> Response:
        events = anthropic.AsyncStream.raw_events(response)
        try:
            if "html" in (kind := response.headers.get("content-type", "")) or "/json" in kind:
                raise ModelError(
                    f"{self._endpoint.host} answered with {kind}, not a stream: check the base URL"
                )
            while not turn.finished and (event := await self._next(request, events)) is not None:
                turn.add(event)
            await _drain(events, _LINGER_SECONDS)  # only a body read to its end frees the socket
        finally:
            # Closing the SDK's outer generator would strand its inner ones. A cancellation
            # starts in the innermost, so it unwinds them all.
            await _drain(events, 0)
            with trio.CancelScope(shield=True):
                await response.aclose()
        return turn.result()

    async def _next(self, request: Request, events: AsyncIterator[Any]) -> Json | None:
        try:
            async for frame in events:
                if frame.event == "ping" or frame.data in ("", "[DONE]"):
                    continue
                match event := json.loads(frame.data):
                    case {"error": {"type": str(kind)}}:
                        raise self._refusal(request, failures.stream_status(kind), frame.data, {})
                    case {"error": _}:
                        raise self._refusal(request, 500, frame.data, {})
                    case {"type": str()}:
                        return dict(event)
        except _NETWORK_ERRORS as error:
            raise self._network_failure(error) from None
        except ModelError:
            raise
        except Exception as error:  # bad JSON, UTF-8 or AWS frames
            problem = type(error).__name__
            raise failures.Transient(f"The API sent a malformed stream ({problem})") from None
        return None

    def _headers(self, request: Request) -> dict[str, str]:
        betas = list(self._betas)
        if request.defers_tools and self._endpoint.provider in _SEARCH_BETAS:
            betas.append(_SEARCH_BETAS[self._endpoint.provider])
        return {"anthropic-beta": ",".join(dict.fromkeys(betas))} if betas else {}

    def _payload(self, request: Request) -> dict[str, Any]:
        provider = self._endpoint.provider
        if provider in ("anthropic", "foundry"):
            return {"content": request.body}
        body = msgspec.json.decode(request.body)  # these clients move fields into the URL
        parsed = models.parse(request.model)
        if provider == "bedrock" and not (
            parsed and parsed.version >= _FIRST_WITH_BEDROCK_VERSIONS
        ):
            body["anthropic_version"] = "bedrock-2023-05-31"
        return {"body": body}

    def _refusal(
        self, request: Request, status: int, body: str, headers: Mapping[str, str]
    ) -> ModelError:
        text = self._redact(failures.error_text(body))
        return failures.classify(status, text, headers, request.defers_tools)

    def _network_failure(self, error: Exception) -> ModelError:
        host = self._endpoint.host
        cause = error if isinstance(error, httpx2.RequestError) else error.__cause__ or error
        if isinstance(cause, httpx2.ReadTimeout | httpx2.WriteTimeout):
            return failures.Stalled(
                f"{host} was silent for {self._endpoint.idle_seconds:g} s; API_TIMEOUT_MS sets that"
            )
        detail = self._redact(str(error)) or type(cause).__name__
        return failures.Transient(f"The connection to {host} failed: {detail}")


async def _drain(events: AsyncIterator[object], seconds: float) -> None:
    with trio.move_on_after(seconds), suppress(Exception):
        async for _ in events:
            pass
