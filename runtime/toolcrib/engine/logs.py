"""Opens a session's log: a new one, a resumed one or a fork."""

import contextlib
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime

import trio

from toolcrib.options import ClaudeAgentOptions
from toolcrib.stores.common import not_found
from toolcrib_actors.conversation.feed import Feed
from toolcrib_actors.errors import ConfigError
from toolcrib_actors.log.events import FORMAT, Event, SessionStarted
from toolcrib_actors.log.state import State, fold
from toolcrib_actors.ports import LogWriter, Store

# The sessions that close with their stream. Each `query()` has its own runtime, and under asyncio
# its own thread, so the whole process shares this.
_streams: dict[str, Feed] = {}


@contextlib.contextmanager
def held_for(feed: Feed, session_id: str) -> Iterator[None]:
    _streams[session_id] = feed
    try:
        yield
    finally:
        if _streams.get(session_id) is feed:
            _streams.pop(session_id, None)


async def until_released(session_id: str | None) -> None:
    """A `break` can't wait for its session to close, so whoever needs the log next does."""
    while (feed := _streams.get(session_id or "")) and feed.stopped:
        await trio.sleep(0.005)


def check_owner(store: Store, session_id: str, owner: str | None) -> None:
    """Someone else's session looks just like one that doesn't exist."""
    first = next(store.read(session_id), None)
    if owner != (first.owner if isinstance(first, SessionStarted) else None):
        raise not_found(session_id)


def open_log(store: Store, options: ClaudeAgentOptions) -> tuple[LogWriter, State]:
    source = options.resume
    if options.fork_session and source is None:
        raise ConfigError("fork_session needs resume, to name the session to fork.")
    if source is not None:
        check_owner(store, source, options.owner)
    if source is not None and not options.fork_session:
        if options.session_id not in (None, source):
            raise ConfigError("With resume, a new session_id needs fork_session=True.")
        with _closed_on_error(store.open(source, create=False)) as writer:
            state = fold(store.read(source))
            if not state.seq:  # its process died before the first event was written
                events = [_started(source, options.owner)]
                writer.append(events)
                state = fold(events)
            if state.owner != options.owner:  # it was replaced before we held it
                raise not_found(source)
            return writer, state
    session_id = options.session_id or str(uuid.uuid4())
    events = [_started(session_id, options.owner, source)]
    events += store.read(source, after=1) if source else []
    with _closed_on_error(store.open(session_id, create=True)) as writer:
        writer.append(events)
        return writer, fold(events)


def _started(session_id: str, owner: str | None, source: str | None = None) -> Event:
    return SessionStarted(FORMAT, session_id, owner, source, seq=1, at=datetime.now(UTC))


@contextlib.contextmanager
def _closed_on_error(writer: LogWriter) -> Iterator[LogWriter]:
    try:
        yield writer
    except BaseException:
        writer.close()
        raise
