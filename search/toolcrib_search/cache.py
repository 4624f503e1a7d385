"""Derived data on disk, found by a hash of what it was derived from."""

import hashlib
import sqlite3
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

MAX_ROWS = 400_000
_KEYS_PER_QUERY = 500
_BUSY_SECONDS = 2
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def content_key(*parts: str | bytes) -> bytes:
    digest = hashlib.sha256()
    for part in parts:
        data = part.encode(errors="replace") if isinstance(part, str) else part
        digest.update(b"%d:%b" % (len(data), data))
    return digest.digest()[:16]


class Cache:
    """Bytes by key, shared by threads and processes. Any failure is only a miss."""

    def __init__(self, folder: Path | None, name: str) -> None:
        self._path = folder / f"{name}.sqlite" if folder else None

    def get(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        found: dict[bytes, bytes] = {}
        if self._path and keys:
            with suppress(OSError, sqlite3.Error), _open(self._path) as db:
                for start in range(0, len(keys), _KEYS_PER_QUERY):
                    batch = keys[start : start + _KEYS_PER_QUERY]
                    marks = ",".join("?" * len(batch))
                    rows = db.execute(f"SELECT * FROM entry WHERE key IN ({marks})", batch)
                    for key, checksum, value in rows:
                        if isinstance(value, bytes) and zlib.crc32(value) == checksum:
                            found[key] = value
        return found

    def put(self, values: Mapping[bytes, bytes]) -> None:
        if self._path and values:
            rows = [(key, zlib.crc32(value), value) for key, value in values.items()]
            with suppress(OSError, sqlite3.Error), _open(self._path) as db:
                db.executemany("REPLACE INTO entry VALUES (?, ?, ?)", rows)
                db.execute(
                    "DELETE FROM entry WHERE rowid <= (SELECT max(rowid) FROM entry) - ?",
                    [MAX_ROWS],
                )


@contextmanager
def _open(path: Path) -> Iterator[sqlite3.Connection]:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not path.exists():
        path.touch(mode=0o600)
    try:
        with closing(sqlite3.connect(path, timeout=_BUSY_SECONDS)) as db, db:
            db.execute("PRAGMA synchronous = OFF")  # checksums catch what a power cut tears
            db.execute("CREATE TABLE IF NOT EXISTS entry (key BLOB UNIQUE, checksum, value)")
            yield db
    except sqlite3.DatabaseError as error:
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGED:
            path.unlink(missing_ok=True)
        raise
