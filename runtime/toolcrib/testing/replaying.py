"""Replay as a test: what the model and the tools said is played back. The actors decide anew."""

import tempfile
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import msgspec

from toolcrib.api.runtime import Runtime
from toolcrib.api.session import Session
from toolcrib.engine.environment import SWITCH
from toolcrib.options import ClaudeAgentOptions
from toolcrib.replay.playback.decisions import Divergence, first_divergence
from toolcrib.replay.playback.options import as_recorded, recorded_options
from toolcrib.replay.playback.recording import Recording, Run
from toolcrib.replay.playback.stand_ins import Gate, Understudy
from toolcrib.stores.files import FileStore, read_log
from toolcrib.testing.api import FakeAPI
from toolcrib.testing.script import Json, Step, Turn, call, http_error, think
from toolcrib_actors.log.events import Compacted, Event, ModelReplied
from toolcrib_actors.log.turns import THINKING, read_call

__all__ = ["Divergence", "replay"]

_UNLIMITED = 10**9
_FAKE_SIGNATURE_CHARS = 52


async def replay(
    log: str | Path | Iterable[Event], options: ClaudeAgentOptions | None = None
) -> Divergence | None:
    """Where the runtime first decides otherwise than the log says, if it does. No tool runs.

    Without `options`, the catalog, rankings and approvals are those that the log shows. With
    them, their servers are started and searched, and their rules apply.
    """
    recording = Recording(read_log(log) if isinstance(log, str | Path) else log)
    fake = FakeAPI(lambda _: _next_step(recording), _UNLIMITED, record=False)
    with fake as api, tempfile.TemporaryDirectory() as folder:
        store = FileStore(folder)
        chosen = as_recorded(options or recorded_options(recording), recording)
        env = {**chosen.env, **{name: it for name, it in api.env.items() if name != SWITCH}}
        async with Runtime(replace(chosen, env=env, store=store)) as runtime:
            await runtime.warm()
            async with runtime.session() as session:
                # No public option puts a gate before every tool, whatever the rules allow.
                inner = session._hosted.session
                inner.policy = gate = Gate(inner.policy)
                inner.journal = Understudy(inner.journal, recording, gate)
                for run in recording.runs:
                    limit = min(filter(None, [run.turn_limit, chosen.max_turns]), default=None)
                    inner.settings = replace(inner.settings, max_turns=limit)
                    await _play(session, recording, run)
        return first_divergence(recording.events, store.read(session.id))


async def _play(session: Session, recording: Recording, run: Run) -> None:
    recording.cue(run)
    if run.prompt is None:
        await session.compact()
    else:
        async for _ in session.query(list(run.prompt) or None):
            pass


def _next_step(recording: Recording) -> Step:
    match recording.take():
        case ModelReplied() as reply:
            return Turn(
                list(map(_scripted, reply.content)),
                stop_reason=reply.stop_reason,
                input_tokens=reply.usage.prompt_tokens,
            )
        case Compacted():
            return http_error(400, "prompt is too long")
        case None:
            return http_error(400, "The log has no more turns in this run.")


def _scripted(block: Json) -> Json:
    if block["type"] == "tool_use":
        made = read_call(block)  # unwrapped, so that it fits whichever mode is in use
        return call(made.name, made.input) | {"id": made.id}
    if block["type"] in THINKING:
        # The fake signs anew. The size is kept, since sizes decide where a compaction cuts.
        bare = len(msgspec.json.encode(think("") | {"signature": ""})) + _FAKE_SIGNATURE_CHARS
        return think("." * max(len(msgspec.json.encode(block)) - bare, 1))
    return block
