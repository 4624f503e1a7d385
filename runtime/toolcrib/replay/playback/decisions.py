"""What the actors decided in a log, apart from what was said to them, so that two logs compare."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from toolcrib.replay.steps import steps
from toolcrib.replay.timeline import text_of
from toolcrib_actors.log import events as e
from toolcrib_actors.log.state import State

_NOTE_CHARS = 300


@dataclass(frozen=True, slots=True)
class Divergence:
    seq: int
    """The event of the recorded log."""
    subject: str
    recorded: str
    replayed: str

    def __str__(self) -> str:
        return (
            f"Event {self.seq}, {self.subject}.\n"
            f"  recorded: {self.recorded}\n  replayed: {self.replayed}"
        )


class _Decision(NamedTuple):
    seq: int
    run: int
    subject: str
    choice: str
    note: str = ""
    """Explains the choice, and is not compared."""

    def __str__(self) -> str:
        return f"{self.choice} ({self.note[:_NOTE_CHARS]})" if self.note else self.choice


def first_divergence(recorded: Iterable[e.Event], replayed: Iterable[e.Event]) -> Divergence | None:
    decisions = list(_decisions(replayed, every_end=True))
    by_subject = {(it.run, it.subject): it for it in decisions}
    last_of_run = {it.run: it for it in decisions}
    for then in _decisions(recorded, every_end=False):
        # What the replay never came to is explained by how its run ended.
        now = by_subject.get((then.run, then.subject)) or last_of_run[then.run]
        if (now.subject, now.choice) != (then.subject, then.choice):
            return Divergence(then.seq, then.subject, str(then), str(now))
    return None


def _decisions(events: Iterable[e.Event], *, every_end: bool) -> Iterator[_Decision]:
    """An interruption or an outage is no decision, so a recorded one needn't happen again."""
    run = turn = 0
    since_turn: list[str] = []
    for before, event, _ in steps(events):
        match event:
            case e.Prompted():
                run += 1
            case e.ToolsLoaded(call_id=None):
                since_turn.append(f"preloading {_names(tool.name for tool in event.tools)}")
            case e.Compacted():
                since_turn.append("a compaction")
            case e.ToolsUnloaded():
                since_turn.append(f"unloading {_names(event.names)}")
            case e.ModelReplied() if before.setup:
                turn += 1
                choice = ", after ".join([f"sent in {before.setup.mode} mode", *since_turn[::-1]])
                yield _Decision(event.seq, run, f"the request of turn {turn}", choice)
                since_turn.clear()
            case e.CallFinished() if event.outcome != "cancelled":
                yield _call(before, event, run)
            case e.RunFinished() if every_end or event.subtype == "success":
                choice = f"the run ended: {event.terminal_reason}"
                yield _Decision(event.seq, run, "the end of the run", choice, event.result)


def _call(state: State, event: e.CallFinished, run: int) -> _Decision:
    subject = f"the call to {event.name} ({event.call_id})"
    if event.call_id in state.round.started:
        return _Decision(event.seq, run, subject, "ran")
    if loads := state.round.loads.get(event.call_id):
        return _Decision(event.seq, run, subject, f"loaded {_names(it.name for it in loads)}")
    return _Decision(event.seq, run, subject, "no tool ran or loaded", text_of(event.content))


def _names(names: Iterable[str]) -> str:
    return ", ".join(sorted(names))
