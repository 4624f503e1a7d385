"""A bounded part of an index. Its tools and postings never change; its vectors fill in."""

from collections.abc import Collection, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from toolcrib_search import bm25
from toolcrib_search.arrays import Floats, Ints
from toolcrib_search.postings import RECORD
from toolcrib_search.tool import Tool
from toolcrib_search.vectors import Vectors

POSTING = np.dtype([("gain", "f4"), ("doc", "u2"), ("fields", "u2")])
"""`fields` has a bit for each of FIELDS that holds the term."""


class Segment:
    def __init__(
        self, tools: Sequence[Tool], terms: NDArray[np.uint32], postings: NDArray[Any]
    ) -> None:
        order = np.argsort(terms, kind="stable")
        self.tools = tuple(tools)
        self._terms, self.postings = terms[order], postings.take(order)
        starts = np.flatnonzero(np.diff(self._terms, prepend=-1))
        self._distinct = self._terms[starts]
        self._starts = np.append(starts, len(terms))
        self.servers: dict[str, list[int]] = {}
        for doc, tool in enumerate(tools):
            self.servers.setdefault(tool.server, []).append(doc)
        self.vectors: Vectors | None = None
        self.looked_up = 0
        """How many of the tools have been sought in the vector cache."""

    def __len__(self) -> int:
        return len(self.tools)

    @classmethod
    def build(cls, tools: Sequence[Tool], packed: Sequence[bytes]) -> Self:
        records = np.frombuffer(b"".join(packed), RECORD)
        docs = np.arange(len(tools)).repeat([len(data) // RECORD.itemsize for data in packed])
        counts, postings = records["counts"], np.empty(len(records), POSTING)
        postings["gain"], postings["doc"] = bm25.gains(counts, docs), docs
        postings["fields"] = (counts > 0) @ (1 << np.arange(counts.shape[1]))
        return cls(tools, records["term"], postings)

    def locate(self, terms: NDArray[np.uint32]) -> tuple[Ints, Ints]:
        """Where each term's postings start, and how many it has."""
        first = self._starts[self._distinct.searchsorted(terms)]
        return first, self._starts[self._distinct.searchsorted(terms, "right")] - first

    def without(self, servers: Collection[str]) -> "Segment":
        keep = np.array([tool.server not in servers for tool in self.tools])
        kept, rows = np.flatnonzero(keep), np.flatnonzero(keep[self.postings["doc"]])
        postings = self.postings.take(rows)
        postings["doc"] = (np.cumsum(keep) - 1)[postings["doc"]]
        rest = Segment([self.tools[i] for i in kept], self._terms[rows], postings)
        rest._inherit(self, kept, 0)
        return rest

    def joined(self, other: "Segment") -> "Segment":
        postings = concatenated([self.postings, other.postings])
        postings["doc"][len(self.postings) :] += len(self)
        terms = np.concatenate([self._terms, other._terms])
        both = Segment(self.tools + other.tools, terms, postings)
        both._inherit(self, np.arange(len(self)), 0)
        both._inherit(other, np.arange(len(other)), len(self))
        return both

    def unembedded(self) -> Ints:
        return np.flatnonzero(~self.vectors.filled) if self.vectors else np.arange(len(self))

    def fill(self, made: dict[int, list[Floats]]) -> None:
        """Store the vectors of these tools' `embedded_texts`."""
        if rows := list(made.values()):
            self._room(len(rows[0][0])).fill(list(made), rows)

    def _room(self, width: int) -> Vectors:
        self.vectors = self.vectors or Vectors(len(self), width)
        return self.vectors

    def _inherit(self, source: "Segment", docs: Ints, start: int) -> None:
        if old := source.vectors:
            self._room(old.width).copy_from(old, docs, start)


def concatenated(parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Postings end to end. As bytes, since numpy would copy records field by field."""
    return np.frombuffer(bytearray().join(part.data for part in parts), POSTING)
