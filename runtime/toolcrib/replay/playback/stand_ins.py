"""What takes the place of tools and their results while a log is played back."""

from collections.abc import Hashable, Sequence

import msgspec

from toolcrib.replay.playback.recording import Recording
from toolcrib_actors.log import events as e
from toolcrib_actors.log.journal import Journal
from toolcrib_actors.ports import Allow, Deny, Policy, Visibility
from toolcrib_actors.tools.entry import Entry


class Gate:
    """A policy that never allows a call, and notes those that the real one would have."""

    def __init__(self, real: Policy) -> None:
        self._real = real
        self.passed: set[str] = set()

    @property
    def visibility(self) -> Visibility:
        return self._real.visibility

    @property
    def mode(self) -> str:
        return self._real.mode

    @property
    def rules(self) -> Hashable:
        return self._real.rules

    def unmatched(self, tools: Sequence[Entry]) -> list[str]:
        return []

    def decide(self, tool: Entry, input: e.Json) -> None:
        return None

    async def ask(self, tool: Entry, input: e.Json, call_id: str) -> Deny:
        verdict = await self._real.ask(tool, input, call_id)
        if isinstance(verdict, Allow):
            self.passed.add(call_id)
            return Deny("The log has no result for this call.")
        return verdict


class Understudy(Journal):
    """Writes the log's results, summaries, overview and token counts in place of the replay's.

    Those are what the recorded turns answered, and their sizes decide each compaction.
    """

    def __init__(self, real: Journal, recording: Recording, gate: Gate) -> None:
        vars(self).update(vars(real))  # takes over its open log
        self._recording, self._gate = recording, gate

    async def record(self, *events: e.Event) -> None:
        loads = _loads(events)  # a call's loads and its result are recorded together
        await super().record(*(heard for it in events for heard in self._as_heard(it, loads)))

    def _as_heard(self, event: e.Event, loads: bool) -> list[e.Event]:
        recording = self._recording
        match event:
            case e.ModelReplied() if recording.playing:
                return [msgspec.structs.replace(event, usage=recording.playing.usage)]
            case e.CatalogDescribed() if not self.state.described:
                return [e.CatalogDescribed(recording.overview() or event.text)]
            case e.Compacted() if recording.summaries:
                return [msgspec.structs.replace(event, summary=recording.summaries.popleft())]
            case e.ToolsLoaded(call_id=str(call_id)) if recording.was_cancelled(call_id):
                return []
            case e.CallFinished(call_id=call_id):
                ran = call_id in self._gate.passed
                started: list[e.Event] = [e.CallStarted(call_id, event.name)] if ran else []
                # Where the two differ, the replay's own result says why.
                same = (ran, loads) == (recording.ran(call_id), _loads(recording.calls[call_id]))
                keep = same or recording.was_cancelled(call_id)
                result = recording.result(call_id) if keep else []
                return started + (result or [event])
            case _:
                return [event]


def _loads(events: Sequence[e.Event]) -> bool:
    return any(isinstance(event, e.ToolsLoaded) for event in events)
