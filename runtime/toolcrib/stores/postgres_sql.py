"""The PostgreSQL store's tables and statements. Each statement is atomic and safe to repeat."""

from typing import TYPE_CHECKING, Any

from toolcrib_actors.errors import StoreError

if TYPE_CHECKING:
    from psycopg import Connection

# Events are text: jsonb reorders keys and refuses NUL.
_MIGRATIONS = (
    """
    CREATE TABLE toolcrib_sessions (
        id text PRIMARY KEY,
        owner bytea,
        first_prompt bytea,
        updated timestamptz NOT NULL DEFAULT now(),
        last_seq bigint NOT NULL DEFAULT 0,
        token bigint,
        claim bigint
    );
    CREATE INDEX ON toolcrib_sessions USING hash (owner);
    CREATE TABLE toolcrib_events (
        session text REFERENCES toolcrib_sessions ON DELETE CASCADE,
        seq bigint,
        event text NOT NULL,
        PRIMARY KEY (session, seq)
    )
    """,
)
_MIGRATION_LOCK = int.from_bytes(b"toolcrib")

NOTICE_LOST_CLIENT = """
    SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3;
    SET tcp_user_timeout = 25000; SET idle_session_timeout = 0; SET lock_timeout = '10s'
"""

_PRESENT = "NOT pg_try_advisory_xact_lock_shared(%(token)s)"

CREATE = f"""
    INSERT INTO toolcrib_sessions AS s (id, token, claim) VALUES (%(id)s, %(token)s, %(claim)s)
    ON CONFLICT (id) DO UPDATE SET claim = s.claim WHERE s.claim = %(claim)s
    RETURNING last_seq, {_PRESENT}
"""
CLAIM = f"""
    UPDATE toolcrib_sessions SET token = %(token)s, claim = %(claim)s
    WHERE id = %(id)s
        AND (token IS NULL OR token = %(token)s OR pg_try_advisory_xact_lock_shared(token))
    RETURNING last_seq, {_PRESENT}
"""
RELEASE = """
    UPDATE toolcrib_sessions SET token = NULL, claim = NULL WHERE id = %(id)s AND claim = %(claim)s
"""
APPEND = f"""
    WITH owned AS (
        UPDATE toolcrib_sessions
        SET last_seq = %(last)s, updated = now(), owner = coalesce(owner, %(owner)s),
            first_prompt = coalesce(first_prompt, %(prompt)s)
        WHERE id = %(id)s AND claim = %(claim)s AND last_seq = %(after)s
        RETURNING id
    ), written AS (
        INSERT INTO toolcrib_events
        SELECT id, %(after)s + n, line
        FROM owned, unnest(%(lines)b::text[]) WITH ORDINALITY AS lines (line, n)
    )
    SELECT {_PRESENT} FROM owned
"""
STATE = "SELECT claim, last_seq FROM toolcrib_sessions WHERE id = %(id)s"
READ = """
    SELECT event FROM toolcrib_events WHERE session = %(id)s AND seq > %(after)s
    ORDER BY seq LIMIT %(page)s
"""
LIST = """
    SELECT id, owner, updated, first_prompt FROM toolcrib_sessions
    WHERE %(owner)s::bytea IS NULL OR owner = %(owner)s ORDER BY updated DESC, id DESC
"""
DELETE = "DELETE FROM toolcrib_sessions WHERE id = %(id)s AND claim = %(claim)s"


def migrate(connection: "Connection[Any]") -> None:
    """Brings the tables up to date, one replica at a time."""
    with connection.transaction():
        connection.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
        connection.execute("SELECT pg_advisory_xact_lock(%s)", [_MIGRATION_LOCK])
        # Asking first lets a role that can't create tables use those that exist.
        if connection.execute("SELECT to_regclass('toolcrib_versions')").fetchone() == (None,):
            connection.execute("CREATE TABLE toolcrib_versions (version integer PRIMARY KEY)")
        [(current,)] = connection.execute("SELECT coalesce(max(version), 0) FROM toolcrib_versions")
        if current > len(_MIGRATIONS):
            raise StoreError(
                f"The database's tables have version {current} and this toolcrib knows up to "
                f"{len(_MIGRATIONS)}. Upgrade toolcrib."
            )
        for version, migration in enumerate(_MIGRATIONS[current:], current + 1):
            connection.execute(migration)
            connection.execute("INSERT INTO toolcrib_versions VALUES (%s)", [version])
