"""Legal names for tools, which don't depend on the order in which servers connect."""

import hashlib
import re
from collections.abc import Iterable
from functools import lru_cache

from toolcrib_actors.tools.entry import BUILT_IN, Entry

MAX_ALIAS = 64
MAX_SERVER = 32

_START = "mcp__"
_ILLEGAL = re.compile(r"[^a-zA-Z0-9_-]")


def server_prefix(name: str, others: Iterable[str]) -> str:
    """`mcp__<server>__`, with a hash when that would be too long, ambiguous or another's."""
    part = _legal(name)
    ambiguous = not part or "__" in part or part.endswith("_")
    # Both sides of a clash get a hash, so a server added later never takes a prefix in use.
    clashes = any(part in _server_parts(other) for other in others if other != name)
    if ambiguous or clashes or len(part) > MAX_SERVER:
        part = _hashed_server(name)
    return f"{_START}{part}__"


def tool_alias(prefix: str, name: str) -> str:
    alias = prefix + name
    if len(alias) <= MAX_ALIAS and not _ILLEGAL.search(name):
        return alias
    return with_hash(_legal(alias), name, MAX_ALIAS)


def prefix_of(alias: str) -> str:
    """The server's prefix in an alias, or nothing when it has none, as with a built-in tool."""
    end = alias.find("__", len(_START))
    return alias[: end + 2] if alias.startswith(_START) and end != -1 else ""


def plain_name(tool: Entry) -> str:
    """The Claude Agent SDK's spelling, with no hash or cut, which permission rules use."""
    if tool.server == BUILT_IN:
        return tool.name
    return f"{_START}{_legal(tool.server)}__{_legal(tool.name)}"


def with_hash(stem: str, original: str, length: int) -> str:
    """As much of `stem` as fits in `length` beside a suffix that stands for `original`."""
    suffix = "-" + hashlib.sha256(original.encode(errors="surrogatepass")).hexdigest()[:8]
    return stem[: length - len(suffix)] + suffix


def _legal(name: str) -> str:
    return _ILLEGAL.sub("_", name)


@lru_cache(maxsize=16_384)  # Every server is compared with every other.
def _server_parts(name: str) -> tuple[str, str]:
    return _legal(name), _hashed_server(name)


def _hashed_server(name: str) -> str:
    return with_hash(re.sub("_+", "_", _legal(name)), name, MAX_SERVER)
