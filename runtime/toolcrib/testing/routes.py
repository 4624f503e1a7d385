"""Each provider's paths, and what it demands of a request apart from the message rules."""

import math
import re
from dataclasses import dataclass
from urllib.parse import unquote

import msgspec

from toolcrib.testing.script import Json
from toolcrib.testing.server import Incoming

CURRENT_VERSION = "2026-10-21"

_ROUTES = {
    "anthropic": r"/v1/messages(?P<count>/count_tokens)?",
    "foundry": r"/anthropic/v1/messages(?P<count>/count_tokens)?",
    "vertex": r"/v1/projects/[^/]+/locations/[^/]+/publishers/anthropic/models/"
    r"(?:(?P<count>count-tokens)|(?P<model>[^/]+)):(?:streamRawPredict|rawPredict)",
    "bedrock": r"/model/(?P<model>[^/]+)/invoke(?P<stream>-with-response-stream)?",
}
_MAX_BYTES = {"vertex": 30_000_000, "bedrock": 20_000_000}
_SEARCH_BETAS = {
    "foundry": "advanced-tool-use-2025-11-20",
    "vertex": "tool-search-tool-2025-10-19",
    "bedrock": "tool-search-tool-2025-10-19",
}


class Refusal(Exception):
    """A request broke a rule."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True, slots=True)
class Call:
    """A Messages request, whichever way it came."""

    provider: str
    model: str
    body: Json
    version: str
    betas: list[str]
    stream: bool
    count_only: bool

    @property
    def tools(self) -> list[Json]:
        return self.body.get("tools") or []

    @property
    def defers_tools(self) -> bool:
        return any(tool.get("defer_loading") for tool in self.tools)

    def older_than(self, default: tuple[int, int], **families: tuple[int, int]) -> bool:
        """Compares the model with its family's floor. An unknown name counts as the newest."""
        found = re.search(r"claude-(?:([a-z]+)-)?(\d+)(?:-(\d)(?!\d))?", self.model)
        version = (int(found[2]), int(found[3] or 0)) if found else (math.inf, 0)
        return version < families.get(found[1] if found else "", default)


def check_credentials(request: Incoming) -> None:
    bearer = request.headers.get("authorization", "").partition(" ")[2]
    if not (bearer or request.headers.get("x-api-key") or request.headers.get("api-key")):
        raise Refusal("x-api-key header is required", 401)


def read_call(request: Incoming, path: str) -> Call:
    provider, parts = _route(request.method, path)
    if len(request.body) > _MAX_BYTES.get(provider, 32_000_000):
        raise Refusal("Request exceeds the maximum allowed number of bytes.", 413)
    try:
        body = msgspec.json.decode(request.body, type=Json)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:  # lone surrogates too
        raise Refusal(f"The request body is not valid JSON: {error}") from None

    in_body = provider in ("vertex", "bedrock")
    version = body.get("anthropic_version") if in_body else request.headers.get("anthropic-version")
    if not version:
        raise Refusal(f"{'anthropic_version' if in_body else 'anthropic-version'}: Field required")
    if parts.get("model") and "model" in body:
        raise Refusal("model: Extra inputs are not permitted")
    model = unquote(parts.get("model") or "") or body.get("model")
    if not model or not isinstance(model, str):
        raise Refusal("model: Field required")
    if provider == "bedrock":
        if "stream" in body:
            raise Refusal("stream: Extra inputs are not permitted")
        betas, stream = body.get("anthropic_beta", []), parts["stream"]
    else:
        betas = re.findall(r"[^,\s]+", request.headers.get("anthropic-beta", ""))
        stream = body.get("stream")
    return Call(provider, model, body, version, betas, bool(stream), bool(parts.get("count")))


def _route(method: str, path: str) -> tuple[str, dict[str, str | None]]:
    for provider, pattern in _ROUTES.items():
        if method == "POST" and (found := re.fullmatch(pattern, path)):
            return provider, found.groupdict()
    raise Refusal(f"Not found: {method} {path}", 404)


def check_provider(call: Call) -> None:
    if call.provider == "bedrock" and call.version == CURRENT_VERSION and call.older_than((4, 7)):
        raise Refusal(f"Invalid API version: {call.version}")
    beta = _SEARCH_BETAS.get(call.provider)
    if call.older_than((4, 5)):
        if call.provider == "vertex" and beta in call.betas:
            raise Refusal(f"Unexpected value(s) `{beta}` for the `anthropic-beta` header.")
        if call.defers_tools:
            raise Refusal(f"'{call.model}' does not support tool_reference blocks.")
    if call.defers_tools and beta and beta not in call.betas:
        raise Refusal(f"tools: defer_loading requires the beta `{beta}`")
