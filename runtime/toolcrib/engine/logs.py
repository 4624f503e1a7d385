"""Opens a session's log: a new one, a resumed one or a fork. These functions block."""

import contextlib
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime

import msgspec

from toolcrib.options import ClaudeAgentOptions
from toolcrib.stores.common import not_found
from toolcrib_actors.errors import ConfigError
from toolcrib_actors.log.events import FORMAT, Event, SessionStarted
from toolcrib_actors.log.state import State, fold
from toolcrib_actors.ports import LogWriter, Store


def check_owner(store: Store, session_id: str, owner: str | None) -> None:
    """Someone else's session looks just like one that doesn't exist."""
    first = next(store.read(session_id), None)
    if not isinstance(first, SessionStarted) or first.owner != owner:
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
            return writer, fold(store.read(source))
    session_id = options.session_id or str(uuid.uuid4())
    started = SessionStarted(FORMAT, session_id, options.owner, forked_from=source)
    events: list[Event] = [msgspec.structs.replace(started, seq=1, at=datetime.now(UTC))]
    events += store.read(source, after=1) if source else []
    with _closed_on_error(store.open(session_id, create=True)) as writer:
        writer.append(events)
        return writer, fold(events)


@contextlib.contextmanager
def _closed_on_error(writer: LogWriter) -> Iterator[LogWriter]:
    try:
        yield writer
    except BaseException:
        writer.close()
        raise
