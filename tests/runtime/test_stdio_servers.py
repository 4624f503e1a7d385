"""Real processes, through the connection actor."""

import json
import logging
import subprocess
import sys

import pytest
import trio

from tests.servers import eventually, is_running, journal, raw_server, real_server
from tests.servers.harness import connected, text_of
from toolcrib.servers import child, wire
from toolcrib_actors.connection import list_resources, read_resource

TOKEN = "tok-4f9a8b7c6d5e"


async def test_pages_instructions_calls_and_resources_arrive():
    entry = raw_server(generate=25, page_size=4, instructions="Be kind.")
    async with connected(entry) as client:
        listing = await client.listed()
        assert (len(listing.tools), listing.instructions) == (25, "Be kind.")
        arguments = {"text": "día\n☃", "nothing": None}
        assert (
            await client.text("tool_3", **arguments) == f"tool_3 ran with {json.dumps(arguments)}"
        )
        assert "memo://greeting" in text_of(await list_resources(client.address))
        assert "Hello." in text_of(await read_resource(client.address, "memo://greeting"))
        assert (await read_resource(client.address, "memo://none")).outcome == "error"


@pytest.mark.parametrize("fault", ["banner", "flood", "exit-on-probe", "repeat-cursor"])
async def test_a_sloppy_server_works_and_logs_nothing(fault, caplog):
    caplog.set_level(logging.DEBUG)
    async with connected(raw_server(fault)) as client:
        assert not (await client.listed()).set_aside
        assert await client.text("echo", text="hi") == "hi"
    assert not [record for record in caplog.records if record.name.startswith(("mcp", "client"))]


async def test_a_malformed_tool_is_set_aside_alone():
    async with connected(raw_server("odd-tools")) as client:
        assert len((await client.listed()).set_aside) == 2
        assert {"echo", "no_schema"} <= client.tools


async def test_odd_results_are_passed_on_or_named():
    async with connected(raw_server()) as client:
        assert "hologram" in await client.text("reply", result={"content": [{"type": "hologram"}]})
        assert await client.text("reply", result={"structuredContent": {"a": 1}}) == '{"a":1}'
        assert len(await client.text("big", size=3_000_000)) == 3_000_000
        refused = await client.call("refuse", text="No such order")
        assert refused.outcome == "error" and "No such order" in text_of(refused)
        garbled = await client.call("reply", result=[1])
        assert garbled.outcome == "unknown" and "parse" in text_of(garbled)


@pytest.mark.parametrize(
    ("data", "value"),
    [
        (rb'"half \ud83d"', "half \ufffd"),
        (rb'"whole \ud83d\ude00"', "whole 😀"),
        (rb'"escaped \\ud83d"', "escaped \\ud83d"),
        (b'"latin \xe9"', "latin \ufffd"),
        (b"[NaN]", [None]),
    ],
)
async def test_json_that_is_nearly_valid_is_read(data, value):
    assert await wire.decode(bytearray(data)) == value


async def test_a_message_past_the_limit_is_refused_by_name(monkeypatch):
    monkeypatch.setattr(wire, "MAX_MESSAGE_BYTES", 2**20)
    async with connected(raw_server()) as client:
        assert "larger than 1 MiB" in text_of(await client.call("big", size=2**21))
        assert await client.text("echo", text="back") == "back"


async def test_a_missing_command_is_named():
    async with connected({"command": "no-such-server"}) as client:
        assert "No such file or directory: no-such-server" in await client.down()


async def test_a_crash_is_reported_with_its_status_and_redacted_stderr():
    async with connected(raw_server("crash") | {"env": {"API_TOKEN": TOKEN}}) as client:
        error = await client.down()
    assert "status 1" in error and "can't log in with [redacted]" in error


async def test_a_silent_server_times_out_with_its_stderr():
    entry = {"command": "sh", "args": ["-c", "echo waiting for a licence >&2; sleep 600"]}
    async with connected(entry, env={"MCP_TIMEOUT": "700"}) as client:
        error = await client.down()
    assert "didn't connect within 0.7 s" in error and "waiting for a licence" in error


async def test_death_in_mid_call_is_unknown_though_a_grandchild_holds_the_pipe(tmp_path):
    async with connected(raw_server(journal=tmp_path / "log")) as client:
        await client.listed()
        grandchild = int(await client.text("spawn"))
        output = await client.call("die", text="out of memory")
        assert output.outcome == "unknown" and "status 3" in text_of(output)
        assert "out of memory" in await client.down()
        assert await client.text("echo", text="back") == "back"
        await eventually(lambda: not is_running(grandchild))
    calls = [entry["params"]["name"] for entry in journal(tmp_path / "log", "tools/call")]
    assert calls == ["spawn", "die", "echo"]


async def test_death_while_idle_is_noticed_and_mended():
    async with connected(raw_server()) as client:
        await client.listed()
        await client.text("die_later")
        assert "status 3" in await client.down()
        assert (await client.listed()).tools


async def test_cancelling_tells_the_server_and_keeps_the_link(tmp_path):
    log = tmp_path / "log"
    async with connected(raw_server(journal=log)) as client:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(client.call, "hang")
            await eventually(lambda: journal(log, "tools/call"))
            nursery.cancel_scope.cancel()
        assert await client.text("echo", text="hi") == "hi"
    [cancelled] = journal(log, "notifications/cancelled")
    assert cancelled["params"]["requestId"] == journal(log, "tools/call")[0]["id"]
    assert len(journal(log, "pid")) == len(journal(log, "closed")) == 1


async def test_a_server_that_stops_reading_and_ignores_sigterm_is_killed(monkeypatch):
    monkeypatch.setattr(child, "EXIT_GRACE", 0.05)
    async with connected(raw_server("stubborn") | {"timeout": 500}) as client:
        pid = int(await client.text("pid"))
        assert (await client.call("freeze")).outcome == "unknown"
        assert (await client.call("echo", text="x" * 1_000_000)).outcome == "unknown"
    assert not is_running(pid)


async def test_a_server_inherits_only_safe_variables_and_its_own(tmp_path):
    entry = raw_server() | {"env": {"OWN": "yes"}, "cwd": str(tmp_path)}
    async with connected(entry, env={"ANTHROPIC_API_KEY": TOKEN}) as client:
        seen = json.loads(await client.text("environment"))
    assert seen["env"]["OWN"] == "yes" and "PATH" in seen["env"]
    assert TOKEN not in json.dumps(seen) and seen["cwd"] == str(tmp_path.resolve())


async def test_a_change_announced_in_a_call_is_listed_before_the_result():
    async with connected(raw_server()) as client:
        await client.text("add_tool", name="fresh")
        assert "fresh" in client.tools
        await client.text("remove_tool", name="fresh")
        assert "fresh" not in client.tools


async def test_a_stateless_server_is_asked_for_its_changes():
    async with connected(real_server()) as client:
        await client.text("unlock", name="fresh")
        await eventually(lambda: "fresh" in client.tools)


async def test_the_published_time_server_answers():
    entry = {"command": sys.executable, "args": ["-m", "mcp_server_time", "--local-timezone=UTC"]}
    async with connected(entry) as client:
        assert "Asia/Tokyo" in await client.text("get_current_time", timezone="Asia/Tokyo")


async def test_the_published_git_server_answers(tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    (tmp_path / "notes.txt").touch()
    async with connected({"command": sys.executable, "args": ["-m", "mcp_server_git"]}) as client:
        assert "notes.txt" in await client.text("git_status", repo_path=str(tmp_path))
