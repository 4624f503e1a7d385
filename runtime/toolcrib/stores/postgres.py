"""Event logs in PostgreSQL, so that any replica can carry on any session.

A store shows that it is alive by holding one advisory lock, its token, on a connection of its own.
A session's row names the token of the store that writes it, and can be claimed once that lock is
free. Each claim has a number that every append must match, which fences the previous writer.
"""

import os
import secrets
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, Self

from toolcrib.stores import common
from toolcrib.stores import postgres_sql as sql
from toolcrib_actors.errors import ConfigError, StoreError
from toolcrib_actors.log.codec import decode, encode
from toolcrib_actors.log.events import Event, SessionStarted
from toolcrib_actors.ports import LogWriter, SessionInfo

_PAGE = 200
_CONNECTION_DEFAULTS = {
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 25_000,
    "application_name": "toolcrib",
}


class PostgresStore:
    """Connects on first use, with up to `max_connections` pooled connections and one more.

    Once it has connected, an operation is retried for `retry_seconds` while the database is away.
    Until then a failure, such as a wrong password, is raised at once. Connect directly or through
    a pooler in session mode: advisory locks don't survive transaction mode.
    """

    def __init__(
        self, conninfo: str, *, max_connections: int = 8, retry_seconds: float = 30
    ) -> None:
        try:
            import psycopg
            from psycopg_pool import ConnectionPool
        except ImportError:
            raise ConfigError("PostgresStore needs psycopg. Install toolcrib[postgres].") from None
        if max_connections < 1:
            raise ConfigError("max_connections must be at least 1.")
        try:
            given = psycopg.conninfo.conninfo_to_dict(conninfo)
        except psycopg.Error:
            given = None  # The parser's message quotes the string, password and all.
        # An unescaped "@" or "/" in a URL puts part of the password in the host or port.
        if given is None or "@" in f"{given.get('host')}{given.get('dbname')}":
            raise ConfigError(
                "The PostgreSQL connection string can't be read. Write it as "
                "postgresql://user:password@host/database, with the password percent-encoded."
            )
        passwords = given.get("password"), given.get("sslpassword"), os.environ.get("PGPASSWORD")
        # A password may be too short to redact alone, which the whole string never is.
        whole = conninfo if given.get("password") else None
        self.secrets = tuple(str(secret) for secret in (whole, *passwords) if secret)
        """What a runtime keeps out of logs, results and the shell's environment."""
        self._settings: dict[str, Any] = {**_CONNECTION_DEFAULTS, **given}
        self._settings.update(autocommit=True, client_encoding="utf8")
        self._pool = ConnectionPool(
            kwargs=self._settings, min_size=0, max_size=max_connections, open=False
        )
        self._retry_seconds = retry_seconds
        self._token = secrets.randbits(63)
        self._presence: psycopg.Connection[Any] | None = None
        self._present = False
        self._closed = False
        self._connecting = threading.Lock()
        self._guard = threading.Lock()
        self._writing: set[str] = set()
        self._abandoned: dict[int, str] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Gives up every session that this store is writing."""
        with self._connecting:
            self._closed, self._present = True, False
            self._pool.close()
            if self._presence is not None:
                import psycopg

                # The server would free the lock too, but only some time after we return.
                with suppress(psycopg.Error):
                    self._presence.execute("SELECT pg_advisory_unlock_all()")
                self._presence.close()

    def open(self, session_id: str, *, create: bool) -> LogWriter:
        common.check_id(session_id)
        with self._guard:
            if session_id in self._writing:
                raise common.busy(session_id)
            self._writing.add(session_id)
        claim = secrets.randbits(63)
        try:
            rows = self._run(sql.CREATE if create else sql.CLAIM, id=session_id, claim=claim)
        except BaseException:
            self._abandon(session_id, claim)
            raise
        if not rows:
            self._writing.discard(session_id)
            if create:
                raise common.exists(session_id)
            self._require(session_id)
            raise common.busy(session_id)
        last_seq, present = rows[0]
        if not present:
            self._reappear()
        return _Writer(self, session_id, claim, last_seq)

    def read(self, session_id: str, after: int = 0) -> Iterator[Event]:
        common.check_id(session_id)
        after = max(after, 0)
        while True:
            rows = self._run(sql.READ, id=session_id, after=after, page=_PAGE)
            if not rows:
                self._require(session_id)
            for (line,) in rows:
                after += 1
                yield decode(line.encode(), after, f"Session {session_id}")
            if len(rows) < _PAGE:
                return

    def sessions(self, owner: str | None = None) -> list[SessionInfo]:
        rows = self._run(sql.LIST, owner=_stored(owner))
        return [SessionInfo(id, _text(who), at, _text(first) or "") for id, who, at, first in rows]

    def delete(self, session_id: str) -> None:
        writer = self.open(session_id, create=False)
        assert isinstance(writer, _Writer)
        try:
            self._run(sql.DELETE, id=session_id, claim=writer.claim)
        finally:
            writer.close()

    def _require(self, session_id: str) -> None:
        if not self._run(sql.STATE, id=session_id):
            raise common.not_found(session_id)

    def _abandon(self, session_id: str, claim: int) -> None:
        """Leaves a claim to be released as soon as the database answers."""
        with self._guard:
            self._abandoned[claim] = session_id
            self._writing.discard(session_id)

    def _reappear(self) -> None:
        """Takes the token again, after a statement has found it free."""
        self._present = False
        self._run("SELECT 1")

    def _run(self, statement: str, **values: object) -> list[Any]:
        """Runs one statement, which must be safe to repeat."""
        import psycopg

        deadline = time.monotonic() + self._retry_seconds
        while True:
            try:
                return self._attempt(statement, {**values, "token": self._token})
            except psycopg.Error as error:
                self._present = False
                reason = str(error).strip()
                for secret in self.secrets:
                    reason = reason.replace(secret, "[redacted]")
                has_connected = self._presence is not None
                may_pass = has_connected and isinstance(error, psycopg.OperationalError)
            if not may_pass or time.monotonic() >= deadline:
                raise StoreError(f"The PostgreSQL store failed: {reason}")
            time.sleep(0.1)

    def _attempt(self, statement: str, values: dict[str, object]) -> list[Any]:
        if not self._present:
            self._connect()
        with self._pool.connection(timeout=max(self._retry_seconds, 5)) as connection:
            for claim, session_id in self._abandoned.copy().items():
                connection.execute(sql.RELEASE, {"id": session_id, "claim": claim})
                self._abandoned.pop(claim, None)
            cursor = connection.execute(statement, values)
            return cursor.fetchall() if cursor.description else []

    def _connect(self) -> None:
        import psycopg

        with self._connecting:
            if self._closed:
                raise StoreError("This PostgresStore is closed. Make a new one.")
            if self._presence is not None:
                with suppress(psycopg.Error):
                    self._presence.execute("SELECT 1")
                    self._present = True
                    return
                self._presence.close()
            connection = psycopg.connect(**self._settings)
            try:
                connection.execute(sql.NOTICE_LOST_CLIENT)
                sql.migrate(connection)
                connection.execute("SELECT pg_advisory_lock(%s)", [self._token])
            except BaseException:
                connection.close()
                raise
            self._presence, self._present = connection, True
            self._pool.open()


class _Writer:
    is_quick = False

    def __init__(self, store: PostgresStore, session_id: str, claim: int, seq: int) -> None:
        self.claim = claim
        self._store = store
        self._id = session_id
        self._seq = seq
        self._closed = False
        self._in_doubt = False
        self._guard = threading.Lock()

    def append(self, events: Sequence[Event]) -> None:
        with self._guard:
            if self._closed:
                raise common.closed(self._id)
            if self._in_doubt:
                raise StoreError(f"An earlier write to session {self._id} failed. Resume it.")
            common.check_order(self._id, events, self._seq)
            if events:
                self._write(events)

    def close(self) -> None:
        with self._guard:
            if not self._closed:
                self._closed = True
                self._store._abandon(self._id, self.claim)
                with suppress(StoreError):
                    self._store._run("SELECT 1")

    def _write(self, events: Sequence[Event]) -> None:
        lines = [encode(event).decode() for event in events]
        last = events[-1].seq
        self._in_doubt = True
        rows = self._store._run(
            sql.APPEND,
            id=self._id,
            claim=self.claim,
            after=self._seq,
            last=last,
            lines=lines,
            owner=_stored(events[0].owner) if isinstance(events[0], SessionStarted) else None,
            prompt=_stored(common.first_prompt(events)),
        )
        # No row changes when an attempt whose answer was lost has already written these events.
        if not rows and self._store._run(sql.STATE, id=self._id) != [(self.claim, last)]:
            raise common.taken_over(self._id)
        self._seq, self._in_doubt = last, False
        if rows != [(True,)]:
            with suppress(StoreError):  # The events are safe, and the next append tries again.
                self._store._reappear()


def _stored(text: str | None) -> bytes | None:
    """As bytes, since a text column refuses NUL."""
    return None if text is None else text.encode()


def _text(stored: bytes | None) -> str | None:
    return None if stored is None else stored.decode()
