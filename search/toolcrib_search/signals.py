"""The evidence for each candidate, as named columns for the combiner."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toolcrib_search.corpus import Corpus
from toolcrib_search.embedder import Floats, unit
from toolcrib_search.fields import FIELDS, NAME, SERVER, SUMMARY, name_words
from toolcrib_search.lexical import FIELD_WEIGHTS, SYNONYMS, VERBS, WordMatch, idf, saturate
from toolcrib_search.text import squash, stem, terms
from toolcrib_search.tool import Tool

Signals = dict[str, NDArray[Any]]

_SPAN_TOKENS = 12
_OPENING_CHARS = 120
_VOTE_SHARPNESS = 20


def word_signals(corpus: Corpus, match: WordMatch, docs: Sequence[int]) -> Signals:
    tools = [corpus.tool(doc) for doc in docs]
    return _query_side(match, docs) | _tool_side(corpus, match, tools)


def meaning_signals(
    corpus: Corpus, vector: Floats, tokens: Floats, docs: Sequence[int], baseline: float
) -> Signals:
    whole, title, name_vectors = corpus.vectors(docs)

    def cosines(rows: Floats, columns: Floats) -> Floats:
        return np.asarray((np.vecdot(rows[:, None], columns) - baseline) / (1 - baseline))

    # A long request asks for several things. Its spans come free from the same encoder pass.
    starts = range(0, max(len(tokens) - _SPAN_TOKENS // 2, 1), _SPAN_TOKENS // 2)
    spans = unit(np.array([tokens[i : i + _SPAN_TOKENS].sum(axis=0) for i in starts]))
    tokens = unit(tokens)

    names = [_name_terms(corpus.tool(doc).name) for doc in docs]
    owners = np.arange(len(docs)).repeat([len(name) for name in names])
    rarity = idf(corpus.frequencies([term for name in names for term in name]), corpus.size)
    echoes = rarity * cosines(name_vectors, tokens).max(axis=1)
    return {
        "meaning": cosines(whole, vector[None])[:, 0],
        "title meaning": cosines(title, vector[None])[:, 0],
        "span meaning": cosines(whole, spans).max(axis=1),
        "span title meaning": cosines(title, spans).max(axis=1),
        "name word meaning": np.bincount(owners, echoes) / np.bincount(owners, rarity),
        "tokens won": np.log(_votes(cosines(whole, tokens)) + 0.003),
        "tokens won by title": _votes(cosines(title, tokens)),
    }


def _votes(cosines: Floats) -> Floats:
    """Each token of the query shares one vote among the tools nearest to it."""
    pull = np.exp(_VOTE_SHARPNESS * (cosines - cosines.max(axis=0)))
    return np.asarray((pull / pull.sum(axis=0)).mean(axis=1))


def _query_side(match: WordMatch, docs: Sequence[int]) -> Signals:
    """How much of the query each tool answers."""
    table, own = match.table(docs), len(match.terms)
    rarity = match.idf[:own] * np.where(match.frequencies[:own], 1, 0.5)
    share = rarity / (rarity.sum() + 1e-9)
    exact = table[:, :own]
    present = exact > 0
    anywhere = present.any(axis=2)
    weighted = saturate(exact @ FIELD_WEIGHTS)
    bm25 = weighted @ rarity

    place = {term: i for i, term in enumerate(match.vocabulary)}
    related = np.zeros((len(place), own), np.float32)
    for i, term in enumerate(match.terms):
        related[[place[other] for other in SYNONYMS.get(term, ())], i] = 1
    near_name = ((table[:, :, NAME] @ related) > 0) & ~present[:, :, NAME]
    near_summary = ((table[:, :, SUMMARY] @ related) > 0) & ~present[:, :, : SUMMARY + 1].any(2)
    # Words that few of the candidates have are the ones that tell them apart.
    telling = share * (1 - anywhere.mean(axis=0))
    early = share / (1 + np.arange(own) / 4)

    signals = {
        f"words in {name}": saturate(exact[:, :, i]) @ share for i, name in enumerate(FIELDS)
    }
    return signals | {
        "words": np.log1p(bm25),
        "words against best": bm25 / (bm25.max() + 1e-9),
        "query covered": anywhere @ share,
        "query in title": present[:, :, : SERVER + 1].any(axis=2) @ share,
        "telling words": weighted @ (telling / (telling.sum() + 1e-9)),
        "early words": weighted @ (early / (early.sum() + 1e-9)),
        "words won": (weighted / (weighted.sum(axis=0) + 0.5)) @ share,
        "rarest word": (weighted * rarity).max(axis=1, initial=0),
        "synonyms in name": near_name @ share,
        "synonyms in summary": near_summary @ share,
        "query length": np.full(len(docs), np.log1p(own)),
        "unknown words": np.full(len(docs), share @ (match.frequencies[:own] == 0)),
    }


def _tool_side(corpus: Corpus, match: WordMatch, tools: Sequence[Tool]) -> Signals:
    """How much of each tool the query mentions."""
    asked, near = set(match.terms), set(match.vocabulary)
    pairs = set(pairwise(match.sequence))
    grams = _grams(match.text)
    verb = next((term for term in match.terms if term in VERBS), "")
    like_verb = {verb, *VERBS.get(verb, ())}
    names = [_terms(tool.name) for tool in tools]
    servers = [_terms(tool.server) for tool in tools]
    used = list({term for part in names + servers for term in part})
    rarity = dict(zip(used, idf(corpus.frequencies(used), corpus.size).tolist(), strict=True))

    def covered(part: Sequence[str], by: set[str]) -> float:
        return sum([rarity[t] for t in part if t in by]) / (sum([rarity[t] for t in part]) + 1e-9)

    rows = []
    for tool, name, server in zip(tools, names, servers, strict=True):
        opening = _terms(tool.description[:_OPENING_CHARS])
        verbs = [term for term in name if term in VERBS] or [t for t in opening[:1] if t in VERBS]
        name_grams = _name_grams(tool.name)
        rows.append(
            {
                "name covered": covered(name, asked),
                "name nearly covered": covered(name, near),
                "name unasked": min(sum([rarity[t] for t in name if t not in near]), 3),
                "letters of name": len(grams.intersection(name_grams)) / (len(name_grams) + 2),
                "server named": covered(server, asked),
                "opening covered": len(near.intersection(opening[:8])) / (len(opening[:8]) + 1),
                "phrase in name": min(len(pairs.intersection(pairwise(name))), 2),
                "phrase in opening": min(len(pairs.intersection(pairwise(opening))), 4),
                "same action": verb in verbs,
                "like action": not like_verb.isdisjoint(verbs),
                "other action": bool(verb and verbs) and near.isdisjoint(verbs),
            }
        )
    columns = np.array([list(row.values()) for row in rows], np.float32).T
    return dict(zip(rows[0], columns, strict=True))


def _grams(text: str) -> set[str]:
    """Runs of four letters, which match abbreviations and words that a name glues together."""
    text = squash(text)
    return {text[i : i + 4] for i in range(len(text) - 3)}


@lru_cache(maxsize=2048)
def _name_grams(name: str) -> tuple[str, ...]:
    return tuple(_grams(name))


@lru_cache(maxsize=4096)
def _name_terms(name: str) -> tuple[str, ...]:
    return tuple(map(stem, name_words(name)))


@lru_cache(maxsize=4096)
def _terms(text: str) -> tuple[str, ...]:
    return tuple(terms(text))
