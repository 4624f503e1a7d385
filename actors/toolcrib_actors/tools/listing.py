"""Turns whatever a server lists into catalog entries. Schemas are repaired later, when used."""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any

import msgspec

from toolcrib_actors.log.events import Json
from toolcrib_actors.messages import ServerSpec
from toolcrib_actors.redaction import encodable
from toolcrib_actors.tools.entry import Entry, Listing, SetAside
from toolcrib_actors.tools.names import tool_alias
from toolcrib_search.pacing import paced

MAX_NAME = 1_000
MAX_DESCRIPTION = 16_384
MAX_SERVER_DESCRIPTION = 300
MAX_SCHEMA_BYTES = 256_000
MAX_NESTING = 64
MAX_RESULT_CHARS = 500_000


class _UnusableError(Exception):
    """Why a tool is set aside."""


def build_listing(
    server: ServerSpec, raw_tools: list[Json], instructions: str, has_resources: bool
) -> Listing:
    instructions = _text(server, instructions)
    about = " ".join(instructions.split())[:MAX_SERVER_DESCRIPTION]
    tools: dict[str, Entry] = {}
    set_aside = []
    for position, raw in enumerate(paced(raw_tools), 1):
        name = raw.get("name") if isinstance(raw, dict) else None
        if isinstance(name, str) and name in server.disabled_tools:
            continue
        try:
            entry = _entry(server, name, raw, about)
            if tools.setdefault(entry.alias, entry) != entry:
                raise _UnusableError("an earlier tool has the same name and another definition")
        except _UnusableError as error:
            label = _text(server, name)[:200] or f"tool {position}"
            set_aside.append(SetAside(label, str(error)))
    tools = dict(sorted(tools.items()))
    digest = hashlib.sha256(msgspec.json.encode((instructions, has_resources)))
    for entry in paced(tools.values()):
        digest.update(msgspec.json.encode(entry))
    return Listing(tools, tuple(set_aside), instructions, has_resources, digest.hexdigest()[:32])


def _entry(server: ServerSpec, name: object, raw: Json, about: str) -> Entry:
    if not isinstance(name, str) or not name.strip():
        raise _UnusableError("it has no name")
    if len(name) > MAX_NAME:
        raise _UnusableError(f"its name is longer than {MAX_NAME:,} characters")
    if _text(server, name) != name:
        raise _UnusableError("its name holds a secret or is not valid Unicode")
    meta = raw["_meta"] if isinstance(raw.get("_meta"), dict) else {}
    hints = [
        words for rule, words in server.hints.items() if rule == name or fnmatchcase(name, rule)
    ]
    size = meta.get("anthropic/maxResultSizeChars")
    return Entry(
        server=server.name,
        name=name,
        alias=tool_alias(server.prefix, name),
        description=_text(server, raw.get("description") or raw.get("title")),
        schema=_schema(raw.get("inputSchema"), server.redact),
        hint=" ".join([_text(server, meta.get("anthropic/searchHint")), *hints]).strip(),
        server_description=about,
        always_load=_always_load(server.always_load, meta.get("anthropic/alwaysLoad")),
        needs_user=bool(meta.get("anthropic/requiresUserInteraction")),
        max_result_chars=min(size, MAX_RESULT_CHARS) if type(size) is int and size > 0 else None,
    )


def _always_load(server_says: bool | None, tool_says: object) -> bool:
    """Either may ask for it, and either may refuse."""
    if server_says is False or tool_says is False:
        return False
    return server_says is True or tool_says is True


def _text(server: ServerSpec, value: object) -> str:
    if not value or not isinstance(value, str):
        return ""
    # Cutting first could leave half a secret behind.
    return encodable(server.redact(value))[:MAX_DESCRIPTION]


def _schema(schema: object, redact: Callable[[str], str]) -> bytes:
    if isinstance(schema, str) and schema.strip():
        with suppress(ValueError, RecursionError):
            schema = json.loads(schema)
    if not schema or schema is True:
        return b'{"type":"object"}'
    if not isinstance(schema, dict):
        raise _UnusableError("its input schema is not a JSON object")
    try:
        encoded = _encode(schema, redact)
    except RecursionError:
        raise _UnusableError(f"its input schema is nested over {MAX_NESTING} deep") from None
    except (TypeError, ValueError, OverflowError):
        raise _UnusableError("its input schema holds a value that is not JSON") from None
    if len(encoded) > MAX_SCHEMA_BYTES:
        raise _UnusableError(f"its input schema is larger than {MAX_SCHEMA_BYTES:,} bytes")
    # Counting brackets spares nearly every schema the walk.
    if encoded.count(b"{") + encoded.count(b"[") > MAX_NESTING and _too_deep(schema):
        raise _UnusableError(f"its input schema is nested over {MAX_NESTING} deep")
    return encoded


def _encode(schema: Json, redact: Callable[[str], str]) -> bytes:
    with suppress(UnicodeEncodeError):
        encoded = msgspec.json.encode(schema)
        if redact(text := encoded.decode()) == text:
            return encoded
    # String by string, since replacing within the JSON text could break its syntax.
    return msgspec.json.encode(_redacted(schema, redact))


def _redacted(value: Any, redact: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {_redacted(key, redact): _redacted(item, redact) for key, item in value.items()}
    if isinstance(value, list):
        return [_redacted(item, redact) for item in value]
    if isinstance(value, int) and redact(str(value)) != str(value):
        return redact(str(value))
    return encodable(redact(value)) if isinstance(value, str) else value


def _too_deep(schema: Json) -> bool:
    level: list[Any] = [schema]
    for _ in range(MAX_NESTING):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, (dict, list))
        ]
        if not level:
            return False
    return True
