"""Streams, and the bridge between the caller's loop and the runtime's."""

import contextlib
import contextvars
import copy
import os
import signal
import subprocess
import sys
import threading

import anyio
import pytest
import trio

from tests.kit import (
    EMAIL,
    FORECAST,
    agent,
    collect,
    events_of,
    on_both_loops,
    options_for,
    results,
    server,
    text,
)
from tests.servers import is_running, journal, raw_server
from toolcrib import (
    AssistantMessage,
    ClaudeAgentOptions,
    ClaudeSDKError,
    ConfigError,
    FileStore,
    PermissionResultAllow,
    ResultError,
    Runtime,
    SessionBusyError,
    SessionNotFoundError,
    events,
    query,
)
from toolcrib.asyncio_host import AsyncioHost
from toolcrib.testing import FakeAPI, call, hang, http_error

UPFRONT = {"ENABLE_TOOL_SEARCH": "false"}

PROGRAM = """
import asyncio, signal, sys, trio
from tests.kit import *
from tests.servers import raw_server
from toolcrib import AssistantMessage, query

loop, ending, journal = sys.argv[1:]

async def interrupt_from_keyboard(*_):
    signal.raise_signal(signal.SIGINT)
    await (trio if loop == "trio" else asyncio).sleep(600)

async def main():
    shop = server(handler=interrupt_from_keyboard)
    options = ClaudeAgentOptions(
        mcp_servers={"shop": shop, "raw": raw_server(journal=journal)},
        allowed_tools=["mcp__shop__*"], tool_search=WORDS_ONLY, session_id="s",
    )
    async for message in query(prompt="Go.", options=options):
        if ending == "break" and isinstance(message, AssistantMessage):
            break

try:
    trio.run(main) if loop == "trio" else asyncio.run(main())
except KeyboardInterrupt:
    print("interrupted")
"""


class SlowTool:
    """Runs until it is cancelled, and then needs its loop to clean up."""

    def __init__(self):
        self.started, self.cleaned_up = anyio.Event(), False
        self.servers = {"shop": server(handler=self._run)}

    async def _run(self, *_):
        self.started.set()
        try:
            await anyio.sleep_forever()
        finally:
            with anyio.CancelScope(shield=True):
                await anyio.sleep(0.02)
            self.cleaned_up = True


async def leave_at_first_reply(stream, with_block):
    async with stream if with_block else contextlib.nullcontext():
        async for message in stream:
            if isinstance(message, AssistantMessage):
                break


async def messages(*prompts):
    for prompt in prompts:
        yield {"type": "user", "message": {"role": "user", "content": prompt}}


def outcomes(session_id="s"):
    return [event.outcome for event in events_of(session_id, events.CallFinished)]


def runtime_threads():
    return [thread for thread in threading.enumerate() if thread.name == "toolcrib"]


@pytest.mark.parametrize("with_block", [True, False])
@on_both_loops
async def test_leaving_query_stops_its_tools_and_its_session_resumes_at_once(with_block, tmp_path):
    ran = []
    servers = {"shop": server(ran=ran), "raw": raw_server(journal=tmp_path / "journal")}
    with FakeAPI([call(EMAIL), "Resumed."]) as api:
        options = options_for(api, env=UPFRONT, mcp_servers=servers, session_id="s")
        stream = query(prompt="Go.", options=options)
        await leave_at_first_reply(stream, with_block)
        options = options_for(api, env=UPFRONT, resume="s")
        resumed = await collect(query(prompt="Again.", options=options))
    assert (ran, outcomes(), resumed[-1].result) == ([], ["cancelled"], "Resumed.")
    [started] = journal(tmp_path / "journal", "pid")
    with anyio.fail_after(60):
        while not with_block and (is_running(started["pid"]) or runtime_threads()):
            await anyio.sleep(0.01)
    assert not is_running(started["pid"]) and not runtime_threads()


@pytest.mark.parametrize("with_block", [True, False])
@on_both_loops
async def test_leaving_a_runtimes_stream_stops_its_tools_and_frees_the_session(with_block):
    ran = []
    script = [call(EMAIL), call(EMAIL), "Done.", call(EMAIL)]
    async with agent(script, env=UPFRONT, mcp_servers={"shop": server(ran=ran)}) as it:
        await leave_at_first_reply(it.runtime.query("Go.", session_id="s"), with_block)
        async with it.runtime.session(resume="s") as session:
            await leave_at_first_reply(session.query("Again."), with_block)
            assert (await collect(session.query("Once more.")))[-1].result == "Done."
        await leave_at_first_reply(it.runtime.query("Go.", session_id="t"), with_block)
        await it.runtime.delete_session("t")
        assert (await it.runtime.status()).sessions == 0
    assert (ran, outcomes()) == ([], ["cancelled", "cancelled"])


@pytest.mark.parametrize("kind", ["query", "runtime", "session"])
@on_both_loops
async def test_cancelling_the_reader_cancels_the_tool_and_waits_for_it(kind):
    slow = SlowTool()
    with FakeAPI([call(EMAIL)]) as api:
        options = options_for(api, env=UPFRONT, mcp_servers=slow.servers, session_id="s")
        async with contextlib.AsyncExitStack() as stack:
            if kind == "query":
                stream = query(prompt="Go.", options=options)
            else:
                source = await stack.enter_async_context(Runtime(options))
                if kind == "session":
                    source = await stack.enter_async_context(source.session())
                stream = source.query("Go.")
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(collect, stream)
                await slow.started.wait()
                tasks.cancel_scope.cancel()
            assert slow.cleaned_up and outcomes() == ["unknown"]


def test_a_cancelled_anyio_scope_does_not_spin_while_trio_cleans_up():
    async def main():
        host, stop, posts = AsyncioHost(), trio.Event(), []
        host.start(stop.wait, stop.set)
        post, host.post = host.post, lambda function: posts.append(post(function))

        async def clean_up():
            with trio.CancelScope(shield=True):
                await trio.sleep(0.05)

        with anyio.move_on_after(0):
            await host.visit(clean_up)
        return len(posts)

    assert anyio.run(main) == 1
    assert not runtime_threads()


@on_both_loops
async def test_a_cancellation_at_any_point_of_a_start_leaves_nothing_open():
    async with agent(lambda _: hang()) as it:
        for turns in range(0, 60, 3):
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(collect, it.runtime.query("Go."))
                tasks.start_soon(it.ask)
                for _ in range(turns):
                    await anyio.lowlevel.checkpoint()
                tasks.cancel_scope.cancel()
            assert (await it.runtime.status()).sessions == 0
    for info in FileStore().sessions():
        FileStore().open(info.session_id, create=False).close()


@on_both_loops
async def test_tools_and_callbacks_run_on_the_callers_loop_with_each_runs_variables():
    user, seen = contextvars.ContextVar("user"), []

    async def note(*_):
        await anyio.sleep(0)
        seen.append((user.get(), threading.current_thread()))
        return text("ok")

    async def approve(*_):
        await note()
        return PermissionResultAllow()

    script = [call(EMAIL), "Done."] * 2
    options = {"mcp_servers": {"shop": server(handler=note)}, "allowed_tools": []}
    async with (
        agent(script, env=UPFRONT, can_use_tool=approve, **options) as it,
        it.runtime.session() as session,
    ):
        streams = []
        for name in ("ada", "bob"):
            user.set(name)
            streams.append(session.query("Go."))
        for stream in streams:
            await collect(stream)
    assert seen == [(name, threading.current_thread()) for name in ("ada", "ada", "bob", "bob")]


@on_both_loops
async def test_errors_are_plain_and_never_groups():
    async def broken_prompts():
        raise KeyError("mine")
        yield

    with pytest.raises(ZeroDivisionError):
        async with agent([]) as it:
            with pytest.raises(SessionNotFoundError):
                await collect(it.runtime.query("Go.", resume="nothing"))
            with pytest.raises(ConfigError, match="empty"):
                await collect(it.runtime.query(" "))
            assert await it.runtime.list_sessions() == []
            with pytest.raises(KeyError, match="mine"):
                await collect(query(prompt=broken_prompts(), options=options_for(it.api)))
            with pytest.raises(ClaudeSDKError, match="running already"):
                await it.runtime.__aenter__()
            async with it.runtime.session():
                raise ZeroDivisionError
    with pytest.raises(ClaudeSDKError, match="closed"):
        await collect(it.runtime.query("Go."))


@on_both_loops
async def test_a_runtime_that_fails_to_start_says_why(monkeypatch):
    async def fail(*_, **__):
        raise OSError("no room")

    monkeypatch.setattr("toolcrib.engine.servers.Connections.add", fail)
    with pytest.raises(OSError, match="no room"):
        await Runtime().__aenter__()
    assert not runtime_threads()


@on_both_loops
async def test_a_one_shot_query_yields_its_error_result_and_then_raises():
    seen = []
    with FakeAPI([http_error(400, "Not today")]) as api, pytest.raises(ResultError) as caught:
        async for message in query(prompt="Go.", options=options_for(api)):
            seen.append(message)
    error = copy.copy(caught.value)  # as pickle does
    assert (error.subtype, error.terminal_reason) == ("error_during_execution", "api_error")
    assert (error.session_id, error.errors) == (seen[-1].session_id, seen[-1].errors)
    assert "Not today" in str(error) and error.api_error_status == 400


@on_both_loops
async def test_a_missing_key_is_one_config_error_and_leaves_no_log():
    with pytest.raises(ConfigError, match="ANTHROPIC_API_KEY"):
        await collect(query(prompt="Go."))
    async with Runtime(ClaudeAgentOptions()) as runtime:
        with pytest.raises(ConfigError, match="ANTHROPIC_API_KEY"):
            await collect(runtime.query("Go."))
        assert await runtime.list_sessions() == []


@on_both_loops
async def test_an_interrupt_ends_the_run_with_a_result_and_the_session_goes_on():
    slow = SlowTool()

    async def interrupt():
        await slow.started.wait()
        with pytest.raises(SessionBusyError):
            await collect(session.query("Me too."))
        await session.interrupt()

    async with (
        agent([call(EMAIL), "Carried on."], env=UPFRONT, mcp_servers=slow.servers) as it,
        it.runtime.session() as session,
        anyio.create_task_group() as tasks,
    ):
        tasks.start_soon(interrupt)
        first = await collect(session.query("Go."))
        assert slow.cleaned_up and results(first)[0].is_error
        assert first[-1].terminal_reason == "interrupted"
        assert (await collect(session.query()))[-1].result == "Carried on."


@on_both_loops
async def test_each_message_of_an_async_iterable_is_a_run_in_one_session():
    with FakeAPI(["One.", "Two."]) as api:
        prompts = messages("First.", [{"type": "text", "text": "Second."}])
        seen = await collect(query(prompt=prompts, options=options_for(api)))
    assert [it.result for it in seen if hasattr(it, "result")] == ["One.", "Two."]
    assert len(api.requests[-1].body["messages"]) == 3


@on_both_loops
async def test_leaving_a_stream_cancels_a_prompt_source_that_is_waiting():
    waiting, cancelled = anyio.Event(), []

    async def prompts():
        yield {"message": {"content": "First."}}
        try:
            waiting.set()
            await anyio.sleep_forever()
        finally:
            cancelled.append(True)

    async with agent(["One."]) as it:
        async with it.runtime.query(prompts()):
            await waiting.wait()
        assert cancelled


@on_both_loops
async def test_shutdown_lets_a_run_finish_even_if_it_has_only_just_begun():
    seen = []

    async def read(stream):
        seen.extend(await collect(stream))

    with FakeAPI([call(FORECAST), "Done."]) as api:
        options = options_for(api, env=UPFRONT, drain_seconds=600)
        async with anyio.create_task_group() as tasks, Runtime(options) as runtime:
            tasks.start_soon(read, await runtime.query("Go.").__aenter__())
    assert seen[-1].result == "Done."


@pytest.mark.parametrize("limit", ["deadline", "cancellation"])
@on_both_loops
async def test_shutdown_does_not_wait_for_ever_for_a_stream_that_nobody_reads(limit):
    ran = []
    options = {"mcp_servers": {"shop": server(ran=ran)}, "env": UPFRONT}
    seconds = 0.05 if limit == "deadline" else 600
    with FakeAPI([call(EMAIL)]) as api, anyio.CancelScope() as scope:
        async with Runtime(options_for(api, drain_seconds=seconds, **options)) as runtime:
            stream = runtime.query("Go.", session_id="s")
            while not isinstance(await anext(stream), AssistantMessage):
                pass
            if limit == "cancellation":
                scope.deadline = anyio.current_time() + 0.05
    assert (ran, outcomes()) == ([], ["cancelled"])
    with pytest.raises(ResultError, match="interrupted"):
        await collect(stream)


@pytest.mark.parametrize("loop", ["trio", "asyncio"])
@pytest.mark.parametrize("ending", ["break", "ctrl-c"])
def test_a_program_that_ends_abruptly_cleans_up_and_prints_nothing(loop, ending, tmp_path):
    with FakeAPI([call(EMAIL)]) as api:
        done = subprocess.run(
            [sys.executable, "-c", PROGRAM, loop, ending, tmp_path / "journal"],
            env={**os.environ, **api.env, **UPFRONT},
            capture_output=True,
            text=True,
            timeout=100,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
    said, outcome = ("", "cancelled") if ending == "break" else ("interrupted\n", "unknown")
    assert (done.returncode, done.stdout, done.stderr) == (0, said, "")
    assert outcomes() == [outcome]
    assert not is_running(journal(tmp_path / "journal", "pid")[0]["pid"])
