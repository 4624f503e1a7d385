"""The first stage of ranking: a cheap score over everything picks a few tools to study."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from toolcrib_search.corpus import Corpus, Mask
from toolcrib_search.embedder import Floats
from toolcrib_search.lexical import WordMatch
from toolcrib_search.signals import Signals, meaning_signals, word_signals
from toolcrib_search.tool import Tool

CANDIDATES = 32
_MEANING_WEIGHT = 2.5


@dataclass(frozen=True, slots=True)
class Candidates:
    docs: list[int]
    signals: Signals
    ranking: str


def gather(
    corpus: Corpus,
    text: str,
    allowed: Mask,
    visible: Callable[[Tool], bool],
    count: int = CANDIDATES,
    pinned: Sequence[int] = (),
) -> Candidates:
    match = WordMatch(corpus, text)
    rough = match.scores / (match.scores.max(initial=0) + 1e-9)
    embedder, embedded = corpus.embedder, corpus.embedded
    if embedder is None or 2 * embedded.sum() <= corpus.size:
        docs = _best(corpus, rough, allowed & (rough > 0), visible, count, pinned)
        return Candidates(docs, word_signals(corpus, match, docs) if docs else {}, "words")

    vector, tokens = embedder.query(text)
    baseline = embedder.encoder.baseline
    cosines = (corpus.cosines(vector) - baseline) / (1 - baseline)
    # A tool that awaits its vector is assumed to mean as much as its words suggest.
    cosines = np.where(embedded, cosines, rough * cosines[embedded].max())
    allowed = allowed & (embedded | (rough > 0))
    docs = _best(corpus, rough + _MEANING_WEIGHT * cosines, allowed, visible, count, pinned)
    signals = word_signals(corpus, match, docs) if docs else {}
    if not (ready := [doc for doc in docs if embedded[doc]]):
        return Candidates(docs, signals, "words")
    meaning = meaning_signals(corpus, vector, tokens, ready, baseline)
    if len(ready) < len(docs):  # borrow from the embedded candidate with the nearest word score
        nearest = np.abs(rough[docs][:, None] - rough[ready]).argmin(axis=1)
        nearest[embedded[docs]] = np.arange(len(ready))
        meaning = {name: column[nearest] for name, column in meaning.items()}
    return Candidates(docs, signals | meaning, "hybrid" if embedded.all() else "partial hybrid")


def _best(
    corpus: Corpus,
    scores: Floats,
    allowed: Mask,
    visible: Callable[[Tool], bool],
    count: int,
    pinned: Sequence[int],
) -> list[int]:
    ranked = _best_first(corpus, scores, allowed, count)
    shown = (doc for doc in ranked if doc not in pinned and visible(corpus.tool(doc)))
    return [*pinned, *islice(shown, count)]


def _best_first(corpus: Corpus, scores: Floats, allowed: Mask, batch: int) -> Iterator[int]:
    """Sorts only as far as it is read. Ties go by alias, never by the order of connection."""
    docs = np.flatnonzero(allowed)
    scores = scores[docs].round(5)
    while len(docs):
        batch = min(batch, len(docs))
        top = scores >= np.partition(scores, -batch)[-batch]
        pairs = zip(scores[top].tolist(), docs[top].tolist(), strict=True)
        ranked = sorted((-score, corpus.tool(doc).alias, doc) for score, doc in pairs)
        yield from (doc for _, _, doc in ranked)
        docs, scores, batch = docs[~top], scores[~top], batch * 4
