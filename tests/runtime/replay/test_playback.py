"""A log played back through the real actors, as a test of them and of today's options."""

import random

import pytest
import trio
from msgspec.structs import replace

from tests.kit import EMAIL, FORECAST, INVOICE, SHOP, WORDS_ONLY, on_both_loops, server, text
from tests.runtime.replay.sessions import FIXTURE, edited, fixture, record
from toolcrib import ClaudeAgentOptions, ConfigError, ToolSearch, events
from toolcrib.testing import call, cut_off, http_error, replay, say, search, think

WEATHER = [[think("Hm."), search("weather")], call(FORECAST, text="Oslo"), "Rain."]
PORTABLE = {
    "env": {"ENABLE_TOOL_SEARCH": ""},
    "tool_search": ToolSearch(encoder=None, fallback="portable"),
}


def today(shop=SHOP, ran=None, **options):
    defaults = {"allowed_tools": ["mcp__shop__*"], "tool_search": WORDS_ONLY, "tools": []}
    return ClaudeAgentOptions(mcp_servers={"shop": server(shop, ran)}, **defaults | options)


@on_both_loops
async def test_the_fixture_plays_back_as_recorded():
    assert await replay(FIXTURE) is None


SESSIONS = {
    "portable": (WEATHER, PORTABLE),
    "upfront": (WEATHER[1:], {"env": {"ENABLE_TOOL_SEARCH": "false"}}),
    "preloaded": (WEATHER[1:], {"tool_search": ToolSearch(encoder=None, preload=["get_*"])}),
    "always loaded": (WEATHER, {"mcp_servers": {"shop": server(always_load=True)}}),
    "guesses": ([call("get_forecast"), call(FORECAST), call("nothing"), "Done."], {}),
    "filters": (
        [[search("server:shop +email send"), search("server:shop")], call(EMAIL), "Ok"],
        {},
    ),
    "hidden tool": ([call(EMAIL), "Sorry."], {"disallowed_tools": [EMAIL]}),
    "odd names": (
        [search("weather"), "Found."],
        {"mcp_servers": {"my shop": server({"get.forecast": "Get the weather."})}},
    ),
    "turn limit": ([*WEATHER[:2], "Next."], {"max_turns": 2, "prompts": ["Go.", "More."]}),
    "budget": ([search("weather"), search("email")], {"max_budget_usd": 1e-9, "prompts": "AB"}),
    "outage": ([search("weather"), http_error(400), "Back."], {"prompts": "AB"}),
    "cut off": ([cut_off([say("Half")]), "Done."], {"prompts": "AB"}),
    "manual compaction": (
        [*WEATHER, "Fine.", call(FORECAST), "Done."],
        {"prompts": [*"AB", None, "C"]},
    ),
    "overflow": ([*WEATHER, http_error(400, "prompt is too long"), "Done."], {"prompts": "AB"}),
}


@pytest.mark.parametrize(("script", "options"), SESSIONS.values(), ids=SESSIONS)
async def test_a_session_plays_back_against_its_own_catalog(script, options):
    assert await replay(await record(script, **options)) is None


async def test_a_long_session_compacts_where_it_did():
    chance = random.Random(1)

    async def handler(name, args):
        return text("word " * chance.randint(1, 700))

    def play(_):
        name = chance.choice(list(SHOP))
        steps = [search(name.replace("_", " ")), call(f"mcp__shop__{name}"), call(name, text=3)]
        return [think("t" * chance.randint(1, 900)), *chance.sample(steps, 2)]

    options = {"mcp_servers": {"shop": server(handler=handler)}, "context_window": 8000}
    log = await record(play, "AB", max_turns=15, **options)
    assert sum(isinstance(event, events.ToolsUnloaded) for event in log) > 1
    assert await replay(log) is None


async def test_a_log_that_stops_in_mid_call_plays_back():
    log = fixture()
    started = next(it for it in log if isinstance(it, events.CallStarted))
    assert await replay(log[: started.seq]) is None


async def test_the_real_apis_thinking_is_signed_anew():
    log = await record(WEATHER)
    reply = next(it for it in log if isinstance(it, events.ModelReplied))
    thoughts = (
        {"type": "thinking", "thinking": "Hm.", "signature": "E" * 800},
        {"type": "redacted_thinking", "data": "E" * 300},
    )
    log[reply.seq - 1] = replace(reply, content=(*thoughts, *reply.content[1:]))
    assert await replay(log) is None


async def test_no_tool_runs_whatever_the_options_allow(tmp_path):
    ran, mark = [], tmp_path / "mark"
    script = [*WEATHER[:2], call("Bash", command=f"touch {mark}"), "Done."]
    rights = {"tools": ["Bash"], "permission_mode": "bypassPermissions", "cwd": tmp_path}
    log = await record(script, **rights)
    mark.unlink()
    assert await replay(log) is None
    assert await replay(log, today(ran=ran, **rights)) is None
    assert not ran and not mark.exists()


async def test_a_tool_that_is_no_longer_found_is_a_divergence():
    log = await record(WEATHER)
    assert await replay(log, today()) is None
    found = await replay(log, today({"get_forecast": "Predict sales.", "sky": "The weather."}))
    assert (found.recorded, found.replayed) == (f"loaded {FORECAST}", "loaded mcp__shop__sky")
    assert log[found.seq - 1].name == "ToolSearch" and f"Event {found.seq}" in str(found)
    found = await replay(log, today({"get_forecast": "Predict sales."}))
    assert "No tool was loaded." in found.replayed


async def test_a_rule_that_now_stops_a_call_is_a_divergence():
    found = await replay(await record(WEATHER), today(allowed_tools=[INVOICE]))
    assert FORECAST in found.subject and found.recorded == "ran"
    assert found.replayed.startswith("no tool ran")


async def test_a_rule_that_now_lets_a_call_through_is_a_divergence():
    ran = []
    found = await replay(await record(WEATHER, allowed_tools=[]), today(ran=ran))
    assert found.replayed == "ran" and not ran


async def test_the_log_answers_in_place_of_the_approval_callback():
    async def waits_for_a_person(*_):
        await trio.sleep_forever()

    options = today(allowed_tools=[], can_use_tool=waits_for_a_person)
    assert await replay(await record(WEATHER), options) is None


@pytest.mark.parametrize(
    ("options", "replayed"),
    [
        (PORTABLE, "sent in portable mode"),
        ({"max_turns": 1}, "the run ended: max_turns"),
        ({"context_window": 1000}, "after a compaction"),
    ],
)
async def test_other_options_are_a_divergence(options, replayed):
    assert replayed in (await replay(await record(WEATHER), today(**options))).replayed


async def test_an_unloading_that_the_actors_would_not_make_is_a_divergence():
    found = await replay(edited(events.ToolsUnloaded, names=(EMAIL,)))
    assert FORECAST in found.replayed and FORECAST not in found.recorded


async def test_a_log_without_a_reply_is_refused():
    with pytest.raises(ConfigError, match="nothing to replay"):
        await replay(fixture()[:6])
