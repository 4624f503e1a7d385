"""One writer for each session in a folder, with one descriptor however many are open.

A session is one locked byte of the folder's lock file, and locks end with their process. They
don't exclude threads, so the whole process shares the table below.
"""

import fcntl
import hashlib
import os
import struct
import sys
import threading
from collections.abc import Callable
from pathlib import Path

from toolcrib.stores.common import busy

_guard = threading.Lock()
_folders: dict[tuple[int, int], tuple[int, set[int]]] = {}


def acquire(directory: Path, session_id: str) -> Callable[[], None]:
    """Locks a session, or raises `SessionBusyError`. Returns the function that unlocks it."""
    # Some file systems ignore case.
    byte = int.from_bytes(hashlib.sha256(session_id.lower().encode()).digest()[:7])
    status = directory.stat()
    key = (status.st_dev, status.st_ino)
    process = os.getpid()
    with _guard:
        if key not in _folders:
            _folders[key] = (os.open(directory / ".lock", os.O_RDWR | os.O_CREAT, 0o600), set())
        descriptor, held = _folders[key]
        if byte in held:
            raise busy(session_id)
        try:
            _set_lock(descriptor, byte, held=True)
            held.add(byte)
        except (BlockingIOError, PermissionError):
            raise busy(session_id) from None
        finally:
            _close_if_unused(key)

    def release() -> None:
        if os.getpid() == process:
            with _guard:
                _set_lock(descriptor, byte, held=False)
                held.remove(byte)
                _close_if_unused(key)

    return release


def _set_lock(descriptor: int, byte: int, *, held: bool) -> None:
    # A process loses its plain record locks when any part of it, such as a backup, closes the file.
    # Linux has a kind that belongs to the descriptor instead.
    if sys.platform == "linux":
        kind = fcntl.F_WRLCK if held else fcntl.F_UNLCK
        flock = struct.pack("hhqqi0q", kind, os.SEEK_SET, byte, 1, 0)
        fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, flock)
    else:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if held else fcntl.LOCK_UN, 1, byte)


def _close_if_unused(key: tuple[int, int]) -> None:
    descriptor, held = _folders[key]
    if not held:
        del _folders[key]
        os.close(descriptor)


def _forget_parents_locks() -> None:
    global _guard
    _guard = threading.Lock()
    for descriptor, _ in _folders.values():
        os.close(descriptor)  # or its locks would outlive the parent
    _folders.clear()


os.register_at_fork(after_in_child=_forget_parents_locks)
