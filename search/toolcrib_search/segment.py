"""A bounded part of an index. Its tools and postings never change; its vectors fill in."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from toolcrib_search.embedder import Floats
from toolcrib_search.fields import FIELDS
from toolcrib_search.postings import POSTING
from toolcrib_search.tool import Tool


@dataclass(frozen=True, slots=True)
class Vectors:
    whole: Floats
    title: NDArray[np.float16]  # read for candidates only, so size matters more than speed
    words: list[Sequence[Floats]]
    """For each tool, a vector for each word of its name."""
    filled: NDArray[np.bool_]
    """Set after a row is written, and read before it is used."""


class Segment:
    def __init__(
        self,
        tools: Sequence[Tool],
        terms: NDArray[np.uint32],
        docs: NDArray[Any],
        counts: NDArray[np.uint8],
    ) -> None:
        order = np.argsort(terms, kind="stable")
        self.tools = tuple(tools)
        self.terms = terms[order]
        starts = np.flatnonzero(np.diff(self.terms, prepend=-1))
        self._distinct = self.terms[starts]
        self._starts = np.append(starts, len(terms))
        self.docs = docs[order].astype(np.uint16)
        self.counts = counts.take(order, axis=0)
        self.lengths = np.stack(
            [np.bincount(docs, counts[:, field], len(tools)) for field in range(len(FIELDS))], 1
        ).astype(np.float32)
        self.total_lengths = self.lengths.sum(axis=0, dtype=np.float64)
        self.servers: dict[str, list[int]] = {}
        for doc, tool in enumerate(tools):
            self.servers.setdefault(tool.server, []).append(doc)
        self.vectors: Vectors | None = None
        self.looked_up = 0
        """How many of the tools have been sought in the vector cache."""

    def __len__(self) -> int:
        return len(self.tools)

    @classmethod
    def build(cls, tools: Sequence[Tool], postings: Sequence[bytes]) -> Self:
        records = np.frombuffer(b"".join(postings), POSTING)
        sizes = [len(data) // POSTING.itemsize for data in postings]
        docs = np.repeat(np.arange(len(tools)), sizes)
        return cls(tools, records["term"], docs, records["counts"])

    def locate(self, terms: NDArray[np.uint32]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Where each term's postings start, and how many it has."""
        first = self._starts[self._distinct.searchsorted(terms)]
        return first, self._starts[self._distinct.searchsorted(terms, "right")] - first

    def without(self, servers: Collection[str]) -> "Segment":
        keep = np.array([tool.server not in servers for tool in self.tools])
        kept, rows = np.flatnonzero(keep), keep[self.docs]
        docs = (np.cumsum(keep) - 1)[self.docs[rows]]
        rest = Segment([self.tools[i] for i in kept], self.terms[rows], docs, self.counts[rows])
        rest._inherit(self, kept, 0)
        return rest

    def joined(self, other: "Segment") -> "Segment":
        both = Segment(
            self.tools + other.tools,
            np.concatenate([self.terms, other.terms]),
            np.concatenate([self.docs, other.docs + len(self)]),
            np.concatenate([self.counts, other.counts]),
        )
        both._inherit(self, np.arange(len(self)), 0)
        both._inherit(other, np.arange(len(other)), len(self))
        return both

    def unembedded(self) -> NDArray[np.intp]:
        return np.flatnonzero(~self.vectors.filled) if self.vectors else np.arange(len(self))

    def fill(self, doc: int, made: Sequence[Floats]) -> None:
        """Store the vectors of a tool's `embedded_texts`."""
        vectors = self._room(len(made[0]))
        vectors.whole[doc], vectors.title[doc], *vectors.words[doc] = made
        vectors.filled[doc] = True

    def _room(self, width: int) -> Vectors:
        if self.vectors is None:
            self.vectors = Vectors(
                np.zeros((len(self), width), np.float32),
                np.zeros((len(self), width), np.float16),
                [()] * len(self),
                np.zeros(len(self), bool),
            )
        return self.vectors

    def _inherit(self, source: "Segment", docs: NDArray[np.intp], start: int) -> None:
        if old := source.vectors:
            new, rows = self._room(old.whole.shape[1]), slice(start, start + len(docs))
            new.filled[rows] = old.filled[docs]  # first, as the source may still be filling
            new.whole[rows], new.title[rows] = old.whole[docs], old.title[docs]
            new.words[rows] = [old.words[doc] for doc in docs.tolist()]
