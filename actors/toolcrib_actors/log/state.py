"""A session's state is a fold over its events. Live runs, resumes and replays share this one."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import assert_never

from toolcrib_actors.log import events as e
from toolcrib_actors.log.turns import (
    THINKING,
    AssistantTurn,
    Call,
    Result,
    Turn,
    UserTurn,
    calls_in,
    discovered,
    without_media,
)

_READABLE_RESULTS = 1000  # the latest; with no bound, folding a log would take quadratic time


@dataclass(frozen=True, slots=True)
class Round:
    """The calls of the last reply. Their results join the history together, in order."""

    calls: tuple[Call, ...] = ()
    asked: frozenset[str] = frozenset()
    started: frozenset[str] = frozenset()
    loads: Mapping[str, tuple[e.Definition, ...]] = field(default_factory=dict)
    results: Mapping[str, Result] = field(default_factory=dict)

    @property
    def unanswered(self) -> list[Call]:
        return [call for call in self.calls if call.id not in self.results]

    @property
    def awaiting_approval(self) -> list[Call]:
        return [call for call in self.unanswered if call.id in self.asked - self.started]


@dataclass(frozen=True, slots=True)
class State:
    seq: int = 0
    session_id: str = ""
    owner: str | None = None
    config: e.Configured = field(default=e.Configured("", 0, {}))
    setup: e.Reset | None = None
    history: tuple[Turn, ...] = ()
    round: Round = Round()
    loaded: Mapping[str, e.Definition] = field(default_factory=dict)
    """In order of discovery, which keeps a request's tools in a stable order."""
    servers: Mapping[str, e.ServerState] = field(default_factory=dict)
    described: bool = False
    """The model has had an overview since the last reset."""
    stored: Mapping[str, int] = field(default_factory=dict)
    """The `seq` of each oversized result, by call id. The text stays in the log."""
    reported_tokens: int = 0
    """The context's size at the last reply, or 0 when a reset has outdated that."""
    compacted_to: int | None = 0
    """The first size reported after the last compaction, or None until there is one."""

    @property
    def searches(self) -> bool:
        return self.setup is not None and self.setup.mode != "upfront"


def fold(events: Iterable[e.Event]) -> State:
    return reduce(apply, events, State())


def apply(state: State, event: e.Event) -> State:
    state = replace(state, seq=event.seq)
    now = state.round
    match event:
        case e.SessionStarted():
            return replace(state, session_id=event.session_id, owner=event.owner)
        case e.Configured():
            return replace(state, config=event)
        case e.Reset():
            history = (
                tuple(map(without_media, state.history)) if event.drops_media else state.history
            )
            return _afresh(replace(state, setup=event), history, event.redefined)
        case e.ServersChanged():
            servers = {**state.servers, **{server.name: server for server in event.servers}}
            present = {name: it for name, it in servers.items() if it.status != "removed"}
            return replace(state, servers=present)
        case e.CatalogDescribed():
            return _described(state, event.text)
        case e.Prompted():
            return replace(state, history=(*state.history, UserTurn(prompt=event.content)))
        case e.ModelReplied():
            return _replied(state, event)
        case e.ToolsLoaded():
            return _loaded(state, event)
        case e.ApprovalRequested():
            return replace(state, round=replace(now, asked=now.asked | {event.call_id}))
        case e.CallStarted():
            return replace(state, round=replace(now, started=now.started | {event.call_id}))
        case e.ResultStored():
            stored = {**state.stored, event.call_id: event.seq}
            if len(stored) > _READABLE_RESULTS:
                del stored[next(iter(stored))]
            return replace(state, stored=stored)
        case e.CallFinished():
            return _finished(state, event)
        case e.Compacted():
            return _compacted(state, event)
        case e.ToolsUnloaded():
            first = _as_user(state.history[0])
            note = f"Unloaded, so search again before calling: {', '.join(event.names)}"
            first = replace(first, summary=(*first.summary, note))
            return replace(state, history=(first, *state.history[1:]))
        case e.Searched() | e.RunFinished():
            return state
        case _:
            assert_never(event)


def _described(state: State, text: str) -> State:
    history = state.history
    if not state.described:
        history = (replace(_as_user(history[0]), overview=text), *history[1:])
    elif isinstance(last := history[-1], UserTurn):
        history = (*history[:-1], replace(last, notes=(*last.notes, text)))
    else:
        history = (*history, UserTurn(notes=(text,)))
    return replace(state, history=history, described=True)


def _replied(state: State, reply: e.ModelReplied) -> State:
    # The API can send what it refuses to take back: blank text, or nothing but thinking.
    content = tuple(b for b in reply.content if b["type"] != "text" or b["text"].strip())
    said_something = any(block["type"] not in THINKING for block in content)
    tokens = reply.usage.prompt_tokens + reply.usage.output_tokens
    return replace(
        state,
        history=(*state.history, AssistantTurn(content=content))
        if said_something
        else state.history,
        round=Round(calls_in(content)),
        reported_tokens=tokens,
        compacted_to=tokens if state.compacted_to is None else state.compacted_to,
    )


def _loaded(state: State, event: e.ToolsLoaded) -> State:
    tools = tuple(state.loaded.get(tool.name, tool) for tool in event.tools)
    state = replace(state, loaded={**state.loaded, **{tool.name: tool for tool in tools}})
    if event.call_id is None:
        prompt = replace(_as_user(state.history[-1]), preloaded=tools)
        return replace(state, history=(*state.history[:-1], prompt))
    loads = {**state.round.loads, event.call_id: tools}
    return replace(state, round=replace(state.round, loads=loads))


def _finished(state: State, event: e.CallFinished) -> State:
    loads = state.round.loads.get(event.call_id, ())
    result = Result(event.call_id, event.content, event.is_error, loads)
    now = replace(state.round, results={**state.round.results, event.call_id: result})
    if now.unanswered:
        return replace(state, round=now)
    answers = UserTurn(results=tuple(now.results[call.id] for call in now.calls))
    return replace(state, history=(*state.history, answers), round=Round())


def _compacted(state: State, event: e.Compacted) -> State:
    summary = (f"<earlier-conversation>\n{event.summary}\n</earlier-conversation>",)
    kept = state.history[event.cut :]
    if kept and isinstance(kept[0], UserTurn):
        history = (replace(kept[0], summary=summary), *kept[1:])
    else:
        history = (UserTurn(summary=summary), *kept)
    return _afresh(replace(state, compacted_to=None), history, ())


def _afresh(state: State, history: tuple[Turn, ...], redefined: tuple[e.Definition, ...]) -> State:
    new = {tool.name: tool for tool in redefined}

    def current(tools: tuple[e.Definition, ...]) -> tuple[e.Definition, ...]:
        return tuple(new.get(tool.name, tool) for tool in tools)

    turns: list[Turn] = []
    for turn in history:
        if isinstance(turn, AssistantTurn):
            content = tuple(block for block in turn.content if block["type"] not in THINKING)
            turns.append(AssistantTurn(content=content))
        elif turn.results or turn.summary or turn.prompt:
            results = tuple(replace(it, loads=current(it.loads)) for it in turn.results)
            preloaded = current(turn.preloaded)
            turns.append(replace(turn, results=results, preloaded=preloaded, overview="", notes=()))
    tools = [tool for turn in turns for tool in discovered(turn)]
    tools += [tool for loads in state.round.loads.values() for tool in loads]
    return replace(
        state,
        history=tuple(turns),
        loaded={tool.name: tool for tool in tools},
        described=False,
        reported_tokens=0,
    )


def _as_user(turn: Turn) -> UserTurn:
    if not isinstance(turn, UserTurn):
        raise ValueError("this event can't follow a message from the model")
    return turn
