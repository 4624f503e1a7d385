"""Resolves the names of tools and servers, as a model remembers or guesses them."""

import re
from collections.abc import Callable

from toolcrib_search.corpus import Corpus
from toolcrib_search.query import QUOTES
from toolcrib_search.text import squash
from toolcrib_search.tool import Tool

Visible = Callable[[Tool], bool]

_QUALIFIED = re.compile(r"(?:mcp__)?(.+?)(?:__|[.:/])(.+)")
_IDENTIFIER = re.compile(r"\w_\w|[a-z][A-Z]|\w-\w+-\w")


def tools_named(corpus: Corpus, name: str, visible: Visible) -> list[int]:
    """The tools that fit the strictest reading of a name that any tool fits."""
    tools = _visible_named(corpus, name, visible)
    if tools:
        by_alias = [doc for doc, tool in tools.items() if tool.alias == name]
        return by_alias or [doc for doc, tool in tools.items() if tool.name == name] or list(tools)
    if qualified := _QUALIFIED.fullmatch(name):
        server = squash(qualified[1])
        tools = _visible_named(corpus, qualified[2], visible)
        same = [doc for doc, tool in tools.items() if squash(tool.server) == server]
        return same or [doc for doc, tool in tools.items() if server in squash(tool.server)]
    return []


def tools_mentioned(corpus: Corpus, text: str, visible: Visible) -> list[int]:
    """The tools that a query names: as a whole, or exactly, by identifiers within it."""
    if whole := tools_named(corpus, text.strip(QUOTES), visible):
        return whole
    tokens = dict.fromkeys(token.strip(QUOTES + ".?!():") for token in re.split(r"[\s,]+", text))
    return [
        doc
        for token in filter(_IDENTIFIER.search, tokens)
        for doc, tool in _visible_named(corpus, token, visible).items()
        if token in (tool.name, tool.alias)
    ]


def servers_named(corpus: Corpus, name: str, visible: Visible) -> list[str]:
    servers, key = corpus.servers(), squash(name.removeprefix("mcp__"))
    readings: tuple[Callable[[str], bool], ...] = (
        lambda server: server == name,
        lambda server: squash(server) == key,
        lambda server: bool(key) and key in squash(server),
    )
    for fits in readings:
        fitting = sorted(filter(fits, servers))
        if found := [
            s for s in fitting if any(map(visible, map(corpus.tool, corpus.of_server(s))))
        ]:
            return found
    return []


def _visible_named(corpus: Corpus, name: str, visible: Visible) -> dict[int, Tool]:
    docs = corpus.named(name) if squash(name) else []
    docs.sort(key=lambda doc: corpus.tool(doc).alias)
    return {doc: tool for doc in docs if visible(tool := corpus.tool(doc))}
