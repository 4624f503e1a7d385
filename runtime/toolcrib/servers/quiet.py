"""Keeps `mcp` and `httpx2` from logging or tracing the URLs and messages of our connections.

These can hold secrets, and each failure is reported anyway, redacted. The host's own use of the two
libraries logs as before.
"""

import contextlib
import contextvars
import functools
import logging
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

from opentelemetry import context, trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from toolcrib_actors.log.events import Json

# Within our connections: what tells a server of the real trace.
_ours = contextvars.ContextVar[Json | None]("toolcrib_connection", default=None)
# Under this, `mcp`'s own span isn't sampled and none of the caller's baggage goes to the server.
_UNSAMPLED = trace.set_span_in_context(
    trace.NonRecordingSpan(trace.SpanContext(1, 1, is_remote=False)), context.Context()
)


@functools.cache
def _install() -> None:
    # A filter isn't inherited, so each module's logger needs it.
    known = list(logging.root.manager.loggerDict)
    for name in ["client", "httpx2", *(name for name in known if name.startswith("mcp."))]:
        logging.getLogger(name).addFilter(lambda _: _ours.get() is None)


@contextlib.contextmanager
def quiet_libraries() -> Iterator[None]:
    _install()
    real: Json = {"traceparent": None}
    TraceContextTextMapPropagator().inject(real)
    ours, unsampled = _ours.set(real), context.attach(_UNSAMPLED)
    try:
        yield
    finally:
        context.detach(unsampled)
        _ours.reset(ours)


async def with_real_trace(message: Any, call_next: Callable[[Any], Awaitable[Json]]) -> Json:
    return await call_next(message.with_meta(real) if (real := _ours.get()) else message)
