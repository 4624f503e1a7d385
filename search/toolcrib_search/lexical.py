"""Matches a query's words against the whole corpus."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from string import ascii_lowercase

import numpy as np

from toolcrib_search.corpus import Corpus, Ints, Matches
from toolcrib_search.embedder import Floats
from toolcrib_search.text import stem, terms, words
from toolcrib_search.vocabulary import ACTIONS, STOP_WORDS, THINGS

K1 = 1.2
B = 0.75
FIELD_WEIGHTS = np.array([3, 2, 1.5, 0.7, 0.4], np.float32)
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


def idf(frequencies: Ints, size: int) -> Floats:
    """Rarity from 0 to 1, so that scores mean the same in catalogs of any size."""
    size += 20  # in a handful of tools, no word has shown itself to be common
    return np.asarray(np.log((size + 1) / (frequencies + 0.5)) / np.log(2 * size + 2), np.float32)


def saturate(frequency: Floats) -> Floats:
    return frequency * (K1 + 1) / (frequency + K1)


def normalised(matches: Matches, mean_lengths: Floats) -> Floats:
    """BM25's term frequencies for each field: a word counts for less in a long text."""
    return np.asarray(matches.counts / (1 - B + matches.lengths * (B / mean_lengths.clip(1))))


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
        self._normalised = normalised(matches, corpus.mean_lengths)
        self.frequencies = np.bincount(matches.terms, minlength=len(self.vocabulary))
        self.idf = idf(self.frequencies, corpus.size)
        weights = self.idf.copy()
        weights[len(self.terms) :] *= _SYNONYM_WEIGHT
        frequency = np.einsum("mf,f->m", self._normalised, FIELD_WEIGHTS)
        gains = weights[matches.terms] * saturate(frequency)
        self.scores = np.bincount(matches.docs, gains, corpus.size).astype(np.float32)

    def table(self, docs: Sequence[int]) -> Floats:
        """Normalised frequencies by tool, vocabulary term and field."""
        slots = np.full(self._size, -1)
        slots[docs] = np.arange(len(docs))
        slots = slots[self._matches.docs]
        rows = np.flatnonzero(slots >= 0)
        table = np.zeros((len(docs), len(self.vocabulary), len(FIELD_WEIGHTS)), np.float32)
        table[slots[rows], self._matches.terms[rows]] = self._normalised[rows]
        return table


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
    spellings = sorted({stem(spelling) for spelling in _slips(word)})
    if (counts := corpus.frequencies(spellings)).any():
        return [spellings[counts.argmax()]]
    halves = [stem(half) for i in range(3, len(word) - 2) for half in (word[:i], word[i:])]
    if (counts := corpus.frequencies(halves).reshape(-1, 2).min(axis=1)).any():
        return halves[2 * counts.argmax() :][:2]
    return []


def _slips(word: str) -> Iterator[str]:
    """Words one slip away. A short word with one letter changed is usually another word."""
    for i in range(1, len(word)):
        head, tail = word[:i], word[i:]
        yield head + tail[1:2] + tail[0] + tail[2:]
        yield from (head + letter + tail for letter in ascii_lowercase)
        if len(word) > 5 or head[-1] == tail[0]:
            yield head + tail[1:]
        if len(word) > 6:
            yield from (head + letter + tail[1:] for letter in ascii_lowercase)
