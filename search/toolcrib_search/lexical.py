"""Matches a query's words against the whole corpus."""

from collections.abc import Sequence
from itertools import pairwise
from string import ascii_lowercase

import numpy as np
from numpy.typing import NDArray

from toolcrib_search.arrays import Floats, Ints
from toolcrib_search.bm25 import idf
from toolcrib_search.corpus import Corpus
from toolcrib_search.text import english_stems, stem, terms, words
from toolcrib_search.vocabulary import ACTIONS, STOP_WORDS, THINGS

MAX_TERMS = 64
_MAX_REPAIRS = 3
_SYNONYM_WEIGHT = 0.3


def _related(groups: Sequence[Sequence[str]]) -> dict[str, list[str]]:
    related: dict[str, set[str]] = {}
    for stems in ({stem(word) for word in group} for group in groups):
        for term in stems:
            related.setdefault(term, set()).update(stems - {term})
    return {term: sorted(others) for term, others in related.items()}


VERBS = _related(ACTIONS)
SYNONYMS = _related(ACTIONS + THINGS)


class WordMatch:
    """`terms` are the query's own; synonyms follow them in `vocabulary`."""

    def __init__(self, corpus: Corpus, text: str) -> None:
        self.text = text
        self.sequence = terms(text)
        own = list(dict.fromkeys(self.sequence))[:MAX_TERMS]
        self.terms = list(dict.fromkeys(_repaired(corpus, own, words(text)[: 2 * MAX_TERMS])))
        synonyms = [other for term in self.terms for other in SYNONYMS.get(term, ())]
        self.vocabulary = list(dict.fromkeys(self.terms + synonyms))

        self._size = corpus.size
        self._matches = matches = corpus.matches(self.vocabulary)
        self.frequencies = matches.frequencies
        self.idf = idf(self.frequencies, corpus.size)
        weights = self.idf.copy()
        weights[len(self.terms) :] *= _SYNONYM_WEIGHT
        gains = weights.take(matches.terms) * matches.gains
        self.scores = np.bincount(matches.docs, gains, corpus.size).astype(np.float32)

    def table(self, docs: Ints) -> tuple[Floats, NDArray[np.uint16]]:
        """Gains and field bits, by tool and vocabulary term. `docs` are in order."""
        matches, wanted = self._matches, np.zeros(self._size, bool)
        wanted[docs] = True
        rows = np.flatnonzero(wanted.take(matches.docs))
        cells = docs.searchsorted(matches.docs[rows]), matches.terms[rows]
        shape = len(docs), len(self.vocabulary)
        gains, fields = np.zeros(shape, np.float32), np.zeros(shape, np.uint16)
        gains[cells], fields[cells] = matches.gains[rows], matches.fields[rows]
        return gains, fields


def _repaired(corpus: Corpus, own: list[str], written: list[str]) -> list[str]:
    """Mend typos and glued words, and add neighbours that the catalog writes as one word."""
    glued = [stem(a + b) for a, b in pairwise(written) if STOP_WORDS.isdisjoint((a, b))]
    asked = own + glued
    known = {term for term, n in zip(asked, corpus.frequencies(asked), strict=True) if n}
    unknown = set(own) - known - SYNONYMS.keys()
    suspects = [
        word
        for word in dict.fromkeys(written)
        if 5 <= len(word) <= 24 and word.isascii() and word.isalpha() and stem(word) in unknown
    ]
    repairs = {stem(word): _repair(corpus, word) for word in suspects[:_MAX_REPAIRS]}
    mended = [term for original in own for term in repairs.get(original) or [original]]
    return mended + [term for term in glued if term in known]


def _repair(corpus: Corpus, word: str) -> list[str]:
    spellings = english_stems(_slips(word))
    if (counts := corpus.frequencies(spellings)).any():
        return [spellings[counts.argmax()]]
    halves = [stem(half) for i in range(3, len(word) - 2) for half in (word[:i], word[i:])]
    if (counts := corpus.frequencies(halves).reshape(-1, 2).min(axis=1)).any():
        return halves[2 * counts.argmax() :][:2]
    return []


def _slips(word: str) -> list[str]:
    """Words one slip away. A short word with one letter changed is usually another word."""
    slips = []
    for i in range(1, len(word)):
        head, tail, rest = word[:i], word[i:], word[i + 1 :]
        slips.append(head + rest[:1] + tail[0] + rest[1:])
        slips += [f"{head}{letter}{tail}" for letter in ascii_lowercase]
        if len(word) > 5 or head[-1] == tail[0]:
            slips.append(head + rest)
        if len(word) > 6:
            slips += [f"{head}{letter}{rest}" for letter in ascii_lowercase]
    return slips
