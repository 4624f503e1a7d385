"""One writer for each session in a folder, with one descriptor however many are open.

A session is one locked byte of the folder's lock file. POSIX record locks end with their process
and are not inherited. They don't exclude threads, and closing any descriptor of the file drops
them all, so the whole process shares the table below.
"""

import fcntl
import hashlib
import os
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
            fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, byte)
            held.add(byte)
        except (BlockingIOError, PermissionError):
            raise busy(session_id) from None
        finally:
            _close_if_unused(key)

    def release() -> None:
        if os.getpid() == process:
            with _guard:
                fcntl.lockf(descriptor, fcntl.LOCK_UN, 1, byte)
                held.remove(byte)
                _close_if_unused(key)

    return release


def _close_if_unused(key: tuple[int, int]) -> None:
    descriptor, held = _folders[key]
    if not held:
        del _folders[key]
        os.close(descriptor)


def _forget_parents_locks() -> None:
    global _guard
    _guard = threading.Lock()
    _folders.clear()


os.register_at_fork(after_in_child=_forget_parents_locks)
