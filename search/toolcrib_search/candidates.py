"""The first stage of ranking: a cheap score over everything picks a few tools to study."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from operator import itemgetter

import numpy as np

from toolcrib_search.arrays import Floats, Ints, Mask
from toolcrib_search.corpus import Corpus
from toolcrib_search.lexical import WordMatch
from toolcrib_search.names import Visible
from toolcrib_search.semantic import MeaningMatch
from toolcrib_search.signals import Signals, measure

CANDIDATES = 32
SHORTLIST = 384
"""How many tools are scored exactly, of those that an estimate puts first."""

_MEANING_WEIGHT = 2.5
_AWAITED = 20


@dataclass(frozen=True, slots=True)
class Candidates:
    docs: list[int]
    """In order of number, not of merit."""
    signals: Signals
    ranking: str
    query_terms: int


def gather(
    corpus: Corpus,
    text: str,
    allowed: Mask,
    visible: Visible,
    count: int = CANDIDATES,
    pinned: Sequence[int] = (),
) -> Candidates:
    words = WordMatch(corpus, text)
    by_words = words.scores / (words.scores.max(initial=0) + 1e-9)

    def first(ranked: Iterator[int], count: int) -> list[int]:
        shown = (doc for doc in ranked if doc not in pinned and visible(corpus.tool(doc)))
        return [*pinned, *islice(shown, count)]

    def word_leaders(count: int) -> list[int]:
        return first(_best_first(corpus, allowed & (by_words > 0), by_words, by_words.take), count)

    # Tools with and without vectors can't be ranked fairly together: guessing at the missing
    # meaning does worse than words alone. So meaning waits for the tools that words favour.
    embedded, meaning, ranking = corpus.embedded, None, "words"
    complete = embedded.all()
    if corpus.embedder and embedded.any() and (complete or embedded[word_leaders(_AWAITED)].all()):
        meaning = MeaningMatch(corpus, corpus.embedder, text)
        ranking = "hybrid" if complete else "partial hybrid"
        docs = first(_by_both(corpus, allowed & embedded, by_words, meaning), count)
    else:
        docs = word_leaders(count)
    docs.sort()
    signals = measure(corpus, words, meaning, np.array(docs)) if docs else {}
    return Candidates(docs, signals, ranking, len(words.terms))


def _by_both(
    corpus: Corpus, allowed: Mask, by_words: Floats, meaning: MeaningMatch
) -> Iterator[int]:
    def exact(docs: Ints) -> Floats:
        return by_words[docs] + _MEANING_WEIGHT * meaning.cosines(docs)

    return _best_first(corpus, allowed, by_words + _MEANING_WEIGHT * meaning.rough_cosines(), exact)


def _best_first(
    corpus: Corpus, allowed: Mask, estimates: Floats, exact: Callable[[Ints], Floats]
) -> Iterator[int]:
    """Scores only as far as it is read. Ties go by alias, never by the order of connection."""
    docs, batch = np.flatnonzero(allowed), SHORTLIST
    estimates = estimates[docs]
    while len(docs):
        batch = min(batch, len(docs))
        top = estimates >= np.partition(estimates, -batch)[-batch]
        shortlist = docs[top]
        scores = exact(shortlist).round(5)
        order = np.argsort(-scores)
        pairs = zip(scores[order].tolist(), shortlist[order].tolist(), strict=True)
        for _, tied in groupby(pairs, itemgetter(0)):
            yield from sorted((doc for _, doc in tied), key=lambda doc: corpus.tool(doc).alias)
        docs, estimates, batch = docs[~top], estimates[~top], batch * 4
