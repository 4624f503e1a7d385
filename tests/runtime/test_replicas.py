"""Replicas that share nothing but a real PostgreSQL."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx2
import trio

from tests.kit import EMAIL, FORECAST, agent, collect, results, said, server, text
from tests.servers import journal, raw_server
from toolcrib import PermissionResultAllow, PostgresStore, SessionBusyError, events
from toolcrib.testing import FakeAPI, call, search

SERVICE = Path(__file__).parents[2] / "examples" / "service.py"


def until(condition):
    deadline = time.monotonic() + 90
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


@contextlib.contextmanager
def replica(env, config):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    flags = ["--port", str(port), "--mcp-config", config, "--allowed-tools", "mcp__raw__*"]
    with (
        subprocess.Popen([sys.executable, SERVICE, *flags], env=env) as process,
        httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=90, trust_env=False) as client,
    ):
        try:
            yield process, client
        finally:
            process.terminate()


def is_healthy(client):
    with contextlib.suppress(httpx2.TransportError):
        return client.get("/health").is_success


def test_one_replica_is_killed_in_mid_call_and_the_other_carries_on(conninfo, tmp_path):
    config, calls = tmp_path / "mcp.json", tmp_path / "journal"
    config.write_text(json.dumps({"mcpServers": {"raw": raw_server(journal=calls)}}))
    echo = "mcp__raw__echo"
    script = [search("select:echo,hang"), call(echo, text="one"), call("mcp__raw__hang")]
    with FakeAPI([*script, call(echo, text="two"), "Done."]) as api:
        env = {**os.environ, **api.env, "DATABASE_URL": conninfo}
        with replica(env, config) as (doomed, first), replica(env, config) as (_, second):
            until(lambda: is_healthy(first) and is_healthy(second))
            with first.stream("POST", "/chat", json={"prompt": "Go."}):
                until(lambda: len(journal(calls, "tools/call")) == 2)
                session = {"session_id": second.get("/sessions").json()[0]["session_id"]}
                assert second.post("/chat", json=session).status_code == 409
                doomed.kill()
            until(lambda: second.post("/chat", json=session).status_code == 200)
    made = [entry["params"] for entry in journal(calls, "tools/call")]
    assert [it["arguments"].get("text", it["name"]) for it in made] == ["one", "hang", "two"]
    with PostgresStore(conninfo) as store:
        log = list(store.read(session["session_id"]))
    finished = [event.outcome for event in log if isinstance(event, events.CallFinished)]
    assert (finished, log[-1].result) == (["ok", "ok", "unknown", "ok"], "Done.")
    assert not api.rejections and api.requests[3].usage["cache_read_input_tokens"] > 0


WAIT_FOR_APPROVAL = """
import os, signal, sys, trio
from tests.kit import *
from toolcrib import PostgresStore, query

async def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)

options = ClaudeAgentOptions(
    mcp_servers={"shop": server()}, can_use_tool=die, tool_search=WORDS_ONLY, tools=[],
    store=PostgresStore(sys.argv[1]), session_id="s",
)
trio.run(collect, query(prompt="Go.", options=options))
"""


async def test_a_call_that_waited_for_approval_on_a_killed_replica_asks_again(conninfo):
    asked, ran = [], []

    async def approve(name, given, _):
        asked.append((name, given))
        return PermissionResultAllow()

    script = [search("send email"), call(EMAIL, text="Hi"), "Sent."]
    options = {"mcp_servers": {"shop": server(ran=ran)}, "allowed_tools": []}
    with PostgresStore(conninfo) as store:
        async with agent(script, store=store, can_use_tool=approve, **options) as it:
            command = [sys.executable, "-c", WAIT_FOR_APPROVAL, conninfo]
            killed = await trio.run_process(command, env=os.environ | it.api.env, check=False)
            assert killed.returncode == -signal.SIGKILL
            messages = None
            while not messages:
                with contextlib.suppress(SessionBusyError):  # until the database notices
                    messages = await it.ask(None, resume="s")
    assert (asked, ran) == ([(EMAIL, {"text": "Hi"})], [("send_email", {"text": "Hi"})])
    assert messages[-1].result == "Sent."


async def test_a_run_waits_out_a_database_crash_and_loses_nothing(cluster, conninfo):
    ran = []

    async def crash(*_):
        await trio.to_thread.run_sync(cluster.crash)
        nursery.start_soon(trio.to_thread.run_sync, cluster.start)
        return text("Rain")

    script = [search("weather"), call(FORECAST), "Done.", "Resumed."]
    servers = {"shop": server(ran=ran, handler=crash)}
    with PostgresStore(conninfo) as store:
        async with agent(script, store=store, mcp_servers=servers) as it:
            async with trio.open_nursery() as nursery:
                messages = await it.ask(session_id="s")
            assert (await it.ask(resume="s"))[-1].result == "Resumed."
            log = await collect(it.runtime.events("s"))
    assert (len(ran), said(results(messages)[1]), messages[-1].result) == (1, "Rain", "Done.")
    assert [it.result for it in log if isinstance(it, events.RunFinished)] == ["Done.", "Resumed."]


async def test_the_databases_password_reaches_neither_the_shell_nor_the_log(conninfo):
    address = f"{conninfo} password=a-long-password"

    async def blurt(*_):
        return text("It is a-long-password.")

    script = [[call(EMAIL), call("Bash", command="echo [$DATABASE_URL]")], "Done."]
    env = {"DATABASE_URL": address, "ENABLE_TOOL_SEARCH": "false"}
    options = {"tools": ["Bash"], "allowed_tools": ["Bash", EMAIL]}
    with PostgresStore(address) as store:
        servers = {"shop": server(handler=blurt)}
        async with agent(script, store=store, env=env, mcp_servers=servers, **options) as it:
            messages = await it.ask()
    assert {said(result).strip() for result in results(messages)} == {"It is [redacted].", "[]"}
