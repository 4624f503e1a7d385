"""MCP results as blocks that the API accepts, and a way to read those too large to show."""

import json
import re
from contextlib import suppress
from typing import Any

import msgspec

from toolcrib_actors.log.events import Json
from toolcrib_actors.redaction import encodable
from toolcrib_actors.tools.entry import BUILT_IN, Entry
from toolcrib_actors.tools.media import image_block
from toolcrib_actors.tools.output import Output

MAX_STORED_CHARS = 10_000_000
MAX_PREVIEW_CHARS = 4_000
MAX_BLOCKS = 100
MAX_IMAGES = 8
MAX_TOTAL_IMAGE_CHARS = 6_000_000

_MATCH_CONTEXT = 150

READ_RESULT = Entry(
    server=BUILT_IN,
    name="ReadResult",
    alias="ReadResult",
    description="Page through or search a tool result that was too large to show.",
    schema=msgspec.json.encode(
        {
            "type": "object",
            "properties": {
                "id": {"type": "string"},
                "offset": {"type": "integer", "minimum": 0, "description": "In characters"},
                "limit": {"type": "integer", "minimum": 1, "description": "In characters"},
                "search": {"type": "string", "description": "Literal text to find, in any case"},
            },
            "required": ["id"],
        }
    ),
    always_load=True,
)


def tool_output(raw: Json) -> Output:
    if not isinstance(raw, dict):
        return Output.error(f"The server sent a malformed result: {_json(raw)}")
    failed = bool(raw.get("isError"))
    blocks = [_block(item) for item in _items(raw.get("content"))]
    structured = raw.get("structuredContent")
    if structured is not None and not _already_shown(structured, blocks):
        blocks.append(_text(_json(structured)))
    if not failed:
        return _output(blocks, "The tool returned nothing.")
    words = [b if b["type"] == "text" else _text("[An image was left out.]") for b in blocks]
    return Output(_output(words, "The tool failed and gave no reason.").content, "error")


def resource_output(raw: Json) -> Output:
    if not isinstance(raw, dict):
        return Output.error(f"The server sent a malformed resource: {_json(raw)}")
    blocks = [_resource(item) for item in _items(raw.get("contents"))]
    return _output(blocks, "The resource is empty.")


def preview(output: Output, call_id: str, limit: int) -> tuple[Output, str | None]:
    """What the model sees, and the text to store when that is only a part of it."""
    blocks = _bound_media(output.content)
    texts = [block["text"] for block in blocks if block["type"] == "text"]
    media = [block for block in blocks if block["type"] != "text"]
    whole = "\n".join(texts)
    if len(whole) <= limit:
        content = blocks if len(blocks) <= MAX_BLOCKS else [_text(whole), *media]
        return Output(tuple(content), output.outcome), None
    start = whole[: min(limit // 2, MAX_PREVIEW_CHARS)]
    note = (
        f"[These are the first {len(start):,} of {len(whole):,} characters. "
        f'Call {READ_RESULT.alias} with id "{call_id}" to page through or search the rest.'
    )
    if len(whole) > MAX_STORED_CHARS:
        note += f" Only the first {MAX_STORED_CHARS:,} were kept."
    return Output((_text(f"{start}\n{note}]"), *media), output.outcome), whole[:MAX_STORED_CHARS]


def read_stored(text: str, input: Json, limit: int) -> Output:
    """Answers `READ_RESULT`, given valid input, with up to `limit` characters and a short note."""
    offset = max(int(input.get("offset", 0)), 0)
    limit = max(min(int(input.get("limit", limit)), limit), 1)
    if offset >= len(text):
        return Output.error(f"Offset {offset} is past the end: there are {len(text)} characters.")
    if input.get("search"):
        return Output.text(_matches(text, input["search"], offset, limit))
    end = min(offset + limit, len(text))
    more = f"Continue with offset {end}." if end < len(text) else "This is the end."
    return Output.text(f"{text[offset:end]}\n[Characters {offset} to {end} of {len(text)}. {more}]")


def _matches(text: str, wanted: str, offset: int, limit: int) -> str:
    pattern = re.compile(re.escape(wanted[:200]), re.IGNORECASE)
    lines: list[str] = []
    room = limit
    while found := pattern.search(text, offset):
        context = min(_MATCH_CONTEXT, limit // 4)
        start, end = max(found.start() - context, 0), found.end() + context
        line = f"[offset {start}] {text[start:end]}"
        if lines and len(line) > room:
            lines.append(f"[There are more matches. Continue with offset {found.start()}.]")
            break
        lines.append(line)
        room -= len(line) + 1
        # A match that the excerpt cuts short gets an excerpt of its own.
        offset = max(found.end(), end - len(found[0]) + 1)
    return "\n".join(lines) or f"No matches from offset {offset}."


def _block(item: Any) -> Json:
    match item:
        case {"type": "text", "text": str(text)} | str(text):
            return _text(text)
        case {"type": "image"}:
            image = image_block(item.get("data"))
            return _text(f"[An image was left out: {image}.]") if isinstance(image, str) else image
        case {"type": "audio"}:
            return _text(f"[Audio that can't be played here: {_about(item)}]")
        case {"type": "resource", "resource": resource}:
            return _resource(resource)
        case {"type": "resource_link"}:
            return _text(f"[Link to a resource: {_about(item)}]")
    return _text(_json(item))


def _resource(item: Any) -> Json:
    match item:
        case {"text": str(text)}:
            return _text(f"[Resource: {_about(item)}]\n{text}")
        case {"blob": blob}:
            # PDFs too are only described: whether the API takes one can't be told without a parser.
            image = image_block(blob)
            if isinstance(image, str):
                return _text(f"[A binary resource that can't be shown: {_about(item)}]")
            return image
    return _text(_json(item))


def _about(item: Json) -> str:
    values = [item.get(key) for key in ("uri", "name", "mimeType", "description")]
    return ", ".join(value for value in values if isinstance(value, str)) or "no details"


def _already_shown(structured: Any, blocks: list[Json]) -> bool:
    texts = [block["text"] for block in blocks if block["type"] == "text"]
    values = [_parsed(text) for text in texts]
    # Python servers wrap a return value that is not an object, and send a list item by item.
    if isinstance(structured, dict) and list(structured) == ["result"]:
        result = structured["result"]
        if result in (texts, values) or result in texts or result in values:
            return True
    return structured in values


def _bound_media(content: tuple[Json, ...]) -> list[Json]:
    kept = []
    count = size = 0
    for block in content:
        if block["type"] != "text":
            length = len(block.get("source", {}).get("data", ""))
            if count == MAX_IMAGES or size + length > MAX_TOTAL_IMAGE_CHARS:
                continue
            count, size = count + 1, size + length
        kept.append(block)
    if dropped := len(content) - len(kept):
        kept.append(_text(f"[Images left out, since one result can't hold so much: {dropped}.]"))
    return kept


def _output(blocks: list[Json], if_empty: str) -> Output:
    content = tuple(block for block in blocks if block["type"] != "text" or block["text"].strip())
    return Output(content) if content else Output.text(if_empty)


def _items(value: Any) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def _text(text: str) -> Json:
    return {"type": "text", "text": encodable(text)}


def _parsed(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return msgspec.json.decode(text)
    return text


def _json(value: Any) -> str:
    try:
        return encodable(json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str))
    except (RecursionError, TypeError, ValueError):
        return "[A value that can't be written as JSON.]"
