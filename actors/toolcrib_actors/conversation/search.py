"""A search round: from the model's query to the tools that it loads."""

import time
from fnmatch import fnmatchcase
from functools import partial

from toolcrib_actors import tracing
from toolcrib_actors.catalog.view import View
from toolcrib_actors.channels import Address, ask
from toolcrib_actors.conversation.session import Session
from toolcrib_actors.errors import ClaudeSDKError
from toolcrib_actors.log import events as e
from toolcrib_actors.log.turns import Call
from toolcrib_actors.searcher import Search, ToSearcher
from toolcrib_actors.tools.entry import Entry
from toolcrib_actors.tools.output import Output
from toolcrib_actors.tools.runtime_tools import MAX_RESULTS, SEARCH
from toolcrib_actors.tools.schema import arguments, definition
from toolcrib_search.find import DEFAULT_BUDGET, Found, Hit

_PATIENCE = 10.0
_PROMPT_CHARS = 1000


async def find_in(
    searcher: Address[ToSearcher],
    view: View,
    query: str,
    limit: int,
    session: str | None = None,
    budget: int = DEFAULT_BUDGET,
) -> Found:
    found: Found | Exception = await ask(
        searcher, partial(Search, session, query, limit, budget, view.shows)
    )
    if isinstance(found, Exception):
        raise ClaudeSDKError(f"The search failed: {found!r}") from found
    return found


async def find(session: Session, query: str, limit: int) -> tuple[Found, View]:
    state = session.state
    budget = min(DEFAULT_BUDGET, state.config.window // 4)
    search = partial(
        find_in, session.searcher, query=query, limit=limit, session=state.session_id, budget=budget
    )
    view = await session.look(_PATIENCE)
    found = await search(view)
    if not found.load and view.snapshot.starting:
        # A slow or newly added server holds up only the searches that may need it.
        view = await session.look(patience=None)
        found = await search(view)
    return found, view


async def answer_search(session: Session, call: Call) -> tuple[list[e.Event], Output]:
    given = arguments(SEARCH, call.input)
    limit = int(min(max(given.get("max_results", session.settings.max_results), 1), MAX_RESULTS))
    started = time.perf_counter()
    with tracing.span("search", "tools", session.state.session_id) as span:
        found, view = await find(session, given["query"], limit)
        span.set_attributes({"toolcrib.ranking": found.ranking, "toolcrib.loaded": len(found.load)})
    events: list[e.Event] = [_searched(call.id, given["query"], limit, found, started)]
    tools = entries(found.load)
    if deferred := [definition(tool) for tool in tools if not tool.always_load]:
        events.append(e.ToolsLoaded(call.id, tuple(deferred)))
    text = _remarks(found, [tool.alias for tool in tools if tool.always_load], view)
    return events, Output.text(text) if text else Output(())


async def preload(session: Session, prompt: tuple[e.Json, ...]) -> None:
    """Loads tools with the first prompt, to save the round trip that a search costs."""
    wanted, limit = session.settings.preload, session.settings.max_results
    events: list[e.Event] = []
    view = await session.look(_PATIENCE)
    if isinstance(wanted, str):
        query = " ".join(block.get("text", "") for block in prompt)[:_PROMPT_CHARS]
        started = time.perf_counter()
        found = await find_in(session.searcher, view, query, limit, session.state.session_id)
        events.append(_searched(None, query, limit, found, started))
        tools = [tool for tool in entries(found.sure) if not tool.always_load]
    else:
        tools = [tool for pattern in wanted for tool in _matching(view, pattern)]
    if tools:
        events.append(e.ToolsLoaded(None, tuple(map(definition, dict.fromkeys(tools)))))
    await session.journal.record(*events)


def entries(hits: tuple[Hit, ...]) -> list[Entry]:
    return [hit.tool for hit in hits if isinstance(hit.tool, Entry)]


def _matching(view: View, pattern: str) -> list[Entry]:
    server = view.server_of(pattern)
    shown = server and view.totals.servers.get(server.spec.name)
    tools = shown.deferrable if shown else view.deferrable
    return [it for it in tools if fnmatchcase(it.alias, pattern) or fnmatchcase(it.name, pattern)]


def _searched(call_id: str | None, query: str, limit: int, found: Found, started: float) -> e.Event:
    hits = tuple(
        e.Ranked(hit.tool.alias, hit.tool.server, hit.tool.name, round(hit.score, 3))
        for hit in (*found.load, *found.more)
    )
    elapsed_ms = round((time.perf_counter() - started) * 1000, 1)
    return e.Searched(call_id, query, limit, found.ranking, hits, elapsed_ms)


def _remarks(found: Found, upfront: list[str], view: View) -> str:
    lines = [] if found.load else ["No tool was loaded."]
    lines += found.remarks
    if upfront:
        lines.append(f"Already available: {', '.join(upfront)}")
    if found.more:
        names = ", ".join(hit.tool.alias for hit in found.more)
        lines.append(f"Not loaded, but `select:` can load them: {names}")
    if not found.load and not found.more:
        lines.append(view.totals.outline.servers)
    return "\n".join([*lines, *view.totals.outline.troubles]).strip()
