"""Rebuilds what a log says was sent, and compares it with the digests recorded at the time."""

from collections.abc import Iterable
from dataclasses import dataclass

from toolcrib.replay.steps import MisfitError, Step, blamed_on, kind, steps
from toolcrib_actors.log.events import Event, ModelReplied, RunFinished
from toolcrib_actors.log.request import build_request, digest, history_digest


@dataclass(frozen=True, slots=True)
class Difference:
    seq: int
    kind: str
    why: str

    def __str__(self) -> str:
        return f"Event {self.seq} ({self.kind}): {self.why}."


def check(events: Iterable[Event]) -> Difference | None:
    """The first event that the log before it doesn't account for."""
    matched = 0
    try:
        for step in steps(events):
            if not (digests := _digests(step)):
                continue
            what, recorded, rebuilt = digests
            if recorded != rebuilt:
                why = (
                    f"the {what} was recorded as {recorded} and rebuilds as {rebuilt}. "
                    f"Look for an edit in events {max(matched, 1)} to {step.event.seq}"
                )
                return Difference(step.event.seq, kind(step.event), why)
            matched = step.event.seq
    except MisfitError as error:
        return Difference(error.event.seq, kind(error.event), error.why)
    return None


def _digests(step: Step) -> tuple[str, str, str] | None:
    with blamed_on(step.event):
        match step.event:
            case ModelReplied(request_digest=recorded):
                return "request", recorded, digest(build_request(step.before).body)
            case RunFinished(history_digest=recorded):
                return "history", recorded, history_digest(step.before)
            case _:
                return None
