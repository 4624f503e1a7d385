"""Brings the log up to date with the world before a request, resetting only when it must."""

import math

import msgspec

from toolcrib_actors.catalog import overview
from toolcrib_actors.catalog.view import View
from toolcrib_actors.conversation.session import Session, Settings
from toolcrib_actors.log import events as e
from toolcrib_actors.log.state import State
from toolcrib_actors.ports import ModelFacts
from toolcrib_actors.tools.entry import Entry
from toolcrib_actors.tools.modes import choose_mode
from toolcrib_actors.tools.results import READ_RESULT
from toolcrib_actors.tools.runtime_tools import CALL, SEARCH
from toolcrib_actors.tools.schema import definition

_OVERVIEW_PATIENCE = 5.0
_NOTE_BYTES = 1500


async def prepare(session: Session, forced_reset: str = "", *, drop_media: bool = False) -> View:
    settings = session.settings
    facts = await session.model.facts(settings.model)
    if settings.window:
        facts = ModelFacts(settings.window, facts.max_output, facts.no_references)
    view = await session.look(_OVERVIEW_PATIENCE)
    if _must_see_all(session, facts, view):
        view = await session.look(patience=math.inf)
    basis = (settings, facts, view.snapshot.version, view.visibility)
    if basis == session.prepared_for and session.state.described and not forced_reset:
        return view
    setup = msgspec.structs.replace(_setup(session, facts, view), drops_media=drop_media)
    await session.journal.record(*_news(session.state, settings, facts, view, setup, forced_reset))
    session.prepared_for = basis
    return view


def _must_see_all(session: Session, facts: ModelFacts, view: View) -> bool:
    """Only a search can make up for a server that the first request missed."""
    rules, starting = session.settings.rules, view.snapshot.starting
    may_not_search = rules.off or rules.auto_percent or rules.distrusts_host or facts.no_references
    return any(may_not_search or server.spec.always_load for server in starting)


def _setup(session: Session, facts: ModelFacts, view: View) -> e.Reset:
    """The reset that would describe the world as it is now."""
    state, settings = session.state, session.settings
    size = view.totals.deferrable_bytes + sum(tool.size for tool in view.built_ins)
    mode, why = choose_mode(settings.rules, facts, size, searching=state.searches)
    core = (built_in.entry for built_in in session.core_tools.values())
    tools: list[Entry] = [*filter(view.visibility.shows, core), *view.totals.always]
    match mode:
        case "references":
            tools += [READ_RESULT, SEARCH]
        case "portable":
            tools += [READ_RESULT, SEARCH, CALL]
        case "upfront":
            tools += view.deferrable
            tools += [READ_RESULT] if tools else []
    live = (tool for tool in map(view.listed, state.loaded) if tool and view.shows(tool))
    redefined = tuple(new for new in map(definition, live) if new != state.loaded[new.name])
    system = (
        state.setup.system if state.setup and settings.keep_recorded_system else settings.system
    )
    provider = session.model.provider
    return e.Reset("", mode, why, provider, system, tuple(map(definition, tools)), redefined)


def _news(
    state: State, settings: Settings, facts: ModelFacts, view: View, setup: e.Reset, forced: str
) -> list[e.Event]:
    events: list[e.Event] = []
    parameters = {"max_tokens": min(settings.max_tokens, facts.max_output), **settings.parameters}
    old = state.config
    if (old.model, old.window, old.parameters) != (settings.model, facts.window, parameters):
        events.append(e.Configured(settings.model, facts.window, parameters))

    now = view.totals.states
    changed = [server for name, server in now.items() if state.servers.get(name) != server]
    left = [name for name in state.servers if name not in now]
    if changed or left:
        events.append(e.ServersChanged((*changed, *(e.ServerState(n, "removed") for n in left))))

    if reason := forced or _why_reset(state.setup, setup):
        events.append(msgspec.structs.replace(setup, reason=reason))

    searching = setup.mode != "upfront"
    if reason or not state.described:
        text = view.totals.outline.text(settings.overview_bytes, searching=searching)
        return [*events, e.CatalogDescribed(text)]
    noteworthy = [it for it in changed if _is_noteworthy(state.servers.get(it.name), it)]
    sketches = [view.totals.servers[server.name].sketch for server in noteworthy]
    note = overview.changes(sketches, left, _NOTE_BYTES, searching=searching)
    return [*events, e.CatalogDescribed(note)] if note else events


def _why_reset(old: e.Reset | None, new: e.Reset) -> str:
    if old is None:
        return "start"
    reasons = {
        "the mode changed": old.mode != new.mode,
        "the provider changed": old.provider != new.provider,
        "the system prompt changed": old.system != new.system,
        "the upfront tools changed": old.tools != new.tools,
        "a loaded tool changed": bool(new.redefined) and new.mode != "upfront",
    }
    return next((reason for reason, holds in reasons.items() if holds), "")


def _is_noteworthy(old: e.ServerState | None, new: e.ServerState) -> bool:
    """A server that reconnects with the same tools is none of the model's business."""
    if old is None or (old.digest, old.tools) != (new.digest, new.tools):
        return True
    return new.status == "failed" and old.status != "failed"
