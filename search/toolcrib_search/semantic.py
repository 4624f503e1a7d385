"""Matches a query's meaning against the corpus."""

import numpy as np

from toolcrib_search.arrays import Floats, Ints, unit
from toolcrib_search.corpus import Corpus
from toolcrib_search.embedder import Embedder
from toolcrib_search.vectors import TITLE, WHOLE, dots

_SPAN_STEP = 6


class MeaningMatch:
    """Cosines are rescaled to put unrelated texts at 0. Docs are embedded, and in order."""

    def __init__(self, corpus: Corpus, embedder: Embedder, text: str) -> None:
        self._corpus, self._baseline = corpus, embedder.encoder.baseline
        self._vector, tokens = embedder.query(text)
        self._tokens = unit(tokens)
        # A long request asks for several things. Its spans come free from the same encoder pass.
        starts = range(0, max(len(tokens) - _SPAN_STEP, 1), _SPAN_STEP)
        self._spans = unit(np.array([tokens[i : i + 2 * _SPAN_STEP].sum(axis=0) for i in starts]))

    def rough_cosines(self) -> Floats:
        return self._rescaled(self._corpus.rough_cosines(self._vector))

    def cosines(self, docs: Ints) -> Floats:
        return self._rescaled(self._corpus.cosines(WHOLE, docs, self._vector[None])[:, 0])

    def part_cosines(self, docs: Ints) -> tuple[Floats, Floats, Floats]:
        """Each tool against the query as a whole, against each span, and against each token."""
        parts = np.concatenate([self._vector[None], self._spans, self._tokens])
        cosines, end = self._rescaled(self._corpus.cosines(WHOLE, docs, parts)), len(self._tokens)
        return cosines[:, 0], cosines[:, 1:-end], cosines[:, -end:]

    def title_cosines(self, docs: Ints) -> Floats:
        """Each tool's title against each token."""
        return self._rescaled(self._corpus.cosines(TITLE, docs, self._tokens))

    def name_echoes(self, docs: Ints) -> Floats:
        """For each word of each name, its cosine with the nearest token."""
        return self._rescaled(dots(self._corpus.name_vectors(docs), self._tokens).max(axis=1))

    def _rescaled(self, cosines: Floats) -> Floats:
        return np.asarray((cosines - self._baseline) / (1 - self._baseline))
