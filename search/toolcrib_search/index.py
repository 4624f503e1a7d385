"""The searchable catalog, as servers come and go."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from toolcrib_search.arrays import Floats
from toolcrib_search.cache import Cache
from toolcrib_search.embedder import Embedder
from toolcrib_search.fields import embedded_texts
from toolcrib_search.postings import postings_of
from toolcrib_search.segment import Segment
from toolcrib_search.tool import Tool

SEGMENT_TOOLS = 4096
"""Bounds the work that one change can cause, whatever the size of the catalog."""

_LOOKUPS_PER_SLICE = 256
_ENCODINGS_PER_SLICE = 3


class ToolIndex:
    """One thread may update, another may embed, and any number may search, with no locks.

    An update publishes a new tuple of segments in one assignment. Vectors written to a segment
    just as it is replaced are lost, and simply made again.
    """

    def __init__(self, embedder: Embedder | None = None, cache_dir: Path | None = None) -> None:
        self.embedder = embedder
        self.segments: tuple[Segment, ...] = ()
        self._cache = Cache(cache_dir, "postings")

    @property
    def progress(self) -> tuple[int, int]:
        """How many tools are embedded, and how many there are."""
        segments = self.segments
        total = sum(map(len, segments))
        return total - sum(len(segment.unembedded()) for segment in segments), total

    def update(self, changes: Mapping[str, Sequence[Tool]]) -> None:
        """Replace each named server's tools. An empty list removes the server."""
        segments = []
        for segment in self.segments:
            if segment.servers.keys().isdisjoint(changes.keys()):
                segments.append(segment)
            elif not segment.servers.keys() <= changes.keys():
                segments.append(segment.without(changes))
        tools = [tool for listed in changes.values() for tool in listed]
        for start in range(0, len(tools), SEGMENT_TOOLS):
            batch = tools[start : start + SEGMENT_TOOLS]
            segments.append(Segment.build(batch, postings_of(batch, self._cache)))
        self.segments = _merged(segments)

    def embed_some(self) -> bool:
        """Do a few tens of milliseconds of embedding. True while more remains."""
        embedder = self.embedder
        if embedder is None or not embedder.ready:
            return False
        if pending := self._pending():
            if unsought := [segment for segment in pending if segment.looked_up < len(segment)]:
                _look_up(unsought[0], embedder)
            else:
                newest = min(pending, key=len)
                _fill(newest, newest.unembedded()[:_ENCODINGS_PER_SLICE].tolist(), embedder.embed)
        return bool(self._pending())

    def _pending(self) -> list[Segment]:
        return [segment for segment in self.segments if len(segment.unembedded())]


def _merged(segments: list[Segment]) -> tuple[Segment, ...]:
    """Join segments of like size, so that few remain and each tool is copied only a few times."""
    merged: list[Segment] = []
    for segment in sorted(segments, key=len, reverse=True):
        while merged and len(merged[-1]) <= min(2 * len(segment), SEGMENT_TOOLS - len(segment)):
            segment = merged.pop().joined(segment)
        merged.append(segment)
    return tuple(merged)


def _look_up(segment: Segment, embedder: Embedder) -> None:
    docs = segment.unembedded()
    docs = docs[docs >= segment.looked_up][:_LOOKUPS_PER_SLICE]
    _fill(segment, docs.tolist(), embedder.cached)
    segment.looked_up = int(docs[-1]) + 1 if len(docs) == _LOOKUPS_PER_SLICE else len(segment)


def _fill(
    segment: Segment, docs: list[int], source: Callable[[Sequence[str]], Mapping[str, Floats]]
) -> None:
    wanted = {doc: embedded_texts(segment.tools[doc]) for doc in docs}
    found = source(list({text for texts in wanted.values() for text in texts}))
    whole = {doc: texts for doc, texts in wanted.items() if all(text in found for text in texts)}
    segment.fill({doc: [found[text] for text in texts] for doc, texts in whole.items()})
