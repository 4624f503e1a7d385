"""Events as lines of JSON, and back."""

import msgspec

from toolcrib_actors.errors import DamagedLogError
from toolcrib_actors.log.events import FORMAT, Event, SessionStarted

_decoder: msgspec.json.Decoder[Event] = msgspec.json.Decoder(Event)


def encode(event: Event) -> bytes:
    return msgspec.json.encode(event)


def decode(line: bytes, seq: int, source: str) -> Event:
    """Reads the event that must be number `seq` of the log that `source` names."""
    try:
        event = _decoder.decode(line)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise _damaged(source, seq, str(error)) from None
    if event.seq != seq:
        raise _damaged(source, seq, f"it holds event {event.seq}")
    if isinstance(event, SessionStarted) != (seq == 1):
        raise _damaged(source, seq, "a log has one session_started event, on its first line")
    if isinstance(event, SessionStarted) and event.format > FORMAT:
        raise DamagedLogError(
            f"{source} has format {event.format} and this toolcrib reads up to {FORMAT}. "
            "Upgrade toolcrib."
        )
    return event


def _damaged(source: str, seq: int, why: str) -> DamagedLogError:
    return DamagedLogError(
        f"{source} is damaged at line {seq}: {why}. "
        "Restore it from a backup, or keep only the lines before that one."
    )
