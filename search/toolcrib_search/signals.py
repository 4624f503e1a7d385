"""The evidence for each candidate, as named columns for the combiner."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toolcrib_search.arrays import Floats, Ints
from toolcrib_search.bm25 import idf
from toolcrib_search.corpus import Corpus
from toolcrib_search.fields import NAME, PARAMETERS, SERVER, SUMMARY, name_words
from toolcrib_search.lexical import SYNONYMS, VERBS, WordMatch
from toolcrib_search.semantic import MeaningMatch
from toolcrib_search.text import squash, stem, terms
from toolcrib_search.tool import Tool

Signals = dict[str, NDArray[Any]]

_OPENING_CHARS = 120
_VOTE_SHARPNESS = 20


@dataclass(frozen=True, slots=True)
class _Name:
    terms: tuple[str, ...]
    """One for each of its `name_words`."""
    verbs: tuple[str, ...]
    letters: tuple[str, ...]


def measure(corpus: Corpus, words: WordMatch, meaning: MeaningMatch | None, docs: Ints) -> Signals:
    """`docs` are in order, and embedded if there is a `meaning`."""
    tools = [corpus.tool(doc) for doc in docs.tolist()]
    names = [_name(tool.name) for tool in tools]
    servers = map(_terms, {tool.server for tool in tools})
    used = list(set().union(*servers, *[name.terms for name in names]))
    rarity = dict(zip(used, idf(corpus.frequencies(used), corpus.size).tolist(), strict=True))
    signals = _query_side(words, docs) | _tool_side(words, tools, names, rarity)
    signals["name and query covered"] = signals["name covered"] * signals["query covered"]
    return signals | _meaning_side(meaning, docs, names, rarity) if meaning else signals


def _query_side(match: WordMatch, docs: Ints) -> Signals:
    """How much of the query each tool answers."""
    gains, fields = match.table(docs)
    own = len(match.terms)
    rarity = match.idf[:own] * np.where(match.frequencies[:own], 1, 0.5)
    share = rarity / (rarity.sum() + 1e-9)

    def within(*wanted: int) -> NDArray[np.bool_]:
        return (fields & sum(1 << field for field in wanted)) > 0

    related = np.zeros((len(match.vocabulary), own), bool)
    for i, term in enumerate(match.terms):
        related[[match.vocabulary.index(other) for other in SYNONYMS.get(term, ())], i] = True
    in_name, in_head = within(NAME), within(NAME, SERVER, SUMMARY)
    return {
        "words": gains[:, :own] @ rarity,
        "query covered": (fields[:, :own] > 0) @ share,
        "query in name": in_name[:, :own] @ share,
        "query in parameters": within(PARAMETERS)[:, :own] @ share,
        "synonyms in name": (in_name @ related & ~in_name[:, :own]) @ share,
        "synonyms in summary": (within(SUMMARY) @ related & ~in_head[:, :own]) @ share,
    }


def _tool_side(
    match: WordMatch, tools: Sequence[Tool], names: Sequence[_Name], rarity: Mapping[str, float]
) -> Signals:
    """How much of each tool the query mentions."""
    asked, near = set(match.terms), set(match.vocabulary)
    pairs, letters = set(pairwise(match.sequence)), _letter_runs(match.text)
    has_verb = not asked.isdisjoint(VERBS)

    def covered(part: Sequence[str], by: set[str]) -> float:
        found = [rarity[term] for term in part if term in by]
        return sum(found) / sum([rarity[term] for term in part]) if found else 0

    openings = [_terms(tool.description[:_OPENING_CHARS]) for tool in tools]
    verbs = [
        name.verbs or VERBS.keys() & opening[:1]
        for name, opening in zip(names, openings, strict=True)
    ]
    servers = {server: covered(_terms(server), asked) for server in {tool.server for tool in tools}}
    columns: dict[str, Sequence[float]] = {
        "name covered": [covered(name.terms, near) for name in names],
        "server named": [servers[tool.server] for tool in tools],
        "letters of name": [
            len(letters.intersection(name.letters)) / (len(name.letters) + 2) for name in names
        ],
        "phrases in name": [min(len(pairs.intersection(pairwise(n.terms))), 2) for n in names],
        "phrases in opening": [min(len(pairs.intersection(pairwise(o))), 4) for o in openings],
        "other action": [has_verb and bool(own) and near.isdisjoint(own) for own in verbs],
    }
    return {name: np.array(column, float) for name, column in columns.items()}


def _meaning_side(
    match: MeaningMatch, docs: Ints, names: Sequence[_Name], rarity: Mapping[str, float]
) -> Signals:
    owners = np.arange(len(docs)).repeat([len(name.terms) for name in names])
    weights = np.array([rarity[term] for name in names for term in name.terms])
    echoes = np.bincount(owners, weights * match.name_echoes(docs))
    whole, spans, tokens = match.part_cosines(docs)
    return {
        "meaning": whole,
        "span meaning": spans.max(axis=1),
        "name meaning": echoes / np.bincount(owners, weights),
        "tokens won": _votes(tokens),
        "tokens won by title": _votes(match.title_cosines(docs)),
    }


def _votes(cosines: Floats) -> Floats:
    """Each token of the query shares one vote among the tools nearest to it.

    So a tool that answers one part of a long request is not drowned by the other parts.
    """
    # In single precision, the order of the tools would show in the sum's rounding.
    pull = np.exp(_VOTE_SHARPNESS * (cosines - cosines.max(axis=0)), dtype=np.float64)
    return np.asarray(np.log((pull / pull.sum(axis=0)).mean(axis=1) + 0.003))


@lru_cache(maxsize=4096)
def _name(name: str) -> _Name:
    stems = tuple(map(stem, name_words(name)))
    return _Name(stems, tuple(filter(VERBS.__contains__, stems)), tuple(_letter_runs(name)))


@lru_cache(maxsize=4096)
def _terms(text: str) -> tuple[str, ...]:
    return tuple(terms(text))


def _letter_runs(text: str) -> set[str]:
    """Runs of four letters, which match abbreviations and words that a name glues together."""
    text = squash(text)
    return {text[i : i + 4] for i in range(len(text) - 3)}
