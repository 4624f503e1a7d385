"""Several indexes at one moment, seen as one, so that their scores are comparable."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from toolcrib_search.arrays import Floats, Ints
from toolcrib_search.fields import name_key
from toolcrib_search.index import ToolIndex
from toolcrib_search.postings import term_ids
from toolcrib_search.segment import concatenated
from toolcrib_search.tool import Tool
from toolcrib_search.vectors import Vectors, signs


@dataclass(frozen=True, slots=True)
class Matches:
    """A row for each pair of a term asked for and a tool that has it."""

    terms: Ints
    docs: Ints
    gains: Floats
    fields: NDArray[np.uint16]
    frequencies: Ints
    """How many rows each term has."""


class Corpus:
    """Tools are numbered from 0; such a number is a `doc`."""

    def __init__(self, indexes: Sequence[ToolIndex]) -> None:
        segments = [segment for index in indexes for segment in index.segments]
        *self._starts, self.size = accumulate(map(len, segments), initial=0)
        self._parts = list(zip(self._starts, segments, strict=True))
        self.embedder = next((index.embedder for index in indexes if index.embedder), None)
        self.embedded = np.zeros(self.size, bool)
        for start, segment in self._parts:
            if segment.vectors:
                self.embedded[start : start + len(segment)] = segment.vectors.filled

    def tool(self, doc: int) -> Tool:
        start, segment = self._parts[bisect_right(self._starts, doc) - 1]
        return segment.tools[doc - start]

    def servers(self) -> set[str]:
        return {server for _, segment in self._parts for server in segment.servers}

    def of_server(self, server: str) -> list[int]:
        return [start + doc for start, part in self._parts for doc in part.servers.get(server, ())]

    def named(self, name: str) -> list[int]:
        """The tools whose name or alias is this one, case and punctuation aside."""
        key = name_key(name)
        docs = self.matches([key]).docs.tolist()
        tools = zip(docs, map(self.tool, docs), strict=True)
        return [doc for doc, tool in tools if key in (name_key(tool.name), name_key(tool.alias))]

    def frequencies(self, terms: Sequence[str]) -> Ints:
        """How many tools have each term."""
        ids = term_ids(terms)
        found = np.zeros(len(ids), np.intp)
        for _, segment in self._parts:
            found += segment.locate(ids)[1]
        return found

    def matches(self, terms: Sequence[str]) -> Matches:
        ids = term_ids(terms)
        sizes = np.zeros((len(self._parts), len(ids)), np.intp)
        runs = []
        for i, (_, segment) in enumerate(self._parts):
            first, sizes[i] = segment.locate(ids)
            spans = zip(first.tolist(), sizes[i].tolist(), strict=True)
            runs += [segment.postings[at : at + size] for at, size in spans if size]
        postings = concatenated(runs)
        return Matches(
            terms=np.tile(np.arange(len(ids)), len(sizes)).repeat(sizes.ravel()),
            docs=np.array(self._starts, np.intp).repeat(sizes.sum(axis=1)) + postings["doc"],
            gains=postings["gain"],
            fields=postings["fields"],
            frequencies=sizes.sum(axis=0),
        )

    def rough_cosines(self, vector: Floats) -> Floats:
        """For every embedded tool. The share of signs that differ estimates the angle."""
        query_signs, differing = signs(vector[None]), np.zeros(self.size, np.float32)
        for start, segment in self._parts:
            if vectors := segment.vectors:
                differing[start : start + len(segment)] = vectors.differing_signs(query_signs)
        return np.asarray(np.cos(differing * (np.pi / len(vector))))

    def cosines(self, view: int, docs: Ints, vectors: Floats) -> Floats:
        """A row for each of the docs, which are embedded and in order; a column for each vector."""
        return np.concatenate(
            [held.cosines(view, rows, vectors) for held, rows in self._held(docs)]
        )

    def name_vectors(self, docs: Ints) -> Floats:
        """A row for each word of each name."""
        names = (held.name_words[row] for held, rows in self._held(docs) for row in rows.tolist())
        return np.array([word for name in names for word in name])

    def _held(self, docs: Ints) -> Iterator[tuple[Vectors, Ints]]:
        cuts = pairwise(docs.searchsorted([*self._starts, self.size]).tolist())
        for (start, segment), (low, high) in zip(self._parts, cuts, strict=True):
            if segment.vectors and low < high:
                yield segment.vectors, docs[low:high] - start
