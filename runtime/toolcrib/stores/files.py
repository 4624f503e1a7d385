"""Event logs as files of JSON lines."""

import os
import threading
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import BinaryIO, NamedTuple

import msgspec
import platformdirs

from toolcrib.stores import common, locks
from toolcrib_actors.errors import StoreError
from toolcrib_actors.log.codec import decode, encode
from toolcrib_actors.log.events import Event, SessionStarted
from toolcrib_actors.ports import LogWriter, SessionInfo

_MAX_BOOKMARKS = 4_096


class _Bookmark(NamedTuple):
    """Where a line starts, and enough to tell that the file still holds it."""

    offset: int
    line_hash: int


class FileStore:
    """Keeps each session in `<directory>/<session id>.jsonl`, readable by its owner only."""

    def __init__(self, directory: str | Path | None = None) -> None:
        if directory is None:
            directory = platformdirs.user_state_path("toolcrib") / "sessions"
        self.directory = Path(directory).expanduser().absolute()
        self._bookmarks: dict[tuple[str, int], _Bookmark] = {}
        self._bookmarking = threading.Lock()

    def path(self, session_id: str) -> Path:
        common.check_id(session_id)
        return self.directory / f"{session_id}.jsonl"

    def open(self, session_id: str, *, create: bool) -> LogWriter:
        path = self.path(session_id)
        if create:
            with _reporting(self.directory):
                self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        with _reporting(path, session_id), ExitStack() as on_failure:
            release = on_failure.callback(locks.acquire(self.directory, session_id))
            if create:
                try:
                    path.touch(mode=0o600, exist_ok=False)
                except FileExistsError:
                    raise common.exists(session_id) from None
            writer = _Writer(path, *_mend(path), release)
            on_failure.pop_all()
            return writer

    def read(self, session_id: str, after: int = 0) -> Iterator[Event]:
        path = self.path(session_id)
        with _reporting(path, session_id), path.open("rb") as file:
            seq = after if _seek_past(file, self._bookmarks.get((session_id, after))) else 0
            offset, last = file.tell(), b""
            for line in _lines(file):
                seq, offset, last = seq + 1, offset + len(last), line
                if seq > after:
                    yield _event(line, seq, path)
            if last.endswith(b"\n"):
                self._remember(session_id, seq, _Bookmark(offset, hash(last)))

    def sessions(self, owner: str | None = None) -> list[SessionInfo]:
        found = []
        with _reporting(self.directory):
            for path in self.directory.glob("*.jsonl"):
                with suppress(FileNotFoundError):  # Deleted meanwhile.
                    if common.is_id(path.stem) and path.is_file():
                        found.append(_describe(path))
        wanted = [info for info in found if owner is None or info.owner == owner]
        return sorted(wanted, key=lambda info: (info.updated, info.session_id), reverse=True)

    def delete(self, session_id: str) -> None:
        path = self.path(session_id)
        with _reporting(path, session_id), ExitStack() as stack:
            stack.callback(locks.acquire(self.directory, session_id))
            path.unlink()

    def _remember(self, session_id: str, seq: int, bookmark: _Bookmark) -> None:
        with self._bookmarking:
            self._bookmarks[session_id, seq] = bookmark
            if len(self._bookmarks) > _MAX_BOOKMARKS:
                del self._bookmarks[next(iter(self._bookmarks))]


def read_log(path: str | Path, after: int = 0) -> Iterator[Event]:
    """The events of any log file whose `seq` is above `after`."""
    path = Path(path)
    with _reporting(path), path.open("rb") as file:
        for seq, line in enumerate(_lines(file), 1):
            if seq > after:
                yield _event(line, seq, path)


class _Writer:
    """Opens the file for each append, so that an idle session holds no descriptor."""

    is_quick = True

    def __init__(self, path: Path, seq: int, size: int, release: Callable[[], None]) -> None:
        self._path = path
        self._id = path.stem
        self._seq = seq
        self._size = size
        self._release = release
        self._closed = False
        self._guard = threading.Lock()

    def append(self, events: Sequence[Event]) -> None:
        data = b"".join(encode(event) + b"\n" for event in events)
        with self._guard, _reporting(self._path):
            if self._closed:
                raise common.closed(self._id)
            common.check_order(self._id, events, self._seq)
            with self._path.open("r+b", buffering=0) as file:
                if file.seek(0, os.SEEK_END) != self._size:
                    raise common.taken_over(self._id)
                try:
                    written = 0
                    while written < len(data):
                        written += file.write(data[written:])
                except BaseException:
                    file.truncate(self._size)
                    raise
            self._seq += len(events)
            self._size += len(data)

    def close(self) -> None:
        with self._guard, _reporting(self._path):
            if self._closed:
                return
            self._closed = True
            try:
                with suppress(FileNotFoundError), self._path.open("r+b", buffering=0) as file:
                    os.fsync(file)
            finally:
                self._release()


def _lines(file: BinaryIO) -> Iterator[bytes]:
    """Every line but a torn last one, which has no newline and is not whole JSON."""
    for line in file:
        if line.endswith(b"\n"):
            yield line
            continue
        try:
            msgspec.json.decode(line.removeprefix(BOM_UTF8), type=msgspec.Raw)
        except ValueError:
            return
        yield line
        return  # Whatever a writer adds now is the rest of this line.


def _event(line: bytes, seq: int, path: Path) -> Event:
    return decode(line.removeprefix(BOM_UTF8) if seq == 1 else line, seq, str(path))


def _seek_past(file: BinaryIO, bookmark: _Bookmark | None) -> bool:
    if bookmark is not None:
        file.seek(bookmark.offset)
        if hash(file.readline()) == bookmark.line_hash:
            return True
        file.seek(0)
    return False


def _mend(path: Path) -> tuple[int, int]:
    """Makes the log end with a whole line. Returns its length in events and in bytes."""
    with path.open("r+b") as file:
        seq, size, line = 0, 0, b"\n"
        for line in _lines(file):
            seq, size = seq + 1, size + len(line)
            _event(line, seq, path)  # A damaged log is left exactly as it is.
        if file.tell() > size:
            file.truncate(size)
        if not line.endswith(b"\n"):
            size += file.write(b"\n")
    return seq, size


def _describe(path: Path) -> SessionInfo:
    owner = prompt = None
    # A damaged log is still listed, so that it can be found and deleted.
    with suppress(StoreError):
        events = read_log(path)
        if isinstance(start := next(events, None), SessionStarted):
            owner = start.owner
        prompt = common.first_prompt(islice(events, 100))
    updated = datetime.fromtimestamp(path.stat().st_mtime, UTC)
    return SessionInfo(path.stem, owner, updated, prompt or "")


@contextmanager
def _reporting(path: Path, session_id: str | None = None) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if session_id is not None and isinstance(error, FileNotFoundError):
            raise common.not_found(session_id) from None
        raise StoreError(
            f"Can't use {path}: {error.strerror}. Check the path, its permissions and free space."
        ) from error
