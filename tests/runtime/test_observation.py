"""Watching a runtime from outside: events, status and spans."""

import json
import os
import subprocess
import sys

import anyio

from tests.kit import FORECAST, agent, collect, events_of, on_both_loops, server
from toolcrib import events
from toolcrib.testing import call, search

# A process of its own, since a tracer provider can be set only once, and logging is global.
TRACED = """
import asyncio, json, logging, sys, structlog
from opentelemetry import baggage, context, trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from tests.kit import *
from toolcrib.testing import call, http_error, search

exporter, provider = InMemorySpanExporter(), TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(exporter))
trace.set_tracer_provider(provider)

async def main():
    context.attach(baggage.set_baggage("user", "ada"))
    script = [
        search("PRIVATE"), search("select:echo,refuse"),
        call("mcp__raw__echo", text="PRIVATE"), call("mcp__raw__refuse", text="PRIVATE"),
        http_error(400, "PRIVATE"),
    ]
    servers = {"raw": raw_server("--fault=banner", "--journal", sys.argv[1] + ".journal"),
               "gone": {"command": "no-such-program"}}
    async with agent(script * 2, mcp_servers=servers) as it, it.runtime.session() as session:
        for name in ("first", "second"):
            with trace.get_tracer("caller").start_as_current_span(name):
                await collect(session.query("PRIVATE"))

for run in (trio.run, lambda main: asyncio.run(main())):
    run(main)
assert not structlog.is_configured() and not logging.root.handlers
assert logging.root.level == logging.WARNING and not logging.getLogger("toolcrib").handlers
spans = [json.loads(span.to_json()) for span in exporter.get_finished_spans()]
Path(sys.argv[1]).write_text(json.dumps(spans))
"""


@on_both_loops
async def test_events_are_read_from_a_cursor_and_followed_without_holding_up_the_run():
    async with (
        agent([search("weather"), call(FORECAST), "Rain.", "Sun."]) as it,
        it.runtime.session() as session,
    ):
        follower = it.runtime.events(session.id, follow=True)
        seen = [await anext(follower)]
        await collect(session.query("Go."))
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(collect, session.query("More."))
            while getattr(seen[-1], "result", None) != "Sun.":
                seen.append(await anext(follower))
        await follower.aclose()
        assert seen == events_of(session.id) and isinstance(seen[0], events.SessionStarted)
        for after in (0, 3, len(seen), 999):
            assert await collect(it.runtime.events(session.id, after=after)) == seen[after:]


@on_both_loops
async def test_status_shows_servers_sessions_and_health():
    async with agent([], mcp_servers={"shop": server(), "gone": {"command": "no-such"}}) as it:
        await it.runtime.warm()
        async with it.runtime.session():
            status = await it.runtime.status()
        gone, shop = status.servers
        assert (status.healthy, status.sessions, status.search.encoder) == (False, 1, "off")
        assert "no-such" in gone.error and (shop.status, len(shop.tools)) == ("connected", 6)
        await it.runtime.remove_server("gone")
        status = await it.runtime.status()
        assert (status.healthy, status.sessions) == (True, 0)


def test_spans_join_the_callers_trace_and_hold_no_content_and_nothing_is_printed(tmp_path):
    command = [sys.executable, "-c", TRACED, tmp_path / "spans"]
    done = subprocess.run(command, env=os.environ, capture_output=True, text=True, timeout=100)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    spans = json.loads((tmp_path / "spans").read_text())

    heard = (tmp_path / "spans.journal").read_text()

    def children(parent):
        return [span for span in spans if span["parent_id"] == parent["context"]["span_id"]]

    callers = [span for span in spans if span["name"] in ("first", "second")]
    assert len(callers) == 4
    chat, tools = "chat claude-sonnet-5-5", "search tools"
    for caller in callers:
        ours = children(caller)
        assert [span["name"] for span in ours] == [
            *(chat, tools, chat, tools, chat, "execute_tool mcp__raw__echo"),
            *(chat, "execute_tool mcp__raw__refuse", chat),
        ]
        assert ours[0]["attributes"]["gen_ai.usage.input_tokens"] > 0
        assert ours[5]["context"]["span_id"].removeprefix("0x") in heard
    assert "baggage" not in heard
    assert [span["name"] for span in spans if "PRIVATE" in json.dumps(span)] == []
