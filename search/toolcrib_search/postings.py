"""Indexes tools with Whoosh and reads their postings out. The only module that imports Whoosh.

Whoosh's matchers are slow and not thread-safe, and its files are pickles. So its index is built
in memory, and the postings are kept as plain arrays, which are safe to share and to cache.
"""

import warnings
import zlib
from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toolcrib_search.cache import Cache, content_key
from toolcrib_search.fields import FIELDS, field_terms, name_key
from toolcrib_search.pacing import paced
from toolcrib_search.tool import Tool

RECORD = np.dtype([("term", "<u4"), ("counts", "u1", len(FIELDS))])

_VERSION = "1"  # raise it when a tool's terms change, to retire cached postings
_BATCH = 256  # Whoosh sorts a batch's postings in one call, which holds the GIL
_FIELD = "terms"

# Whoosh's source has escapes that Python warns of when it first compiles them.
warnings.filterwarnings("ignore", category=SyntaxWarning, module=".*whoosh")
warnings.filterwarnings("ignore", category=DeprecationWarning, module=".*whoosh")


def term_ids(terms: Iterable[str]) -> NDArray[np.uint32]:
    return np.fromiter(map(zlib.crc32, map(str.encode, terms)), np.uint32)


def postings_of(tools: Sequence[Tool], saved: Cache) -> list[bytes]:
    """For each tool, its RECORD records."""
    keys = [_key(tool) for tool in paced(tools)]
    found = saved.get(keys)
    missing = [(key, tool) for key, tool in zip(keys, tools, strict=True) if key not in found]
    made: dict[bytes, bytes] = {}
    for start in range(0, len(missing), _BATCH):
        batch_keys, batch = zip(*missing[start : start + _BATCH], strict=True)
        made.update(zip(batch_keys, _read(whoosh_reader(batch)), strict=True))
    saved.put(made)
    found |= made
    return [found[key] for key in keys]


def whoosh_reader(tools: Sequence[Tool]) -> Any:
    """A Whoosh index of the tools. A posting's value holds its term's count in each field."""
    from whoosh.codec.memory import MemoryCodec
    from whoosh.fields import KEYWORD, Schema

    # The codec's own writers: IndexWriter adds a lock, a temporary folder and a second analysis.
    schema, codec = Schema(**{_FIELD: KEYWORD(scorable=True)}), MemoryCodec()
    documents = codec.per_document_writer(codec.storage, codec.segment)
    postings = []
    for doc, tool in enumerate(paced(tools)):
        counted = _count(tool)
        postings += [(_FIELD, term.encode(), doc, sum(n), bytes(n)) for term, n in counted.items()]
        documents.start_doc(doc)
        documents.add_field(_FIELD, schema[_FIELD], None, sum(map(sum, counted.values())))
        documents.finish_doc()
    codec.segment.set_doc_count(len(tools))
    postings.sort(key=itemgetter(1))
    codec.field_writer(codec.storage, codec.segment).add_postings(schema, None, paced(postings))
    return codec.reader(schema)


def _count(tool: Tool) -> dict[str, bytearray]:
    counted = {name_key(name): bytearray(len(FIELDS)) for name in (tool.name, tool.alias)}
    for field, terms in enumerate(field_terms(tool)):
        for term in terms:
            if (counts := counted.get(term)) is None:
                counts = counted[term] = bytearray(len(FIELDS))
            if counts[field] < 255:
                counts[field] += 1
    return counted


def _key(tool: Tool) -> bytes:
    texts = (tool.server, tool.name, tool.alias, tool.description, tool.hint)
    return content_key(_VERSION, *texts, tool.server_description, tool.schema)


def _read(reader: Any) -> list[bytes]:
    records = [bytearray() for _ in range(reader.doc_count_all())]
    # Stepping a matcher through each term costs more than building the index. Whoosh is pinned.
    segment = reader.segment()
    for term, postings in paced(segment._invindex.pop(_FIELD).items()):
        term_id = zlib.crc32(term).to_bytes(4, "little")
        for doc, _, counts in postings:
            records[doc] += term_id + counts
    segment._terminfos.clear()  # the segment is in a reference cycle, so it would linger
    return [bytes(record) for record in records]
