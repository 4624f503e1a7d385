"""Answers each call of a reply with exactly one result."""

from collections.abc import Sequence, Set

import msgspec
import trio

from toolcrib_actors import tracing
from toolcrib_actors.catalog.view import View
from toolcrib_actors.connection import call_tool
from toolcrib_actors.conversation import resources, search
from toolcrib_actors.conversation.feed import Feed
from toolcrib_actors.conversation.session import Session
from toolcrib_actors.diagnostics import logger
from toolcrib_actors.errors import StoreError
from toolcrib_actors.log import events as e
from toolcrib_actors.log.sizes import BYTES_PER_TOKEN
from toolcrib_actors.log.turns import CALL_TOOL, Call
from toolcrib_actors.ports import Deny
from toolcrib_actors.tools.entry import Entry
from toolcrib_actors.tools.output import Output
from toolcrib_actors.tools.results import READ_RESULT, preview, read_stored
from toolcrib_actors.tools.runtime_tools import CALL, SEARCH
from toolcrib_actors.tools.schema import InvalidInputError, arguments, definition

_NOT_RUN = Output.error("This call was cancelled, and the tool did not run.", "cancelled")
_UNKNOWN = Output.error(
    "This call was interrupted after it had started, so its outcome is unknown. "
    "Check whether it took effect before you repeat it.",
    "unknown",
)


async def answer_calls(session: Session, calls: Sequence[Call], feed: Feed) -> None:
    # What this very round loads doesn't count: the model wrote these calls without seeing it.
    known = session.state.loaded.keys()
    # Core tools share one file system, so the model's order matters. A lone call needs no task.
    in_turn = [call for call in calls if call.name in session.core_tools or len(calls) == 1]
    async with trio.open_nursery() as parallel:
        for call in calls:
            if call not in in_turn:
                parallel.start_soon(_answer, session, call, known, feed)
        for call in in_turn:
            await _answer(session, call, known, feed)


def abandoned(session: Session, calls: Sequence[Call]) -> list[e.Event]:
    """Results for calls that a cancellation or a crash left open. None of them is run again."""
    started = session.state.round.started
    return [_finished(call, _UNKNOWN if call.id in started else _NOT_RUN) for call in calls]


async def _answer(session: Session, call: Call, known: Set[str], feed: Feed) -> None:
    events: list[e.Event] = []
    tool = None
    try:
        if call.name == SEARCH.alias and session.state.searches:
            events, output = await search.answer_search(session, call)
        elif call.name == READ_RESULT.alias:
            output = await _read_result(session, arguments(READ_RESULT, call.input))
        else:
            view = await session.look()
            if view.server_of(call.name) in view.snapshot.starting:  # as after resuming
                view = await session.look(patience=None)
            tool = _tool_named(session, view, call.name)
            if tool and not view.visibility.shows(tool):
                output = Output.error(f"{call.name} is not available to you.", "denied")
            elif tool and (tool.always_load or call.name in known or not session.state.searches):
                output = await _approve_and_run(session, view, tool, call, feed)
            else:
                events, output = await _correct(session, view, call, known)
    except InvalidInputError as error:
        output = Output.error(f"{call.name} did not run. {error}", "invalid")
    except StoreError:
        raise
    except Exception as error:
        logger("conversation", session=session.state.session_id).exception("a call failed")
        started = call.id in session.state.round.started
        output = Output.error(f"{call.name} failed: {error}", "unknown" if started else "error")
    output = session.redactor.output(output)
    if call.name not in (SEARCH.alias, READ_RESULT.alias):
        output, whole = preview(output, call.id, _result_limit(session, tool))
        events += [e.ResultStored(call.id, whole)] if whole else []
    await session.journal.record(*events, _finished(call, output))


async def _approve_and_run(
    session: Session, view: View, tool: Entry, call: Call, feed: Feed
) -> Output:
    declared = arguments(tool, call.input)
    verdict = session.policy.decide(tool, call.input)
    if verdict is None:
        await session.journal.record(e.ApprovalRequested(call.id))
        verdict = await session.policy.ask(tool, call.input, call.id)
    if isinstance(verdict, Deny):
        if verdict.interrupt:
            feed.stop()
        return Output.error(verdict.message, "denied")
    if verdict.input is not call.input:
        declared = arguments(tool, verdict.input)
    await trio.lowlevel.checkpoint_if_cancelled()
    await session.journal.record(e.CallStarted(call.id, call.name))
    with tracing.span("execute_tool", call.name, session.state.session_id) as span:
        if server := view.server_of(call.name):
            output = await call_tool(server.address, tool.name, declared)
        elif call.name in session.core_tools:
            output = await session.core_tools[call.name].run(declared)
        else:
            output = await resources.run(view, tool, declared)
        span.set_attribute("toolcrib.outcome", output.outcome)
    return output


async def _correct(
    session: Session, view: View, call: Call, known: Set[str]
) -> tuple[list[e.Event], Output]:
    """A guess never runs. Its answer has the real definition, so that one retry is enough."""
    server = view.server_of(call.name)
    if server and server.status == "failed" and server.spec.name in view.totals.servers:
        return [], Output.error(f"{call.name} is unavailable. Its server failed: {server.error}")
    if call.name in known:
        return [], Output.error(
            f"{call.name} is no longer available: its server dropped it or left."
        )
    if call.name == CALL_TOOL and session.state.searches:
        arguments(CALL, call.input)
    found, _ = await search.find(session, f"select:{call.name}", 1)
    if not (tools := [definition(tool) for tool in search.entries(found.load)]):
        advice = " Use ToolSearch to find one." if session.state.searches else ""
        return [], Output.error(f"There is no tool named {call.name}.{advice}", "invalid")
    text = (
        f"{call.name} did not run, because no tool of that name was loaded. This one now is. "
        f"Call it again, to fit its schema:\n{msgspec.json.encode(tools[0]).decode()}"
    )
    loads: list[e.Event] = [e.ToolsLoaded(call.id, (tools[0],))] if session.state.searches else []
    return loads, Output.error(text, "invalid")


async def _read_result(session: Session, given: e.Json) -> Output:
    seq = session.state.stored.get(given["id"])
    stored = await session.journal.event(seq) if seq else None
    if not isinstance(stored, e.ResultStored):
        return Output.error("No stored result has that id.", "invalid")
    return await trio.to_thread.run_sync(read_stored, stored.text, given, _result_limit(session))


def _tool_named(session: Session, view: View, name: str) -> Entry | None:
    return session.core_tools[name].entry if name in session.core_tools else view.listed(name)


def _result_limit(session: Session, tool: Entry | None = None) -> int:
    """In characters. However much a tool asks for, its result leaves room for the conversation."""
    window = session.state.config.window
    if tool and tool.max_result_chars:
        return min(tool.max_result_chars, window)
    return int(min(session.settings.max_output_tokens, window / 8) * BYTES_PER_TOKEN)


def _finished(call: Call, output: Output) -> e.CallFinished:
    return e.CallFinished(call.id, call.name, output.content, output.outcome)
