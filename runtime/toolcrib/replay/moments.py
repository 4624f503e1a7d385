"""What a session held, or sent, at one moment of its log."""

from collections.abc import Iterable

import msgspec

from toolcrib.replay.steps import blamed_on, steps
from toolcrib_actors.errors import ConfigError, DamagedLogError
from toolcrib_actors.log.events import Event, Json, ModelReplied
from toolcrib_actors.log.request import build_request, digest
from toolcrib_actors.log.sizes import context_tokens
from toolcrib_actors.log.state import State
from toolcrib_actors.log.turns import AssistantTurn, Turn


def state_at(events: Iterable[Event], seq: int) -> Json:
    """The state just after that event."""
    last = 0
    for _, event, state in steps(events):
        if (last := event.seq) == seq:
            with blamed_on(event):
                return _described(state)
    raise ConfigError(f"There is no event {seq}: this log has {last}, counted from 1.")


def request_of(events: Iterable[Event], turn: int) -> bytes:
    """The body that the model answered with that turn, proved by its digest."""
    turns = 0
    for state, event, _ in steps(events):
        if isinstance(event, ModelReplied) and (turns := turns + 1) == turn:
            with blamed_on(event):
                body = build_request(state).body
            if digest(body) != event.request_digest:
                raise DamagedLogError(
                    f"The log no longer gives the request that turn {turn} answered. "
                    "--check shows where it has changed."
                )
            return body
    raise ConfigError(f"There is no turn {turn}: this log has {turns}, counted from 1.")


def _described(state: State) -> Json:
    setup = state.setup
    return {
        "seq": state.seq,
        "session_id": state.session_id,
        "model": state.config.model,
        "window": state.config.window,
        "estimated_tokens": context_tokens(state),
        "mode": setup and setup.mode,
        "mode_reason": setup and setup.mode_reason,
        "servers": list(state.servers.values()),
        "upfront": [tool.name for tool in setup.tools] if setup else [],
        "loaded": list(state.loaded.values()),
        "unanswered_calls": state.round.unanswered,
        "messages": list(map(_message, state.history)),
    }


def _message(turn: Turn) -> Json:
    parts = msgspec.to_builtins(turn)
    del parts["encoded"]
    role = "assistant" if isinstance(turn, AssistantTurn) else "user"
    return {"role": role} | {name: part for name, part in parts.items() if part}
