import re
import statistics

import jsonschema

from toolcrib import FileStore, events
from toolcrib.demo.server import SHELVES, respond


def test_the_demo_shows_the_cycle_whatever_the_environment_says(cli, monkeypatch, tmp_path):
    for name, value in {
        "ANTHROPIC_BASE_URL": "not a url",
        "ANTHROPIC_MODEL": "claude-3-haiku-20240307",
        "CLAUDE_CODE_USE_BEDROCK": "1",
        "CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS": "1",
        "CLAUDE_CODE_MAX_OUTPUT_TOKENS": "none",
        "ENABLE_TOOL_SEARCH": "false",
        "MCP_TIMEOUT": "1",
        "http_proxy": "not a url",
        "TOOLCRIB_STORE": "not a url",
    }.items():
        monkeypatch.setenv(name, value)
    ran = cli("demo", "--log-dir", tmp_path)
    assert (ran.code, ran.err) == (0, "")
    errand = ["user", "search", "load", "call", "result", "script"]
    steps = re.findall(r"^  ([a-z]+) ", ran.out, re.MULTILINE)
    steps = [step for step in steps if step not in ("server", "toolcrib")]
    assert steps == [*errand * 2, "compact", "unload", *errand]
    assert "scripted stand-in" in ran.out and "words alone" not in ran.out
    assert f"deviation is {statistics.stdev([120, 135, 128, 131])}." in ran.out
    upfront, searching = map(int, re.findall(r"(\d+) bytes", ran.out.replace(",", "")))
    assert upfront > 5 * searching

    store = FileStore(tmp_path)
    [session] = store.sessions()
    log = list(store.read(session.session_id))
    assert {it.outcome for it in log if isinstance(it, events.CallFinished)} == {"ok"}
    assert {it.model for it in log if isinstance(it, events.ModelReplied)} == {"scripted-stand-in"}
    assert cli("replay", "--check", ran.out.split()[-1]).code == 0


def test_every_tool_of_the_demo_works_and_has_a_description():
    assert sum(map(len, SHELVES.values())) > 250
    for tools in SHELVES.values():
        for listed in respond(tools, "tools/list", {})["result"]["tools"]:
            schema = listed["inputSchema"]
            given = {key: it["examples"][0] for key, it in schema["properties"].items()}
            jsonschema.validate(given, schema, jsonschema.Draft202012Validator)
            result = respond(tools, "tools/call", {"name": listed["name"], "arguments": given})
            assert listed["description"] and not result["result"]["isError"], (listed, result)
