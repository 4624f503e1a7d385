"""What is indexed of a tool: its terms by field, and the texts that are embedded."""

import json
from collections import deque
from typing import Any

from toolcrib_search.text import squash, terms, words
from toolcrib_search.tool import Tool
from toolcrib_search.vocabulary import STOP_WORDS

FIELDS = ("name", "server", "summary", "details", "parameters")
NAME, SERVER, SUMMARY, DETAILS, PARAMETERS = range(len(FIELDS))

_NAME_WORDS = 8
_SUMMARY_TERMS = 16
_DESCRIPTION_CHARS = 2000
_PARAMETER_CHARS = 600
_SCHEMA_NODES = 200


def field_terms(tool: Tool) -> tuple[list[str], ...]:
    """A list of terms for each of FIELDS."""
    hint = terms(tool.hint[:_DESCRIPTION_CHARS])
    description = terms(tool.description[:_DESCRIPTION_CHARS])
    return (
        terms(tool.name) + hint,
        terms(tool.server),
        description[:_SUMMARY_TERMS] + hint,
        description[_SUMMARY_TERMS:],
        terms(_parameter_text(tool.schema)) + terms(tool.server_description[:200]),
    )


def name_key(name: str) -> str:
    """A term that stands for a whole name, and that no word can produce."""
    return f"={squash(name)}"


def name_words(name: str) -> list[str]:
    return [word for word in words(name) if word not in STOP_WORDS][:_NAME_WORDS] or ["tool"]


def embedded_texts(tool: Tool) -> list[str]:
    """The whole tool, its title alone, and then each word of its name."""
    title = f"{' '.join(words(tool.server))}: {' '.join(words(tool.name))}"
    if tool.hint:
        title += f" ({tool.hint[:200]})"
    return [f"{title}. {tool.description[:1000]}", title, *name_words(tool.name)]


def _parameter_text(schema: bytes) -> str:
    """Names, then allowed values, then descriptions; outer parameters first."""
    try:
        queue: deque[Any] = deque([json.loads(schema)])
    except (ValueError, RecursionError):
        return ""
    names: list[str] = []
    values: list[str] = []
    notes: list[str] = []
    for _ in range(_SCHEMA_NODES):
        if not queue:
            break
        if not isinstance(node := queue.popleft(), dict):
            continue
        if isinstance(properties := node.get("properties"), dict):
            names += properties
            queue += properties.values()
        if isinstance(allowed := node.get("enum"), list):
            values += [value for value in allowed[:20] if isinstance(value, str)]
        if isinstance(note := node.get("description"), str):
            notes.append(note[:120])
        if "items" in node:
            queue.append(node["items"])
    return " ".join(names + values + notes)[:_PARAMETER_CHARS]
