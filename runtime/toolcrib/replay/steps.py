"""Walks a log through the fold that a live run uses."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from toolcrib_actors.errors import DamagedLogError
from toolcrib_actors.log.events import Event
from toolcrib_actors.log.state import State, apply


class Step(NamedTuple):
    before: State
    event: Event
    after: State


class MisfitError(DamagedLogError):
    """An event that decodes, but that no run could have written at its place."""

    def __init__(self, event: Event, cause: Exception) -> None:
        self.event = event
        self.why = f"it doesn't fit the events before it ({type(cause).__name__}: {cause})"
        super().__init__(
            f"The log is damaged at event {event.seq} ({kind(event)}): {self.why}. "
            "Restore it from a backup, or keep only the lines before that one."
        )


def kind(event: Event) -> str:
    """The event's `type` in the log."""
    return str(event.__struct_config__.tag)


@contextmanager
def blamed_on(event: Event) -> Iterator[None]:
    """For code that trusts its events, as a live run can, when it is given an edited one."""
    try:
        yield
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise MisfitError(event, error) from error


def steps(events: Iterable[Event]) -> Iterator[Step]:
    state = State()
    for event in events:
        with blamed_on(event):
            after = apply(state, event)
        yield Step(state, event, after)
        state = after
