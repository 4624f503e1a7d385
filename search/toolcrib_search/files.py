"""Reads catalogs and labelled queries, in the forms that people save them."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_DECODER = json.JSONDecoder()
_BETWEEN_VALUES = re.compile(r"[\s,]+|(//|#)[^\n]*|/\*.*?\*/", re.DOTALL)


class BadFileError(ValueError):
    """Names the file, the place in it, and what is wrong."""


@dataclass(frozen=True, slots=True, kw_only=True)
class LabelledQuery:
    id: str
    query: str
    relevant: tuple[tuple[str, str], ...]
    """Pairs of server and tool name. Empty when no tool fits."""
    kind: str = ""


def read_catalog(path: Path | str) -> list[dict[str, Any]]:
    """Rows of `server`, `name`, `description`, `inputSchema` and `serverDescription`.

    A tool that names no server belongs to one named after the file. Schemas are passed on as
    they are, since real servers send malformed ones too.
    """
    rows = []
    for place, row in _records(Path(path), "tools"):
        schema = row.get("inputSchema", row.get("input_schema"))
        rows.append(
            {
                "server": _text(row, "server", place, Path(path).stem),
                "name": _text(row, "name", place),
                "description": _text(row, "description", place, ""),
                "inputSchema": {"type": "object"} if schema is None else schema,
                "serverDescription": _text(row, "serverDescription", place, ""),
            }
            | ({"_meta": row["_meta"]} if isinstance(row.get("_meta"), dict) else {})
        )
    return rows


def read_queries(path: Path | str) -> list[LabelledQuery]:
    return [
        LabelledQuery(
            id=str(row.get("id", number)),
            query=_text(row, "query", place),
            relevant=_relevant(row.get("relevant"), place),
            kind=_text(row, "kind", place, ""),
        )
        for number, (place, row) in enumerate(_records(Path(path), "queries"), 1)
    ]


def _relevant(pairs: object, place: str) -> tuple[tuple[str, str], ...]:
    if isinstance(pairs, list) and all(
        isinstance(pair, list) and list(map(type, pair)) == [str, str] for pair in pairs
    ):
        return tuple((server.strip(), name.strip()) for server, name in pairs)
    raise BadFileError(
        f'{place}: "relevant" must be a list of [server, name] pairs, or [] if no tool fits.'
    )


def _text(row: dict[str, Any], key: str, place: str, default: str | None = None) -> str:
    value = row.get(key)
    value = value.strip() if isinstance(value, str) else value
    if value in (None, ""):
        if default is None:
            raise BadFileError(f'{place}: "{key}" is missing or empty.')
        return default
    if not isinstance(value, str):
        raise BadFileError(f'{place}: "{key}" must be a string.')
    return value


def _records(path: Path, wrapper: str) -> Iterator[tuple[str, dict[str, Any]]]:
    for line, value in _values(path):
        place = f"{path}, line {line}"
        if isinstance(value, dict) and isinstance(value.get("result"), dict):
            value = value["result"]
        if isinstance(value, dict) and isinstance(value.get(wrapper), list):
            value = value[wrapper]
        if isinstance(value, list):
            items = [(f"{place}, item {number}", item) for number, item in enumerate(value, 1)]
        else:
            items = [(place, value)]
        for place, item in items:
            if not isinstance(item, dict):
                raise BadFileError(f"{place}: expected a JSON object.")
            yield place, item


def _values(path: Path) -> Iterator[tuple[int, object]]:
    """Each JSON value in the file, with the line that it starts on."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise BadFileError(f"{path} can't be read: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadFileError(f"{path}, line {line}: not UTF-8. Save the file as UTF-8.") from error
    position, line = 0, 1
    while position < len(text):
        if gap := _BETWEEN_VALUES.match(text, position):
            end = gap.end()
        else:
            try:
                value, end = _value_at(text, position)
            except (RecursionError, ValueError) as error:
                raise BadFileError(f"{path}, line {line}: not valid JSON ({error}).") from error
            yield line, value
        line += text.count("\n", position, end)
        position = end


def _value_at(text: str, position: int) -> tuple[object, int]:
    try:
        return _DECODER.raw_decode(text, position)
    except json.JSONDecodeError:
        import json5  # takes comments and trailing commas, but is a hundred times slower

        value, error, end = json5.parse(text, start=position, consume_trailing=False)
        if error:
            raise ValueError(error.replace("<string>:", "at line ")) from None
        return value, end
