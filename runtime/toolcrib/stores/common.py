"""The rules and messages that every store shares."""

import re
from collections.abc import Iterable, Sequence

from toolcrib_actors.errors import SessionBusyError, SessionNotFoundError, StoreError
from toolcrib_actors.log.events import Event, Prompted

FIRST_PROMPT_CHARS = 200

_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}")


def is_id(session_id: str) -> bool:
    return _ID.fullmatch(session_id) is not None


def check_id(session_id: str) -> None:
    if not is_id(session_id):
        raise SessionNotFoundError(
            f"{session_id[:140]!r} is not a session id. Use up to 128 letters, digits, dots, "
            "hyphens and underscores, starting with a letter or digit."
        )


def check_order(session_id: str, events: Sequence[Event], last_seq: int) -> None:
    for seq, event in enumerate(events, last_seq + 1):
        if event.seq != seq:
            raise StoreError(f"Session {session_id} needs event {seq} next, not {event.seq}.")


def first_prompt(events: Iterable[Event]) -> str | None:
    for event in events:
        if isinstance(event, Prompted):
            texts = [block["text"] for block in event.content if isinstance(block.get("text"), str)]
            return " ".join(texts)[:FIRST_PROMPT_CHARS]
    return None


def not_found(session_id: str) -> SessionNotFoundError:
    return SessionNotFoundError(f"There is no session {session_id}. Check the id and the store.")


def exists(session_id: str) -> StoreError:
    return StoreError(f"Session {session_id} already exists. Resume it, or choose another id.")


def busy(session_id: str) -> SessionBusyError:
    return SessionBusyError(f"Session {session_id} is open elsewhere. Close it there, or fork it.")


def taken_over(session_id: str) -> SessionBusyError:
    return SessionBusyError(f"Another writer has taken session {session_id}. Resume it to go on.")


def closed(session_id: str) -> StoreError:
    return StoreError(f"This writer of session {session_id} is closed. Resume the session.")
