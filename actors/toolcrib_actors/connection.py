"""The connection actor: keeps one MCP server listed in the catalog and carries requests to it.

Nothing that a server does gets past this actor as an exception, and a request that may have
reached the server is never sent again.
"""

import contextlib
import contextvars
import functools
import json
import math
import random
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import assert_never

import trio

from toolcrib_actors.channels import ActorGoneError, Address, Inbox, answer, ask
from toolcrib_actors.diagnostics import logger
from toolcrib_actors.link import NotDeliveredError, RefusedError, cause_of, every_page
from toolcrib_actors.log.events import Json, Outcome
from toolcrib_actors.messages import (
    CallTool,
    ListResources,
    ReadResource,
    ServerDown,
    ServerListed,
    ServerReport,
    ServerSpec,
    ToConnection,
)
from toolcrib_actors.ports import Link
from toolcrib_actors.tools.listing import build_listing
from toolcrib_actors.tools.output import Output
from toolcrib_actors.tools.results import resource_output, tool_output

MAX_CALLS = 1024
MIN_BACKOFF = 0.25
MAX_BACKOFF = 60.0
RELIST_PAUSE = 0.1
RELIST_WAIT = 5.0
"""How long a result is held back so that tools announced during its call can be found."""
MAX_CAUSE_CHARS = 2000

_MAY_HAVE_RUN = "The call may or may not have taken effect, so check before repeating it."
_REMOVED = "The server has been removed or closed."


async def call_tool(address: Address[ToConnection], name: str, arguments: Json) -> Output:
    return await _request(address, CallTool(name, arguments))


async def list_resources(address: Address[ToConnection]) -> Output:
    return await _request(address, ListResources())


async def read_resource(address: Address[ToConnection], uri: str) -> Output:
    return await _request(address, ReadResource(uri))


async def _request(
    address: Address[ToConnection], request: CallTool | ListResources | ReadResource
) -> Output:
    """Never raises, except when cancelled, and then only once the request has stopped."""
    reply, answers = trio.open_memory_channel[Output](1)
    cancel = trio.CancelScope()
    with answers:
        try:
            await address.send(ToConnection(request, contextvars.copy_context(), cancel, reply))
        except (trio.BrokenResourceError, trio.ClosedResourceError):
            return Output.error(f"{_REMOVED} The call was not sent.")
        try:
            return await answers.receive()
        except trio.Cancelled:
            cancel.cancel()
            with trio.CancelScope(shield=True):
                await answers.receive()
            raise


@dataclass(eq=False)
class _Line:
    """One link, and what is in flight on it."""

    link: Link
    calls: set[trio.CancelScope] = field(default_factory=set)
    changes: int = 1
    """How often the list has become stale. It starts so."""
    listed: int = 0
    """How many of those changes the catalog has."""
    lost: str | None = None


@dataclass(eq=False)
class _State:
    """Shared by this actor's own tasks only."""

    server: ServerSpec
    line: _Line | None = None
    error: str = ""
    wanted: trio.Event = field(default_factory=trio.Event)
    slots: trio.Semaphore = field(default_factory=lambda: trio.Semaphore(MAX_CALLS))
    _waiters: trio.lowlevel.ParkingLot = field(default_factory=trio.lowlevel.ParkingLot)

    async def until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            await self._waiters.park()

    def moved(self) -> None:
        self._waiters.unpark_all()

    def printable(self, text: str) -> str:
        # Redacted first, because a cut could leave half of a secret unrecognised.
        text, half = self.server.redact(text), MAX_CAUSE_CHARS // 2
        return text if len(text) <= 2 * half else f"{text[:half]} [...] {text[-half:]}"


async def connection(
    server: ServerSpec, inbox: Inbox[ToConnection], catalog: Address[ServerReport]
) -> None:
    state = _State(server)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(_stay_connected, state, catalog)
        with inbox, contextlib.suppress(trio.ClosedResourceError):
            async for message in inbox:
                message.context.run(nursery.start_soon, _serve, state, message)
        nursery.cancel_scope.cancel()


async def _stay_connected(state: _State, catalog: Address[ServerReport]) -> None:
    backoff = MIN_BACKOFF
    while True:
        started = trio.current_time()
        error = state.printable(await _connect_once(state, catalog))
        if error != state.error:
            state.error = error
            logger("connection", server=state.server.name).warning("server down", error=error)
            with contextlib.suppress(trio.BrokenResourceError, trio.ClosedResourceError):
                await catalog.send(ServerDown(state.server, error))
        if trio.current_time() - started > MAX_BACKOFF + state.server.connect_timeout:
            backoff = MIN_BACKOFF
        await trio.sleep(MIN_BACKOFF)
        # The jitter keeps replicas from returning to a recovering server all at once.
        with trio.move_on_after((backoff - MIN_BACKOFF) * random.uniform(0.8, 1)):
            await state.wanted.wait()
        backoff = MIN_BACKOFF if state.wanted.is_set() else min(backoff * 2, MAX_BACKOFF)
        state.wanted = trio.Event()


async def _connect_once(state: _State, catalog: Address[ServerReport]) -> str:
    """Serves one link for as long as it lasts, and returns why it ended."""
    timeout = state.server.connect_timeout
    cause = f"It didn't connect within {timeout:g} s. If it is just slow, raise MCP_TIMEOUT."
    notes: list[str] = []
    connecting = trio.move_on_after(timeout)
    try:
        with connecting:
            try:
                async with state.server.dial() as link:
                    connecting.deadline = math.inf
                    await _hold(state, _Line(link), catalog)
            except BaseException as error:  # the deadline's cancellation has notes too
                notes = getattr(error, "__notes__", [])
                raise
    except* Exception as errors:
        if not connecting.cancelled_caught:
            cause = cause_of(errors)
    return "\n".join([cause, *notes])


async def _hold(state: _State, line: _Line, catalog: Address[ServerReport]) -> None:
    try:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(_keep_listed, state, line, catalog)
            while True:
                await line.link.changed()
                line.changes += 1
                state.moved()
    except Exception as error:
        line.lost = cause_of(error)
        raise
    finally:
        line.lost = line.lost or _REMOVED
        state.line = None
        for call in line.calls:
            call.cancel()
        state.moved()


async def _keep_listed(state: _State, line: _Line, catalog: Address[ServerReport]) -> None:
    server, link = state.server, line.link
    digest = None
    while True:
        await state.until(lambda: line.listed < line.changes)
        changes, started = line.changes, trio.current_time()
        tools = await every_page(link.list_tools, "tools", server.connect_timeout)
        listing = await trio.to_thread.run_sync(
            build_listing, server, tools, link.instructions, link.has_resources
        )
        del tools  # by far the largest thing here, and this frame lives as long as the link
        state.line, state.error = line, ""
        state.moved()
        if listing.digest != digest:
            digest = listing.digest
            with contextlib.suppress(ActorGoneError):
                await ask(catalog, functools.partial(ServerListed, server, listing))
        line.listed = changes
        state.moved()
        # A server that announces changes without end gets half of the time at most.
        await trio.sleep(min(max(RELIST_PAUSE, trio.current_time() - started), RELIST_WAIT / 2))


@dataclass
class _Progress:
    output: Output
    """The true answer, were the request to be stopped now."""


async def _serve(state: _State, message: ToConnection) -> None:
    progress = _Progress(Output.error(f"{_REMOVED} The call was not sent."))
    try:
        with message.cancel:
            await _deliver(state, message.request, progress)
    finally:
        answer(message.reply, progress.output)


async def _deliver(
    state: _State, request: CallTool | ListResources | ReadResource, progress: _Progress
) -> None:
    server, line = state.server, None

    def failure(text: str, outcome: Outcome = "error") -> Output:
        return Output.error(state.printable(f"MCP server {server.name!r} {text}"), outcome)

    def unsure(text: str) -> Output:
        if isinstance(request, CallTool):
            return failure(f"gave no result. {text} {_MAY_HAVE_RUN}", "unknown")
        return failure(f"gave no result. {text}")

    for _ in range(2):  # the second round is for a request that the first surely didn't deliver
        line = await _next_line(state, line)
        if line is None:
            why = state.error or f"It is still starting, or busy with {MAX_CALLS:,} calls."
            progress.output = failure(f"is unavailable, so the call was not sent. {why}")
            return
        changes = line.changes
        progress.output = unsure(_REMOVED)
        try:
            with trio.move_on_after(server.call_timeout) as call:
                line.calls.add(call)
                progress.output = await _perform(line.link, request, server)
        except NotDeliveredError as error:
            progress.output = failure(f"is unavailable, so the call was not sent. {error}")
            continue
        except RefusedError as error:
            progress.output = failure(f"answered with an error. {error}")
        except Exception as error:
            progress.output = unsure(cause_of(error))
        finally:
            line.calls.discard(call)
            state.slots.release()
        if not call.cancelled_caught:
            await _catch_up(state, line, changes)
        elif line.lost:
            progress.output = unsure(line.lost)
        else:
            progress.output = unsure(f"It didn't answer within {server.call_timeout:g} s.")
            line.changes += 1  # a server that can't list its tools either is hung, and is replaced
            state.moved()
        return


async def _next_line(state: _State, previous: _Line | None) -> _Line | None:
    """Takes a slot together with the line, so that nothing comes between this and sending."""
    with trio.move_on_after(state.server.connect_timeout):
        while True:
            if state.line in (None, previous):
                state.wanted.set()
                await state.until(lambda: state.line not in (None, previous))
            await state.slots.acquire()
            if state.line is not None:
                return state.line
            state.slots.release()
    return None


async def _perform(
    link: Link, request: CallTool | ListResources | ReadResource, server: ServerSpec
) -> Output:
    match request:
        case CallTool(name, arguments):
            return tool_output(await link.call_tool(name, arguments))
        case ReadResource(uri):
            return resource_output(await link.read_resource(uri))
        case ListResources():
            resources = await every_page(link.list_resources, "resources", server.connect_timeout)
            lines = (json.dumps(resource, ensure_ascii=False) for resource in resources)
            return Output.text("\n".join(lines) or "This server lists no resources.")
        case _:
            assert_never(request)


async def _catch_up(state: _State, line: _Line, changes_before: int) -> None:
    # Two turns of the scheduler let `_hold` count an announcement that came with the result.
    await trio.lowlevel.checkpoint()
    await trio.lowlevel.checkpoint()
    if (changes := line.changes) > changes_before:
        with trio.move_on_after(RELIST_WAIT):
            await state.until(lambda: line.listed >= changes or line.lost is not None)
