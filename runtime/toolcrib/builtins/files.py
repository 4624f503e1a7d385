"""Opening and replacing files safely. Paths here have been resolved."""

import contextlib
import fcntl
import os
import stat
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from toolcrib.builtins.worker import Deadline

MAX_BYTES = 32 * 2**20
"""The largest file that is held in memory whole."""


class BinaryFileError(ValueError):
    """A file with a NUL near its start."""


def _open_regular(path: Path) -> BinaryIO:
    """Opening a FIFO can block for ever, and opening a device can have effects."""
    mode = path.stat().st_mode
    if stat.S_ISDIR(mode):
        raise ValueError(f"{path} is a folder. Glob lists its files.")
    if not stat.S_ISREG(mode):
        raise ValueError(f"{path} is a device, pipe or socket, not a regular file.")
    return os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW), "rb")


@contextlib.contextmanager
def open_text(path: Path) -> Iterator[BinaryIO]:
    with _open_regular(path) as file:
        if b"\0" in (file.read(8192) or b""):
            raise BinaryFileError(f"{path} is binary or UTF-16, and this tool takes text.")
        file.seek(0)
        yield file


def read_whole(path: Path, limit: int = MAX_BYTES) -> bytes:
    with _open_regular(path) as file:
        return _whole(file, path, limit)


def read_text_bytes(path: Path) -> bytes:
    with open_text(path) as file:
        return _whole(file, path, MAX_BYTES)


def _whole(file: BinaryIO, path: Path, limit: int) -> bytes:
    if os.fstat(file.fileno()).st_size > limit:
        raise ValueError(f"{path} is larger than this tool's limit of {limit // 2**20} MiB.")
    return file.read()


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keeps other sessions and processes from changing the file through these tools.

    The lock is on the folder: one on the file would be lost when the file is replaced.
    """
    folder = os.open(path.parent, os.O_RDONLY | os.O_DIRECTORY)
    try:
        deadline = Deadline()
        while True:
            try:
                fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                deadline.check()
                time.sleep(0.005)
        yield
    finally:
        os.close(folder)


def replace(path: Path, data: bytes) -> None:
    """Readers, and a crash, see the old content or the new. The mode and owner stay."""
    old = path.stat() if path.exists() else None
    if old and not (old.st_mode & 0o222 and os.access(path, os.W_OK)):
        raise ValueError(f"{path} is read-only.")
    draft = path.with_name(f".toolcrib-{os.urandom(8).hex()}")
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if old else 0o666)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            if old:
                with contextlib.suppress(PermissionError):  # Only root can give a file away.
                    os.fchown(descriptor, -1, old.st_gid)
                    os.fchown(descriptor, old.st_uid, -1)
                os.fchmod(descriptor, stat.S_IMODE(old.st_mode))
            os.fsync(descriptor)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
