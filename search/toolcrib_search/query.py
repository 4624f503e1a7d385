"""The little syntax that a query has. Everything else in it is plain words."""

import re
from dataclasses import dataclass

MAX_QUERY_CHARS = 4000

_SELECT = re.compile(r"\s*select:(.*)", re.IGNORECASE | re.DOTALL)
_SERVER = re.compile(r'(?<!\S)server:(?:"([^"]+)"|(\S+))', re.IGNORECASE)
_REQUIRED = re.compile(r"(?<!\S)\+([^\W\d]\S*)")  # not a phone number
QUOTES = "\"'`[] \t\r\n"


@dataclass(frozen=True, slots=True)
class Query:
    text: str = ""
    select: tuple[str, ...] | None = None
    required: tuple[str, ...] = ()
    servers: tuple[str, ...] = ()


def parse(query: str) -> Query:
    if selected := _SELECT.match(query):
        names = (name.strip(QUOTES) for name in selected[1].split(","))
        return Query(select=tuple(dict.fromkeys(filter(None, names))))
    servers = tuple(dict.fromkeys(quoted or bare for quoted, bare in _SERVER.findall(query)))
    text = _SERVER.sub("", query)
    required = tuple(_REQUIRED.findall(text))
    return Query(_REQUIRED.sub(r"\1", text).strip(), None, required, servers)
