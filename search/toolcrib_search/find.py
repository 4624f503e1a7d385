"""The one path from a query to the tools to load."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from toolcrib_search.arrays import Mask
from toolcrib_search.candidates import CANDIDATES, gather
from toolcrib_search.combiner import judge
from toolcrib_search.corpus import Corpus
from toolcrib_search.index import ToolIndex
from toolcrib_search.names import Visible, servers_named, tools_mentioned, tools_named
from toolcrib_search.query import MAX_QUERY_CHARS, Query, parse
from toolcrib_search.ranker import Ranker
from toolcrib_search.text import terms
from toolcrib_search.tool import Tool

DEFAULT_BUDGET = 40_000
"""Bytes of definitions that one search may load: about 10,000 tokens."""
DEPTH = 20
MAX_LISTED = 200
"""The most names that a lone `server:` lists."""

_NAMES_IN_REMARK = 8
_SUGGESTIONS = 5


@dataclass(frozen=True, slots=True)
class Hit:
    tool: Tool
    score: float
    why: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True, slots=True, kw_only=True)
class Found:
    load: tuple[Hit, ...] = ()
    """The confident hits that fit the limit and the budget."""
    more: tuple[Hit, ...] = ()
    """The rest of the ranking, to be named only."""
    sure: tuple[Hit, ...] = ()
    """Those of `load` that are worth loading before anyone has asked."""
    remarks: tuple[str, ...] = ()
    """Short sentences for the model."""
    ranking: str
    """One of "words", "hybrid", "partial hybrid", "custom", "select" and "server"."""


def everything(tool: Tool) -> bool:
    return True


def find(
    indexes: Sequence[ToolIndex],
    query: str,
    *,
    limit: int = 5,
    visible: Visible = everything,
    ranker: Ranker | None = None,
    budget: int = DEFAULT_BUDGET,
) -> Found:
    """Search the indexes as one catalog. Safe from any thread; never waits for indexing."""
    corpus, parsed = Corpus(indexes), parse(query[:MAX_QUERY_CHARS])
    if parsed.select is not None:
        found = _select(corpus, parsed.select, visible)
    else:
        found = _search(corpus, parsed, visible, ranker, max(limit, 1))
    if len(query) > MAX_QUERY_CHARS:
        remark = f"Only the first {MAX_QUERY_CHARS} characters of the query were read."
        found = replace(found, remarks=(*found.remarks, remark))
    return _within(budget, found)


def _select(corpus: Corpus, names: Sequence[str], visible: Visible) -> Found:
    load: dict[str, Hit] = {}
    offered: list[Tool] = []
    unknown: list[str] = []
    remarks = [] if names else ["Give names after select:, separated by commas."]
    for written in names:
        spaced = " " in written and not tools_named(corpus, written, visible)
        for name in written.split() if spaced else [written]:
            match [corpus.tool(doc) for doc in tools_named(corpus, name, visible)]:
                case []:
                    unknown.append(name)
                case [tool]:
                    load[tool.alias] = Hit(tool, 1.0, {"exact name": 1.0})
                case tools:
                    offered += tools
                    choices = _listed([tool.alias for tool in tools])
                    remarks.append(f"{_listed([name])} is ambiguous. Select one of {choices}.")
    if unknown:
        remarks.append(f"No tool is named {_listed(unknown)}.")
        alike = _ranked(corpus, " ".join(unknown), np.ones(corpus.size, bool), visible, [], 1)
        offered += [hit.tool for hit in (alike.load + alike.more)[:_SUGGESTIONS]]
    more = {tool.alias: Hit(tool, 0.0) for tool in offered if tool.alias not in load}
    hits, choices_left = tuple(load.values()), tuple(more.values())[:DEPTH]
    return Found(load=hits, sure=hits, more=choices_left, remarks=tuple(remarks), ranking="select")


def _search(
    corpus: Corpus, query: Query, visible: Visible, ranker: Ranker | None, limit: int
) -> Found:
    allowed, remarks = _filter(corpus, query, visible)
    if query.text:
        pinned = [doc for doc in tools_mentioned(corpus, query.text, visible) if allowed[doc]]
        pinned = list(dict.fromkeys(pinned))
        if ranker:
            found = _custom(corpus, query.text, allowed, visible, pinned, ranker, limit)
        else:
            found = _ranked(corpus, query.text, allowed, visible, pinned, limit)
    elif query.servers and not remarks:
        found = _listing(_tools(corpus, allowed, visible))
    else:
        found = Found(remarks=("Give a few words that describe the task.",), ranking="words")
    return replace(found, remarks=(*remarks, *found.remarks))


def _filter(corpus: Corpus, query: Query, visible: Visible) -> tuple[Mask, list[str]]:
    allowed, remarks = np.full(corpus.size, not query.servers), []
    unknown = []
    for name in query.servers:
        if not (servers := servers_named(corpus, name, visible)):
            unknown.append(name)
        for server in servers:
            allowed[corpus.of_server(server)] = True
    if unknown:
        remarks.append(f"No server is named {_listed(unknown)}.")
    for word in query.required:
        has_it = np.zeros(corpus.size, bool)
        for reading in (set(terms(word)), set(terms(word.lower()))):  # GitHub, or github
            docs = corpus.matches(list(reading)).docs
            has_it |= np.bincount(docs, minlength=corpus.size) == len(reading)
        allowed &= has_it
    if query.required and not any(visible(corpus.tool(int(d))) for d in np.flatnonzero(allowed)):
        remarks.append(f"No tool has every required word: {_listed(query.required)}.")
    return allowed, remarks


def _ranked(
    corpus: Corpus, text: str, allowed: Mask, visible: Visible, pinned: list[int], limit: int
) -> Found:
    candidates = gather(corpus, text, allowed, visible, max(CANDIDATES, limit), pinned)
    if not candidates.docs:
        return Found(ranking=candidates.ranking)
    verdict = judge(candidates, corpus.size)
    named: list[Hit] = []
    others: list[Hit] = []
    for doc, score, why in zip(candidates.docs, verdict.scores, verdict.reasons, strict=True):
        if doc in pinned:
            named.append(Hit(corpus.tool(doc), score, {"exact name": 1.0} | why))
        else:
            others.append(Hit(corpus.tool(doc), score, why))
    hits = (*_by_score(named), *_by_score(others))[: max(DEPTH, limit)]
    load = min(limit, len(named) + sum(hit.score >= verdict.load_from for hit in others))
    sure = min(load, len(named) + sum(hit.score >= verdict.sure_from for hit in others))
    return Found(load=hits[:load], more=hits[load:], sure=hits[:sure], ranking=candidates.ranking)


def _by_score(hits: Sequence[Hit]) -> list[Hit]:
    return sorted(hits, key=lambda hit: (-hit.score, hit.tool.alias))


def _custom(
    corpus: Corpus,
    text: str,
    allowed: Mask,
    visible: Visible,
    pinned: list[int],
    ranker: Ranker,
    limit: int,
) -> Found:
    offered = _tools(corpus, allowed, visible)
    by_alias = {tool.alias: tool for tool in offered}
    chosen = [*map(corpus.tool, pinned), *ranker(text, offered)]
    aliases = dict.fromkeys(tool.alias for tool in chosen if tool.alias in by_alias)
    best = list(aliases)[: max(DEPTH, limit)]
    hits = tuple(Hit(by_alias[alias], 1 / rank) for rank, alias in enumerate(best, 1))
    return Found(load=hits[:limit], more=hits[limit:], sure=hits[:1], ranking="custom")


def _listing(tools: Sequence[Tool]) -> Found:
    remark = f"These are the first {MAX_LISTED} of {len(tools)} tools. Add words to narrow them."
    return Found(
        more=tuple(Hit(tool, 0.0) for tool in tools[:MAX_LISTED]),
        remarks=(remark,) if len(tools) > MAX_LISTED else (),
        ranking="server",
    )


def _tools(corpus: Corpus, allowed: Mask, visible: Visible) -> list[Tool]:
    tools = map(corpus.tool, np.flatnonzero(allowed).tolist())
    return sorted(filter(visible, tools), key=lambda tool: tool.alias)


def _within(budget: int, found: Found) -> Found:
    load: list[Hit] = []
    left_out: list[Hit] = []
    for hit in found.load:
        if load and hit.tool.size > budget:
            left_out.append(hit)
        else:
            load.append(hit)
            budget -= hit.tool.size
    if not left_out:
        return found
    names = _listed([hit.tool.alias for hit in left_out])
    return replace(
        found,
        load=tuple(load),
        more=(*left_out, *found.more),
        sure=tuple(hit for hit in found.sure if hit in load),
        remarks=(*found.remarks, f"Left out for size: {names}. Load one with select: if needed."),
    )


def _listed(names: Sequence[str]) -> str:
    shown = ", ".join(repr(name[:130]) for name in names[:_NAMES_IN_REMARK])
    hidden = len(names) - _NAMES_IN_REMARK
    return f"{shown} and {hidden} more" if hidden > 0 else shown
