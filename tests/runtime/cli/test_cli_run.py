"""`toolcrib run` in a pipe."""

import json
from typing import get_args

import pytest

from tests.kit import raw_server
from toolcrib import PermissionMode
from toolcrib.cli.arguments import PERMISSION_MODES, build_parser
from toolcrib.testing import call, http_error, search

ECHO = [search("select:echo"), ["Calling it.", call("mcp__raw__echo", text="hi")], "Done."]


@pytest.fixture
def run(cli):
    return lambda *argv, **options: cli("run", "--words-only", *argv, **options)


def test_a_pipe_gives_the_prompt_and_gets_only_the_answer(run, model, config):
    api = model(*ECHO)
    ran = run("--mcp-config", config(), "--allowed-tools", "mcp__raw__*", stdin="Héllo".encode())
    assert (ran.code, ran.out, ran.err) == (0, "Done.\n", "")
    body = api.requests[-1].body
    assert body["messages"][0]["content"][-1]["text"] == "Héllo"
    assert body["messages"][-1]["content"][0]["content"][0]["text"] == "hi"


def test_a_pipe_never_waits_for_approval(run, model, config):
    model(*ECHO)
    ran = run("Go.", "--mcp-config", config(), "--output-format", "json")
    assert [it["tool_name"] for it in ran.json["permission_denials"]] == ["mcp__raw__echo"]
    assert "--allowed-tools" in ran.err


def test_stream_json_is_a_line_for_each_message(run, model, config):
    model(*ECHO)
    ran = run("Go.", "--mcp-config", config(), "--output-format", "stream-json")
    lines = list(map(json.loads, ran.out.splitlines()))
    assert [line.get("subtype", line["type"]) for line in lines] == [
        *("init", "assistant", "tool_search", "tools_loaded", "user"),
        *("assistant", "user", "assistant", "success"),
    ]
    assert len({line["session_id"] for line in lines}) == 1
    assert lines[-2]["message"]["content"] == [{"type": "text", "text": "Done."}]


def test_verbose_tells_each_step_on_stderr(run, model, config):
    model(*ECHO)
    ran = run("Go.", "-v", "--mcp-config", config(), "--allowed-tools", "mcp__raw__echo")
    assert ran.out == "Done.\n"
    for step in ('search  "select:echo"', "load    raw/echo", "result  raw/echo: hi"):
        assert step in ran.err


@pytest.mark.parametrize("output_format", ["text", "json", "stream-json"])
def test_no_escape_from_a_model_or_server_gets_through(run, model, config, output_format):
    evil = "a\x1b]0;title\x07\x9b2J\u202eb"
    model(search("select:echo"), call("mcp__raw__echo", text=evil), evil)
    servers = config(raw=raw_server(), **{evil: {"command": evil}})
    flags = ("--allowed-tools", "mcp__raw__*", "--output-format", output_format)
    ran = run("Go.", "-v", "--mcp-config", servers, *flags)
    assert "title" in ran.out and "title" in ran.err
    assert not set("\x1b\x07\x9b\u202e") & set(ran.out + ran.err)


def test_failed_servers_and_idle_rules_are_reported_once(run, model, config):
    model("Hello.")
    servers = config(gone={"command": "no-such-program"})
    ran = run("Go.", "--mcp-config", servers, "--allowed-tools", "mcp__typo__*")
    assert (ran.code, ran.out) == (0, "Hello.\n")
    assert ran.err.count("no-such-program") == 1 and "mcp__typo__* matches no tool" in ran.err


def test_a_missing_key_is_one_line_and_starts_no_server(run, config, tmp_path):
    ran = run("Go.", "--mcp-config", config(raw=raw_server("--journal", tmp_path / "started")))
    assert (ran.code, ran.out, ran.err.count("\n")) == (2, "", 1)
    assert "ANTHROPIC_API_KEY" in ran.err and not (tmp_path / "started").exists()


@pytest.mark.parametrize(
    ("argv", "stdin", "cause"),
    [
        ([], b" \n", "no prompt"),
        ([], b"\xff\xfe", "UTF-8"),
        (["Go.", "--mcp-config", "absent.json"], b"", "absent.json"),
        (["Go.", "--resume", "absent"], b"", "no session absent"),
        (["Go.", "--allowed-tools", "mcp__*"], b"", "mcp__*"),
        (["Go.", "--store", "postgresql://me:pass@word@host/db"], b"", "percent-encoded"),
    ],
)
def test_bad_input_is_one_line_and_exit_code_2(run, model, argv, stdin, cause):
    api = model()
    ran = run(*argv, stdin=stdin)
    assert (ran.code, ran.out, ran.err.count("\n")) == (2, "", 1)
    assert cause in ran.err and not api.requests


@pytest.mark.parametrize("argv", [["--max-turns", "0"], ["--mcp-config", "a", "--mcp-config", "b"]])
def test_senseless_arguments_are_refused(run, argv):
    ran = run("Go.", *argv)
    assert ran.code == 2 and argv[0] in ran.err.splitlines()[-1]


def test_a_failed_run_exits_with_1(run, model):
    model(http_error(401, "Bad key"))
    ran = run("Go.")
    assert (ran.code, ran.out) == (1, "") and "Bad key" in ran.err


def test_a_run_stopped_by_its_limit_exits_with_3_and_can_be_carried_on(cli, run, model, tmp_path):
    model(search("anything"), "Done.")
    place = ("--log-dir", tmp_path / "logs", "--owner", "team")
    stopped = run("Go\x1b on.", "--max-turns", 1, *place)
    [session] = cli("sessions", "--json", *place).json
    assert stopped.code == 3 and f"--resume {session['session_id']}" in stopped.err
    assert r"[team] Go\x1b on." in cli("sessions", *place).out
    assert cli("sessions", "--json").json == []
    assert run("--resume", session["session_id"], *place).out == "Done.\n"


def test_the_variable_names_a_database_for_the_logs(cli, run, model, monkeypatch, conninfo):
    model("Done.")
    monkeypatch.setenv("TOOLCRIB_STORE", conninfo)
    session_id = run("Go.", "--output-format", "json").json["session_id"]
    assert [it["session_id"] for it in cli("sessions", "--json").json] == [session_id]
    monkeypatch.delenv("TOOLCRIB_STORE")
    assert cli("sessions", "--json").json == []


def test_the_system_prompt_names_the_folder_and_takes_additions(run, model, tmp_path):
    api = model("One.", "Two.", "Three.")
    first = run("Go.", "--append-system-prompt", "Be brief.", "--output-format", "json")
    run("Go.", "--resume", first.json["session_id"], "--append-system-prompt", "Rhyme.")
    run("Go.", "--system-prompt", "Mine.", "--append-system-prompt", "More.")
    preset, resumed, own = (it.body["system"][0]["text"] for it in api.requests if it.body)
    assert str(tmp_path) in preset and preset.endswith("Be brief.")
    assert resumed.endswith("Rhyme.") and own == "Mine.\n\nMore."


def test_rules_can_be_repeated_or_joined_by_commas():
    argv = ["run", "--allowed-tools", "Read, Bash(cut -d, -f1)", "--allowed-tools", "Grep", "Go."]
    args = build_parser().parse_args(argv)
    assert (args.allowed_tools, args.prompt) == (["Read", "Bash(cut -d, -f1)", "Grep"], "Go.")


def test_every_permission_mode_is_offered():
    assert get_args(PermissionMode) == PERMISSION_MODES
