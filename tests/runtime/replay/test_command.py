"""`toolcrib replay`, from its arguments to its output."""

import json
import stat
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.kit import EMAIL, FORECAST, INVOICE, SHOP, agent, collect, raw_server
from tests.runtime.replay.sessions import FIXTURE, edited, fixture, record, saved
from toolcrib import events
from toolcrib.cli import main
from toolcrib.replay.searches import labelled, searches
from toolcrib.replay.steps import kind
from toolcrib.stores.postgres import PostgresStore
from toolcrib.testing import call, search, think
from toolcrib_search.files import read_queries


@pytest.fixture
def replay(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")

    def run(*args, code=0):
        exited = main(["replay", *map(str, args)])
        out, err = capsys.readouterr()
        assert exited == code, err
        return out + err

    return run


def test_the_timeline_says_why_a_tool_was_called(replay):
    lines = [" ".join(line.split()) for line in replay(FIXTURE).splitlines()]
    for expected in (
        "5 mode references (tool search is on)",
        "wiki: connected, 1 tool",
        '8 search "weather forecast": 1 hit (words)',
        f"1. 13.453 {FORECAST}",
        f"{FORECAST}: Get the weather forecast for a city.",
        'rank 1 for "weather forecast" at event 8',
        f"32! result {EMAIL}: denied",
        "38 compact 13 messages summarised at 17,149 tokens (auto)",
        "39 unload 3 tools, leaving 0 loaded",
    ):
        assert expected in lines


def test_the_timeline_fits_the_terminal_unless_asked_for_everything(replay):
    assert max(map(len, replay(FIXTURE).splitlines())) <= 80
    assert "A scripted summary" not in replay(FIXTURE)
    assert "A scripted summary" in replay(FIXTURE, "--full")


@pytest.mark.parametrize("view", [[], ["--full"], ["--state", 2]])
def test_text_cannot_drive_the_terminal_or_pass_for_an_event(replay, tmp_path, view):
    words = "\x1b[2J\x9b\u202e\r\n   99  call     forged"
    log = edited(events.Prompted, content=({"type": "text", "text": words},))
    shown = replay(saved(log, tmp_path / "log"), *view)
    assert "forged" in shown and not set(shown) & set("\x1b\x9b\u202e\r")
    assert not any(line.startswith("   99") for line in shown.splitlines())


def test_a_session_id_is_looked_up_in_the_store(replay, tmp_path):
    saved(fixture(), tmp_path / "monday.jsonl")
    assert replay("monday", "--log-dir", tmp_path) == replay(FIXTURE)
    assert "no session tuesday" in replay("tuesday", "--log-dir", tmp_path, code=2)


def test_a_session_id_is_looked_up_in_a_database(replay, conninfo):
    with PostgresStore(conninfo) as store, closing(store.open("monday", create=True)) as writer:
        writer.append(fixture())
    assert replay("monday", "--store", conninfo) == replay(FIXTURE)
    assert "ok" in replay("monday", "--store", conninfo, "--check")


def test_check_exits_with_one_and_names_the_event(replay, tmp_path):
    assert "ok, 8 requests rebuilt from 43 events" in replay(FIXTURE, "--check")
    bad = saved(edited(events.Reset, system="Edited."), tmp_path / "bad")
    assert f"{bad}: Event 7 (model_replied)" in replay(bad, FIXTURE, "--check", code=1)
    assert "no longer gives the request" in replay(bad, "--request", 1, code=1)


def test_a_damaged_log_is_shown_up_to_its_damage(replay, tmp_path):
    path = saved(fixture()[:9], tmp_path / "log")
    path.write_bytes(path.read_bytes() + b"rubbish\n")
    shown = replay(path, code=1)
    assert "weather forecast" in shown and "damaged at line 10" in shown


def test_the_state_is_that_just_after_the_event(replay):
    before, after = (json.loads(replay(FIXTURE, "--state", seq)) for seq in (8, 9))
    assert (before["loaded"], [tool["name"] for tool in after["loaded"]]) == ([], [FORECAST])
    assert [it["name"] for it in after["unanswered_calls"]] == ["ToolSearch"]
    assert [it["role"] for it in after["messages"]] == ["user", "assistant"]


async def test_a_request_is_the_very_bytes_that_were_sent(replay):
    script = [[think("Hm."), search("weather")], call(FORECAST, text="Tromsø"), "Snow."]
    async with agent(script) as it, it.runtime.session() as session:
        await collect(session.query("Go."))
    sent = [request.raw for request in it.api.requests if request.body]
    assert [replay(session.id, "--request", turn).encode() for turn in (1, 2, 3)] == sent


@pytest.mark.parametrize(
    ("args", "complaint"),
    [
        ([FIXTURE, "--state", 44], "this log has 43"),
        ([FIXTURE, "--request", 0], "this log has 8"),
        ([FIXTURE, FIXTURE], "Give one log"),
        ([FIXTURE, "--rerun-searches"], "--mcp-config or --catalog"),
        ([FIXTURE, "--catalog", "tools.jsonl"], "--rerun-searches"),
        (["missing.jsonl"], "not a file or a session id"),
        (["."], "not a file or a session id"),
        (["empty", "--check"], "holds no event"),
        ([FIXTURE, "--html", "no/such/page.html"], "can't be written"),
        (["log", "--html", "log"], "so it is kept"),
        (["--export-queries", "log", FIXTURE], "so it is kept"),
    ],
)
def test_bad_arguments_are_explained(replay, tmp_path, monkeypatch, args, complaint):
    monkeypatch.chdir(tmp_path)
    saved([], tmp_path / "empty")
    log = saved(fixture(), tmp_path / "log")
    assert complaint in replay(*args, code=2)
    assert log.read_bytes() == FIXTURE.read_bytes()


@pytest.mark.parametrize("option", ["--html", "--export-queries"])
def test_what_is_written_is_for_the_owner_only(replay, tmp_path, option):
    target = tmp_path / "out"
    target.write_text("An earlier one.")
    target.chmod(0o644)
    replay(FIXTURE, option, target)
    assert stat.S_IMODE(target.stat().st_mode) == 0o600 and "forecast" in target.read_text()
    assert list(tmp_path.iterdir()) == [target]


def test_follow_shows_events_as_they_are_written(replay, tmp_path, monkeypatch):
    whole, path = FIXTURE.read_bytes(), tmp_path / "log"
    path.touch()
    sizes = iter([*range(0, len(whole), 1000), len(whole)])  # most of these tear a line

    def grow(_):
        if (size := next(sizes, None)) is None:
            raise KeyboardInterrupt
        path.write_bytes(whole[:size])

    monkeypatch.setattr("toolcrib.replay.command.time.sleep", grow)
    assert replay(path, "--follow", code=130) == replay(FIXTURE)


def test_exported_queries_are_labelled_with_the_tool_called_next(replay, tmp_path):
    out = tmp_path / "queries.jsonl"
    replay(FIXTURE, saved(fixture(), tmp_path / "copy.jsonl"), "--export-queries", out)
    queries = read_queries(out)
    assert [(it.query, it.relevant, it.kind) for it in queries] == 2 * [
        ("weather forecast", (("shop", "get_forecast"),), "found"),
        ("send an email", (("shop", "send_email"),), "found"),
        ("bill a client", (("shop", "create_invoice"),), "retried"),
        ("create invoice", (("shop", "create_invoice"),), "found"),
    ]
    assert len({it.id for it in queries}) == 8


async def test_a_search_gets_no_label_when_its_purpose_is_unclear():
    script = [
        *(search("resize photo"), "Never called."),
        *([search("zzz"), search("qqq")], search("select:send_email"), call(EMAIL), "Sent."),
    ]
    assert not list(labelled("log", searches(await record(script, "AB"))))


def rerun(replay, folder, tools, code):
    rows = ({"server": "shop", "name": name, "description": it} for name, it in tools.items())
    catalog = folder / "tools.jsonl"
    catalog.write_text("\n".join(map(json.dumps, rows)))
    return replay(FIXTURE, "--rerun-searches", "--catalog", catalog, "--words-only", code=code)


def test_rerun_searches_pass_on_the_same_catalog(replay, tmp_path):
    assert "rerun: 4. Would no longer load some tool: 0." in rerun(replay, tmp_path, SHOP, 0)


def test_rerun_searches_name_the_tools_that_would_be_lost(replay, tmp_path):
    tools = {name: it for name, it in SHOP.items() if name != "create_invoice"}
    shown = rerun(replay, tmp_path, tools, 1)
    assert f"{INVOICE} (called): was rank 1, no longer in the catalog" in shown
    assert FORECAST not in shown


def test_rerun_searches_can_ask_running_servers(replay, tmp_path):
    config = tmp_path / "servers.json"
    config.write_text(json.dumps({"mcpServers": {"shop": raw_server()}}))
    shown = replay(FIXTURE, "--rerun-searches", "--mcp-config", config, "--words-only", code=1)
    assert f"{FORECAST} (called): was rank 1, no longer in the catalog" in shown


def test_replay_needs_neither_the_sdks_nor_the_search(tmp_path):
    program = """
import sys
from contextlib import closing
from toolcrib.cli import main
for view in ([], ["--check"], ["--state", "9"], ["--request", "1"], ["--html", sys.argv[2]]):
    assert main(["replay", sys.argv[1], *view]) == 0
import toolcrib.testing
sys.exit(str({"anthropic", "mcp", "numpy", "psycopg"} & sys.modules.keys() or "") or 0)
"""
    command = [sys.executable, "-c", program, FIXTURE, tmp_path / "page"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_manual_lists_every_event_and_field():
    manual = (Path(__file__).parents[3] / "docs" / "replay.md").read_text()
    for event in fixture():
        [row] = [it for it in manual.splitlines() if it.startswith(f"| `{kind(event)}` |")]
        assert all(f"`{name}`" in row for name in set(event.__struct_fields__) - {"seq", "at"})
