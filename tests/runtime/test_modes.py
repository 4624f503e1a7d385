"""The mode table, row by row, as the API sees it."""

import json
from itertools import pairwise

import pytest

from tests.kit import (
    FORECAST,
    SHOP,
    agent,
    collect,
    declared,
    events_of,
    options_for,
    raw_server,
    results,
    said,
    server,
    system,
)
from toolcrib import (
    AssistantMessage,
    ClaudeAgentOptions,
    ConfigError,
    PermissionResultAllow,
    Runtime,
    ToolSearch,
    events,
)
from toolcrib.engine import environment
from toolcrib.testing import FakeAPI, call, search, think

SWITCH, NO_BETAS = "ENABLE_TOOL_SEARCH", "CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS"
OLD_MODEL = "claude-3-5-haiku-20241022"
PORTABLE = ToolSearch(encoder=None, fallback="portable")


def bulk(tokens, **options):
    """A server whose definitions come to about so many tokens."""
    return server({f"bulk_{n}": "word " * 480 for n in range(tokens // 1000)}, **options)


def mode_on_the_wire(body):
    if any(tool.get("defer_loading") for tool in body.get("tools", [])):
        return "references"
    return "portable" if "CallTool" in declared(body) else "upfront"


async def chosen(**options):
    async with agent(["Hello."], **options) as it:
        [init] = system(await it.ask(), "init")
    assert init["tool_search"]["mode"] == mode_on_the_wire(it.bodies[0])
    assert (FORECAST in declared(it.bodies[0])) <= (init["tool_search"]["mode"] == "upfront")
    return init["tool_search"]["mode"]


@pytest.mark.parametrize(
    ("value", "mode"),
    [
        ("true", "references"),
        ("1", "references"),
        (" TRUE ", "references"),
        ("auto:0", "references"),
        ("false", "upfront"),
        ("0", "upfront"),
        ("auto", "upfront"),
        ("auto:100", "upfront"),
    ],
)
async def test_the_variable_turns_search_on_and_off(value, mode):
    assert await chosen(env={SWITCH: value}) == mode


@pytest.mark.parametrize("value", ["maybe", "auto:101", "auto:-1", "auto:", "auto:5%", "force"])
async def test_a_senseless_value_is_an_error_that_lists_the_valid_ones(value):
    with pytest.raises(ConfigError, match="true, false, auto, or auto:N"):
        await chosen(env={SWITCH: value})


def test_search_is_on_by_default_on_the_first_party_host():
    rules = environment.mode_rules({}, {}, provider="anthropic", proxied=False, fallback=None)
    assert not (rules.off or rules.auto_percent or rules.distrusts_host)


@pytest.mark.parametrize(
    ("value", "tokens", "mode"),
    [
        ("auto", 9000, "upfront"),
        ("auto", 11_000, "references"),
        ("auto:5", 4000, "upfront"),
        ("auto:5", 6000, "references"),
    ],
)
async def test_auto_searches_once_definitions_reach_a_share_of_the_window(value, tokens, mode):
    options = {"mcp_servers": {"a": bulk(tokens)}, "context_window": 100_000}
    assert await chosen(env={SWITCH: value}, **options) == mode


async def test_auto_adds_up_every_server_but_not_what_always_loads():
    options = {"env": {SWITCH: "auto"}, "context_window": 100_000}
    assert await chosen(mcp_servers={"a": bulk(6000), "b": bulk(6000)}, **options) == "references"
    for pinned in (bulk(6000) | {"alwaysLoad": True}, bulk(6000, always_load=True)):
        assert await chosen(mcp_servers={"a": bulk(6000), "b": pinned}, **options) == "upfront"


async def test_auto_counts_the_built_ins_that_load_on_demand():
    servers = {"raw": raw_server("--generate", 1)}
    options = {"env": {SWITCH: "auto:1"}, "context_window": 15_000, "mcp_servers": servers}
    assert await chosen(tools=[], **options) == "upfront"
    assert await chosen(tools=None, **options) == "references"


async def test_auto_measures_against_the_window_that_the_api_reports():
    options = {"env": {SWITCH: "auto"}, "model": "claude-next", "mcp_servers": {"a": bulk(6000)}}
    assert await chosen(fake={"window": 50_000}, **options) == "references"
    assert await chosen(fake={"window": 500_000}, **options) == "upfront"


async def test_core_tools_always_load_upfront_and_do_not_count():
    core = {"Bash", "Read", "Edit", "Write", "Glob", "Grep"}
    small = {"env": {SWITCH: "auto"}, "context_window": 10_000}
    assert await chosen(tools=None, **small) == "upfront"
    async with agent(["Hello."], tools=None) as it:
        await it.ask()
    assert core < {tool["name"] for tool in it.bodies[0]["tools"] if "defer_loading" not in tool}


async def test_a_tool_that_always_loads_needs_no_search():
    async with agent(
        [call(FORECAST), "Done."], mcp_servers={"shop": server(always_load=True)}
    ) as it:
        [result] = results(await it.ask())
    assert not result.is_error and FORECAST in declared(it.bodies[0])


async def test_a_late_server_that_crosses_the_threshold_turns_search_on_with_one_reset():
    script = [[think("hm"), call(FORECAST)], "One.", "Two.", "Three."]
    options = {"env": {SWITCH: "auto"}, "context_window": 100_000}
    async with agent(script, **options) as it, it.runtime.session() as session:
        await collect(session.query("Go."))
        await it.runtime.add_server("late", bulk(11_000))
        await collect(session.query("Go."))
        await it.runtime.remove_server("late")
        await collect(session.query("Go."))
    first, second = events_of(session.id, events.Reset)
    assert (first.mode, second.mode) == (
        "upfront",
        "references",
    ) and "100,000" in second.mode_reason


@pytest.mark.parametrize(
    ("model", "mode"),
    [
        (OLD_MODEL, "upfront"),
        ("claude-opus-4-1", "upfront"),
        ("claude-sonnet-4-20250514", "upfront"),
        ("claude-sonnet-4-5", "references"),
        ("claude-haiku-4-5-20251001", "references"),
        ("claude-opus-9", "references"),
        ("my-deployment", "references"),
    ],
)
async def test_an_unsupported_model_loads_upfront_whatever_the_variable_says(model, mode):
    assert await chosen(model=model) == mode


@pytest.mark.parametrize(
    ("model", "mode"),
    [("claude-sonnet-4@20250514", "upfront"), ("claude-sonnet-4-5@20250929", "references")],
)
async def test_on_vertex_the_generation_decides(model, mode):
    with FakeAPI(["Hello."]) as api:
        async with Runtime(options_for(api, env=api.env_for("vertex"), model=model)) as runtime:
            await collect(runtime.query("Go."))
    [request] = api.requests
    assert mode_on_the_wire(request.body) == mode
    assert ("tool-search" in str(request.headers) + str(request.body)) == (mode == "references")


@pytest.mark.parametrize("provider", ["anthropic", "vertex", "bedrock", "foundry"])
async def test_each_provider_completes_a_search_a_call_and_an_answer(provider):
    with FakeAPI([[think("hm"), search("weather")], call(FORECAST), "Rain."]) as api:
        async with Runtime(options_for(api, env=api.env_for(provider))) as runtime:
            messages = await collect(runtime.query("Go."))
    assert (messages[-1].result, said(results(messages)[1])) == ("Rain.", "get_forecast done")
    assert {request.provider for request in api.requests} == {provider} and not api.rejections


async def test_a_deployment_that_rejects_search_fails_one_request_and_then_loads_upfront():
    with FakeAPI(lambda _: "Hello.", reject_tool_search="foundry") as api:
        for _ in range(2):
            options = options_for(api, env=api.env_for("foundry"), model="rejecting-deployment")
            async with Runtime(options) as runtime:
                for _ in range(2):
                    assert (await collect(runtime.query("Go.")))[-1].result == "Hello."
    assert [mode_on_the_wire(it.body) for it in api.requests] == ["references", *["upfront"] * 4]


async def test_search_is_off_behind_another_host_unless_the_variable_is_set():
    assert await chosen(env={SWITCH: ""}) == "upfront"
    assert await chosen(env={SWITCH: "true"}) == "references"


async def test_only_managed_settings_override_the_betas_switch():
    env = {NO_BETAS: "1", SWITCH: "true"}
    assert await chosen(env=env) == "upfront"
    folder = environment.MANAGED_FOLDER / "managed-settings.d"
    folder.mkdir(parents=True)
    (folder / "search.json").write_text(json.dumps({"env": {SWITCH: "force"}}), "utf-8-sig")
    assert await chosen(env=env) == "references"
    assert environment.mode_rules(
        env, environment.managed_env(), provider="vertex", proxied=False, fallback=None
    ).off


async def test_denying_the_search_tool_turns_search_off():
    assert await chosen(disallowed_tools=["ToolSearch"]) == "upfront"


async def test_the_fallback_is_portable_when_the_tools_would_fill_half_the_window():
    options = {"model": OLD_MODEL, "context_window": 40_000}
    assert await chosen(mcp_servers={"a": bulk(19_000)}, **options) == "upfront"
    assert await chosen(mcp_servers={"a": bulk(21_000)}, **options) == "portable"
    fixed = ToolSearch(encoder=None, fallback="upfront")
    assert await chosen(mcp_servers={"a": bulk(21_000)}, tool_search=fixed, **options) == "upfront"
    assert await chosen(tool_search=PORTABLE, **options) == "portable"


async def test_with_search_off_tools_that_cannot_fit_stop_the_run_before_any_request():
    options = {
        "env": {SWITCH: "false"},
        "context_window": 10_000,
        "mcp_servers": {"a": bulk(11_000)},
    }
    async with agent([], **options) as it:
        [error] = (await it.ask())[-1].errors
    assert not it.bodies and "10,000" in error and "Turn tool search on" in error


async def test_in_portable_mode_rules_callbacks_and_messages_see_the_real_tool():
    asked = []

    async def approve(name, input, context):
        asked.append((name, input))
        return PermissionResultAllow(updated_input={"text": "Bergen"})

    ran = []
    script = [search("weather"), call(FORECAST, text="Oslo"), call("CallTool", name=3), "Done."]
    options = {
        "mcp_servers": {"shop": server(ran=ran)},
        "allowed_tools": [],
        "can_use_tool": approve,
    }
    async with agent(script, model=OLD_MODEL, tool_search=PORTABLE, **options) as it:
        messages = await it.ask()
    assert (asked, ran) == ([(FORECAST, {"text": "Oslo"})], [("get_forecast", {"text": "Bergen"})])
    assert [it for it in messages if isinstance(it, AssistantMessage)][1].content[
        0
    ].name == FORECAST
    assert results(messages)[2].is_error
    assert SHOP["get_forecast"] in json.dumps(it.bodies[1]["messages"])
    assert (
        "tool_reference" not in json.dumps(it.bodies)
        and it.bodies[0]["tools"] == it.bodies[-1]["tools"]
    )


@pytest.mark.parametrize("options", [{}, {"env": {SWITCH: ""}, "tool_search": PORTABLE}])
async def test_every_request_of_a_long_conversation_reuses_the_whole_cached_prefix(options):
    script = []
    for name in list(SHOP)[:5]:
        crowd = [call(f"mcp__shop__{name}") for _ in range(25)]  # past the cache's lookback
        script += [[think("hm"), search(f"select:{name}")], crowd, *crowd[:3], "Done."]
    async with (
        agent(script, system_prompt="Be brief.", **options) as it,
        it.runtime.session() as session,
    ):
        for number in range(5):
            if number == 2:
                await it.runtime.add_server("late", server({"juggle": "Juggle."}))
            await collect(session.query("Go."))
    usages = [request.usage for request in it.api.requests]
    assert len(usages) == 30 and "juggle" in json.dumps(it.bodies[-1])
    for before, after in pairwise(usages):
        cached = before["cache_read_input_tokens"] + before["cache_creation_input_tokens"]
        assert (after["cache_read_input_tokens"], before["input_tokens"]) == (cached, 0)


async def test_resources_are_listed_and_read_through_tools_that_load_on_demand():
    script = [
        search("select:ListMcpResourcesTool,ReadMcpResourceTool"),
        call("ListMcpResourcesTool"),
        call("ReadMcpResourceTool", server="raw", uri="memo://greeting"),
        "Done.",
    ]
    options = {
        "mcp_servers": {"raw": raw_server()},
        "tools": None,
        "permission_mode": "bypassPermissions",
    }
    async with agent(script, **options) as it:
        _, listed, read = map(said, results(await it.ask()))
    assert "ListMcpResourcesTool" not in declared(it.bodies[0])
    assert "memo://greeting" in listed and "Hello." in read


async def test_options_reach_the_request():
    prompt = {"type": "preset", "preset": "claude_code", "append": "Tools: billing, weather."}
    options = {"system_prompt": prompt, "thinking": {"type": "adaptive"}, "effort": "low"}
    async with agent(["Hello."], env={"ANTHROPIC_MODEL": "claude-opus-5-5"}, **options) as it:
        await it.ask()
    [body] = it.bodies
    assert body["system"][0]["text"].startswith("You are an agent")
    assert body["system"][0]["text"].endswith("Tools: billing, weather.")
    assert (body["model"], body["thinking"]) == ("claude-opus-5-5", {"type": "adaptive"})
    assert body["output_config"] == {"effort": "low"}


async def test_an_unknown_price_gives_no_cost_and_refuses_a_budget():
    async with agent(["Hello."], model="claude-next") as it:
        assert (await it.ask())[-1].total_cost_usd is None
        with pytest.raises(ConfigError, match="price of claude-next is unknown"):
            await it.ask(max_budget_usd=1)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"hooks": {}}, "hooks"),
        ({"setting_sources": ["project"]}, "setting_sources"),
        ({"tools": ["WebFetch"]}, "Bash, Read"),
        ({"system_prompt": {"type": "preset"}}, "system_prompt"),
        ({"effort": "lots"}, "effort"),
        ({"max_turns": 0}, "max_turns"),
        ({"cwd": "no-such-folder"}, "cwd"),
        ({"env": {"MAX_MCP_OUTPUT_TOKENS": "many"}}, "MAX_MCP_OUTPUT_TOKENS"),
    ],
)
async def test_an_option_that_cannot_be_honoured_is_an_error(options, named):
    with pytest.raises(ConfigError, match=named):
        async with Runtime(ClaudeAgentOptions(**options)):
            pass
