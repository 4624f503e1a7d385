"""Several indexes at one moment, seen as one, so that their scores are comparable."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from toolcrib_search.embedder import Floats
from toolcrib_search.fields import FIELDS, name_key
from toolcrib_search.index import ToolIndex
from toolcrib_search.postings import term_ids
from toolcrib_search.tool import Tool

Ints = NDArray[np.intp]
Mask = NDArray[np.bool_]


@dataclass(frozen=True, slots=True)
class Matches:
    """A row for each pair of a term asked for and a tool that has it."""

    terms: Ints
    docs: Ints
    counts: Floats
    lengths: Floats


class Corpus:
    """Tools are numbered from 0; such a number is a `doc`."""

    def __init__(self, indexes: Sequence[ToolIndex]) -> None:
        segments = [segment for index in indexes for segment in index.segments]
        *self._starts, self.size = accumulate(map(len, segments), initial=0)
        self._parts = list(zip(self._starts, segments, strict=True))
        totals = sum((segment.total_lengths for segment in segments), np.zeros(len(FIELDS)))
        self.mean_lengths = (totals / max(self.size, 1)).astype(np.float32)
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
        nothing, no_fields = np.zeros(0, np.intp), np.zeros((0, len(FIELDS)), np.float32)
        found = [(nothing, nothing, no_fields, no_fields)]
        for start, segment in self._parts:
            first, sizes = segment.locate(ids)
            if sizes.any():
                which = np.arange(len(ids)).repeat(sizes)
                rows = np.arange(len(which)) + (first + sizes - sizes.cumsum()).repeat(sizes)
                docs = segment.docs[rows].astype(np.intp)
                counts = segment.counts.take(rows, axis=0).astype(np.float32)
                found.append((which, docs + start, counts, segment.lengths.take(docs, axis=0)))
        return Matches(*map(np.concatenate, zip(*found, strict=True)))

    def cosines(self, vector: Floats) -> Floats:
        cosines = np.zeros(self.size, np.float32)
        for start, segment in self._parts:
            if segment.vectors:  # vecdot, unlike @, doesn't wake a pool of BLAS threads
                cosines[start : start + len(segment)] = np.vecdot(segment.vectors.whole, vector)
        return cosines

    def vectors(self, docs: Sequence[int]) -> tuple[Floats, Floats, Floats]:
        """The whole and title vectors of embedded tools, and those of all their name words."""
        whole, title = [], []
        words: list[Floats] = []
        for doc in docs:
            start, segment = self._parts[bisect_right(self._starts, doc) - 1]
            assert segment.vectors
            whole.append(segment.vectors.whole[doc - start])
            title.append(segment.vectors.title[doc - start])
            words += segment.vectors.words[doc - start]
        return np.array(whole), np.array(title).astype(np.float32), np.array(words)
