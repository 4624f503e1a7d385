"""The vectors of a segment's tools, kept small: a byte for each number, and a bit to skim."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from toolcrib_search.arrays import Floats, Ints

WHOLE, TITLE = range(2)


class Vectors:
    def __init__(self, size: int, width: int) -> None:
        self.width = width
        self.filled = np.zeros(size, bool)
        """Set after a row is written, and read before it is used."""
        self.name_words: list[Sequence[Floats]] = [()] * size
        self._bytes = np.zeros((2, size, width), np.int8)
        self._scales = np.zeros((2, size), np.float32)
        self._signs = np.zeros((-(-width // 64), size), np.uint64)

    def fill(self, docs: Sequence[int], made: Sequence[Sequence[Floats]]) -> None:
        """Store the vectors of each tool's `embedded_texts`."""
        views = np.array([[each[view] for each in made] for view in (WHOLE, TITLE)])
        scales = np.abs(views).max(axis=2) / 127 + 1e-12
        self._bytes[:, docs] = np.rint(views / scales[..., None])
        self._scales[:, docs] = scales
        self._signs[:, docs] = signs(views[WHOLE])
        for doc, (_, _, *words) in zip(docs, made, strict=True):
            self.name_words[doc] = words
        self.filled[docs] = True

    def copy_from(self, source: "Vectors", docs: Ints, start: int) -> None:
        rows = slice(start, start + len(docs))
        self.filled[rows] = source.filled[docs]  # first, as the source may still be filling
        self._bytes[:, rows] = source._bytes[:, docs]
        self._scales[:, rows] = source._scales[:, docs]
        self._signs[:, rows] = source._signs[:, docs]
        self.name_words[rows] = [source.name_words[doc] for doc in docs.tolist()]

    def differing_signs(self, query_signs: NDArray[np.uint64]) -> NDArray[np.uint16]:
        return np.asarray(np.bitwise_count(self._signs ^ query_signs).sum(0, np.uint16))

    def cosines(self, view: int, docs: Ints, vectors: Floats) -> Floats:
        """A row for each tool, and a column for each of the vectors."""
        rows = self._bytes[view].take(docs, axis=0).astype(np.float32)
        return np.asarray(dots(rows, vectors) * self._scales[view].take(docs)[:, None])


def signs(vectors: Floats) -> NDArray[np.uint64]:
    """A column of sign bits for each vector."""
    count, width = vectors.shape
    bits = np.zeros((count, width + -width % 64), bool)
    bits[:, :width] = vectors > 0
    return np.packbits(bits, axis=1).view(np.uint64).T


def dots(rows: Floats, columns: Floats) -> Floats:
    return np.asarray(np.vecdot(rows[:, None], columns))  # @ would wake a pool of BLAS threads
