"""The HTTP client under `mcp`'s transports, which sees what they would hide or stall on."""

import itertools
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import httpx2
import trio
from mcp_types import INTERNAL_ERROR

from toolcrib.servers.client import Health
from toolcrib.servers.config import Remote
from toolcrib.servers.wire import Lines, check_size, decode
from toolcrib_actors.link import LinkError, cause_of
from toolcrib_actors.log.events import Json

_CONNECT_TIMEOUT = 10
_FAREWELL_TIMEOUT = 1
_MAX_ERROR_BYTES = 65_536
_TICKET = "toolcrib/ticket"
_ADVICE = {
    401: ' Check the credentials in its "headers" or "auth".',
    403: ' Check the credentials in its "headers" or "auth".',
    404: ' Check its "url".',
    405: ' Check its "url", and whether its "type" is "http" or "sse".',
}


class WatchfulClient(httpx2.AsyncClient):
    """Names HTTP errors, notices a lost server, and decodes results off the event loop.

    `mcp` would parse a result on the loop, so it gets a ticket instead, which `reclaim` redeems.
    """

    def __init__(
        self,
        remote: Remote,
        auth: httpx2.Auth | None,
        health: Health,
        on_token: Callable[[str], None],
    ) -> None:
        async def note_token(request: httpx2.Request) -> None:
            on_token(request.headers.get("authorization", "").rpartition(" ")[2])

        super().__init__(
            headers=remote.headers,
            auth=auth,
            event_hooks={"request": [note_token] if auth else []},
            timeout=httpx2.Timeout(None, connect=_CONNECT_TIMEOUT),  # the actor has the deadlines
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=20),
        )
        self._sse, self._health = remote.sse, health
        self._has_listened = False
        self._results: dict[int, Json] = {}
        self._tickets = itertools.count()

    def reclaim(self, result: Json) -> Json:
        ticket = result.get(_TICKET)
        return self._results.pop(ticket, result) if isinstance(ticket, int) else result

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        if request.method == "DELETE":  # a courtesy, which a hung server must not drag out
            with trio.fail_after(_FAREWELL_TIMEOUT):
                return await super().send(request, **options)
        # `mcp` only logs these failures, after which nothing would ever arrive.
        vital = self._sse or (request.method == "GET" and self._has_listened)
        try:
            response = await super().send(request, **options)
        except httpx2.RequestError as error:
            if vital or isinstance(error, httpx2.ConnectError):
                self._health.lose(f"Can't reach it: {cause_of(error)}")
            raise
        if response.is_error:
            if self._sse:
                self._health.lose(_status(response))
            elif vital and response.status_code in (400, 404):
                self._health.lose("Its session expired.")
            return await _explained(response)
        self._has_listened |= request.method == "GET" and response.is_success
        kind = response.headers.get("content-type", "").lower()
        if response.is_success and kind.startswith(("application/json", "text/event-stream")):
            parts = self._events if kind.startswith("text") else self._document
            headers = {"content-type": kind}
            if session := response.headers.get("mcp-session-id"):
                headers["mcp-session-id"] = session
            body = _Body(parts(response), response.aclose, self._health)
            return httpx2.Response(
                response.status_code, headers=headers, stream=body, request=response.request
            )
        return response

    async def _document(self, response: httpx2.Response) -> AsyncIterator[bytes]:
        body = bytearray()
        async for chunk in response.aiter_bytes():
            body += chunk
            check_size(body)
        yield await self._ticket_for(body) or bytes(body)

    async def _events(self, response: httpx2.Response) -> AsyncIterator[bytes]:
        lines = Lines()
        async for chunk in response.aiter_bytes():
            yield b"".join([await self._event_line(line) for line in lines.feed(chunk)])

    async def _event_line(self, line: bytearray) -> bytes:
        if not line.startswith(b"data:"):
            return bytes(line) + b"\n"
        del line[: len(b"data:")]
        return b"data:" + (await self._ticket_for(line) or line) + b"\n"

    async def _ticket_for(self, data: bytearray) -> bytes | None:
        match await decode(data):
            case {"result": dict(result)} as message:
                self._results[ticket := next(self._tickets)] = result
                return json.dumps({**message, "result": {_TICKET: ticket}}).encode()
        return None


class _Body(httpx2.AsyncByteStream):
    def __init__(
        self, parts: AsyncIterator[bytes], close: Callable[[], Awaitable[None]], health: Health
    ) -> None:
        self._parts, self._close, self._health = parts, close, health

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for part in self._parts:
                yield part
        except LinkError as error:
            self._health.lose(str(error))
            raise httpx2.DecodingError(str(error)) from None

    async def aclose(self) -> None:
        await self._close()


def _status(response: httpx2.Response) -> str:
    code = response.status_code
    return f"HTTP {code} {httpx2.codes.get_reason_phrase(code)}.{_ADVICE.get(code, '')}"


async def _explained(response: httpx2.Response) -> httpx2.Response:
    """The same failure as a JSON-RPC error that names the status, which `mcp` would leave out."""
    body = bytearray()
    try:
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) > _MAX_ERROR_BYTES:
                break
    finally:
        await response.aclose()
    status, error = response.status_code, {"code": INTERNAL_ERROR, "message": _status(response)}
    match await decode(body):
        case {"error": {"code": int(), "message": str(message)} as own}:
            error = own | {"message": f"{error['message']} {message}"}
    if status == 400 and b"session" in body.lower():
        status = 404  # what many servers mean by it, and what tells `mcp` that a session expired
    answer = {"jsonrpc": "2.0", "id": None, "error": error}
    return httpx2.Response(status, json=answer, request=response.request)
