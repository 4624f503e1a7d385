"""A log, arranged for playing back."""

import math
from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field

from toolcrib.replay.steps import Step, steps
from toolcrib_actors.errors import ConfigError
from toolcrib_actors.log import events as e


@dataclass(slots=True)
class Run:
    prompt: tuple[e.Json, ...] | None
    """Empty to carry on, and None for a compaction that the caller asked for."""
    cues: list[e.ModelReplied | e.Compacted] = field(default_factory=list)

    @property
    def turn_limit(self) -> int | None:
        """Stops a run that was cut short where it stopped, before it can compact."""
        if self.cues and isinstance(self.cues[-1], e.ModelReplied):
            return sum(isinstance(cue, e.ModelReplied) for cue in self.cues)
        return None


class Recording:
    def __init__(self, events: Iterable[e.Event]) -> None:
        self.events: list[e.Event] = []
        self.runs: list[Run] = []
        self.calls: defaultdict[str, list[e.Event]] = defaultdict(list)
        """Each call's events, by its id."""
        self.playing: e.ModelReplied | None = None
        self.summaries: deque[str] = deque()
        self._overviews: list[e.CatalogDescribed] = []
        self._cues: deque[e.ModelReplied | e.Compacted] = deque()
        first = None
        for step in steps(events):
            self._add(step)
            first = first or (step.before if isinstance(step.event, e.ModelReplied) else None)
        if not (first and first.setup):
            raise ConfigError("The model never replied in this log, so there is nothing to replay.")
        self.config, self.setup = first.config, first.setup

    def cue(self, run: Run) -> None:
        self._cues = deque(run.cues)

    def take(self) -> e.ModelReplied | e.Compacted | None:
        """The API's next answer in this run. A compaction stands for "prompt is too long"."""
        while self._cues:
            cue = self._cues.popleft()
            if isinstance(cue, e.ModelReplied):
                self.playing = cue
                return cue
            if cue.trigger == "overflow":
                return cue
        return None

    def overview(self) -> str:
        """The one that the next turn was given."""
        end = next((it.seq for it in self._cues if isinstance(it, e.ModelReplied)), math.inf)
        return next((it.text for it in reversed(self._overviews) if it.seq < end), "")

    def ran(self, call_id: str) -> bool:
        return any(isinstance(event, e.CallStarted) for event in self.calls[call_id])

    def result(self, call_id: str) -> list[e.Event]:
        return [it for it in self.calls[call_id] if isinstance(it, e.ResultStored | e.CallFinished)]

    def was_cancelled(self, call_id: str) -> bool:
        ends = (it for it in self.calls[call_id] if isinstance(it, e.CallFinished))
        return any(end.outcome == "cancelled" for end in ends)

    def _add(self, step: Step) -> None:
        self.events.append(event := step.event)
        if call_id := getattr(event, "call_id", None):
            self.calls[call_id].append(event)
        if isinstance(event, e.Compacted):
            self.summaries.append(event.summary)
        match event:
            case e.CatalogDescribed() if not step.before.described:
                self._overviews.append(event)
            case e.Prompted():
                self.runs.append(Run(event.content))
            case e.Compacted(trigger="manual"):
                self.runs.append(Run(None, [event]))
            case e.ModelReplied() | e.Compacted():
                if not self.runs or self.runs[-1].prompt is None:
                    self.runs.append(Run(()))
                self.runs[-1].cues.append(event)
