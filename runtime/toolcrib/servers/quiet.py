"""Keeps `mcp` and `httpx2` from logging URLs, messages and tracebacks of our connections.

These can hold secrets, and each failure is reported anyway, redacted. The host's own use of the two
libraries logs as before.
"""

import contextlib
import contextvars
import functools
import logging
from collections.abc import Iterator

_ours = contextvars.ContextVar("toolcrib_connection", default=False)


@functools.cache
def _install() -> None:
    # A filter isn't inherited, so each module's logger needs it.
    known = list(logging.root.manager.loggerDict)
    for name in ["client", "httpx2", *(name for name in known if name.startswith("mcp."))]:
        logging.getLogger(name).addFilter(lambda _: not _ours.get())


@contextlib.contextmanager
def quiet_libraries() -> Iterator[None]:
    _install()
    token = _ours.set(True)
    try:
        yield
    finally:
        _ours.reset(token)
