"""A message as stream events, and those as SSE or as AWS event-stream frames."""

import base64
import json
import math
import struct
import zlib
from collections.abc import Iterator, Mapping

from toolcrib.testing.script import Json
from toolcrib.testing.server import Outgoing

_ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}
_AWS_EXCEPTIONS = {
    "overloaded_error": "serviceUnavailableException",
    "rate_limit_error": "throttlingException",
    "invalid_request_error": "validationException",
}


def json_response(
    value: Json, status: int = 200, headers: Mapping[str, str] | None = None
) -> Outgoing:
    body = json.dumps(value).encode()
    framing = {"content-type": "application/json", "content-length": str(len(body))}
    return Outgoing(status, {**framing, **(headers or {})}, body)


def error_response(
    provider: str, status: int, message: str, headers: Mapping[str, str] | None = None
) -> Outgoing:
    if provider == "bedrock":
        return json_response({"message": message}, status, headers)
    kind = _ERROR_TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
    error = {"type": "error", "error": {"type": kind, "message": message}}
    return json_response(error, status, headers)


def stream_response(provider: str, events: list[Json]) -> Outgoing:
    if provider == "bedrock":
        kind, frames = "application/vnd.amazon.eventstream", map(_aws_frame, events)
    else:
        kind, frames = "text/event-stream", map(_sse_frame, events)
    return Outgoing(200, {"content-type": kind}, b"".join(frames))


def opening_events(message: Json) -> list[Json]:
    """Every event of a message but the closing ones."""
    usage = {**message["usage"], "output_tokens": 1}
    start: Json = {**message, "content": [], "stop_reason": None, "usage": usage}
    events: list[Json] = [{"type": "message_start", "message": start}, {"type": "ping"}]
    for index, block in enumerate(message["content"]):
        cut = message["stop_reason"] == "max_tokens" and index == len(message["content"]) - 1
        empty, deltas = _split(block, cut)
        events.append({"type": "content_block_start", "index": index, "content_block": empty})
        events += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
        events.append({"type": "content_block_stop", "index": index})
    return events


def closing_events(message: Json) -> list[Json]:
    delta = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    usage = {"output_tokens": message["usage"]["output_tokens"]}
    return [{"type": "message_delta", "delta": delta, "usage": usage}, {"type": "message_stop"}]


def _split(block: Json, cut: bool) -> tuple[Json, list[Json]]:
    match block["type"]:
        case "text":
            return {**block, "text": ""}, [*_deltas("text_delta", "text", block["text"])]
        case "thinking":
            deltas = _deltas("thinking_delta", "thinking", block["thinking"])
            signature = {"type": "signature_delta", "signature": block["signature"]}
            return {**block, "thinking": "", "signature": ""}, [*deltas, signature]
        case "tool_use" | "server_tool_use":
            text = json.dumps(block["input"]) if block["input"] else ""
            text = text[: len(text) // 2] if cut else text
            first = {"type": "input_json_delta", "partial_json": ""}
            rest = _deltas("input_json_delta", "partial_json", text)
            return {**block, "input": {}}, [first, *rest]
    return block, []


def _deltas(kind: str, field: str, text: str) -> Iterator[Json]:
    size = max(16, math.ceil(len(text) / 16))
    for start in range(0, len(text), size):
        yield {"type": kind, field: text[start : start + size]}


def _sse_frame(event: Json) -> bytes:
    return f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode()


def _aws_frame(event: Json) -> bytes:
    if event["type"] == "error":
        name = _AWS_EXCEPTIONS.get(event["error"]["type"], "internalServerException")
        fields = {":message-type": "exception", ":exception-type": name}
        payload = {"message": event["error"]["message"]}
    else:
        fields = {":message-type": "event", ":event-type": "chunk"}
        payload = {"bytes": base64.b64encode(json.dumps(event).encode()).decode()}
    string_type = 7
    headers = b"".join(
        bytes([len(key)])
        + key.encode()
        + struct.pack(">BH", string_type, len(text))
        + text.encode()
        for key, text in {**fields, ":content-type": "application/json"}.items()
    )
    body = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    return _with_checksum(_with_checksum(prelude) + headers + body)


def _with_checksum(data: bytes) -> bytes:
    return data + struct.pack(">I", zlib.crc32(data))
