"""The timeline as lines for a terminal."""

import textwrap
from collections.abc import Iterable, Iterator

from toolcrib.cli.terminal import one_line, plain
from toolcrib.replay.timeline import Row, rows
from toolcrib_actors.log.events import Event, Searched

_MARGIN = 16
_MOST_LINES = 12
_RUNNERS_UP = 3


def timeline(events: Iterable[Event], width: int, *, full: bool) -> Iterator[str]:
    """Only an event's first line starts in the margin, so no text can pass for an event."""
    room = max(width - _MARGIN, 40)
    for row in rows(events):
        first, *rest = _whole(row) if full else _brief(row, room)
        head = f"{row.step.event.seq:>5}{'!' if row.trouble else ' '} {row.label}"
        yield f"\n{'':{_MARGIN}}".join([f"{head:{_MARGIN - 1}} {first}", *rest])


def _whole(row: Row) -> list[str]:
    event = row.step.event
    ranking = _ranking(event) if isinstance(event, Searched) else []
    return plain("\n".join([row.text, *row.lines, *ranking, row.body]).rstrip()).split("\n")


def _brief(row: Row, room: int) -> list[str]:
    lines, most = list(row.lines), _MOST_LINES
    if isinstance(event := row.step.event, Searched):
        lines, most = _ranking(event), event.limit + _RUNNERS_UP
    if len(lines) > most + 1:
        lines[most:] = [f"and {len(lines) - most:,} more (see --full)"]
    text = one_line(row.text, 3 * room)
    opening = textwrap.wrap(text, room) if len(text) > room else [text]
    return [*opening, *(one_line(line, room) for line in lines)]


def _ranking(search: Searched) -> list[str]:
    return [f"{rank}. {hit.score:.3f} {hit.alias}" for rank, hit in enumerate(search.hits, 1)]
