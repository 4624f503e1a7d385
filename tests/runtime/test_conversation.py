"""Search, load, call: one run at a time, through the real SDK and the strict fake."""

import contextlib
import json

import anyio
import pytest
import trio

from tests.kit import (
    EMAIL,
    FORECAST,
    INVOICE,
    SHOP,
    agent,
    collect,
    declared,
    events_of,
    on_both_loops,
    raw_server,
    results,
    said,
    server,
    system,
    text,
)
from tests.servers.web import WebServer
from toolcrib import (
    AssistantMessage,
    StreamEvent,
    ToolAnnotations,
    ToolSearch,
    ToolUseBlock,
    events,
)
from toolcrib.testing import Turn, call, cut_off, http_error, say, search, think

SERVER_TOOL = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}}
PAUSE = Turn(SERVER_TOOL, stop_reason="pause_turn")


@on_both_loops
async def test_a_search_loads_a_tool_which_then_runs():
    ran = []
    script = [search("weather forecast"), call(FORECAST, text="Oslo"), "Rain."]
    async with agent(script, mcp_servers={"shop": server(ran=ran)}) as it:
        messages = await it.ask()
    assert ran == [("get_forecast", {"text": "Oslo"})]
    assert messages[0].subtype == "init" and FORECAST in messages[0].data["tools"]
    end = messages[-1]
    assert (end.subtype, end.result, end.num_turns, end.is_error) == ("success", "Rain.", 3, False)
    assert end.total_cost_usd > 0 and end.usage["cache_read_input_tokens"] > 0
    [reference] = it.bodies[1]["messages"][-1]["content"][0]["content"]
    assert reference == {"type": "tool_reference", "tool_name": FORECAST}


async def test_definitions_stay_out_of_the_context_by_default():
    async with agent(["Hello."]) as it:
        await it.ask()
    assert declared(it.bodies[0]) == ["ReadResult", "ToolSearch", "DeferredToolPlaceholder"]
    assert not any(description in json.dumps(it.bodies[0]) for description in SHOP.values())


async def test_the_model_gets_an_overview_outside_the_system_prompt():
    servers = {"shop": server(), "wiki": raw_server("--instructions", "Pages are in Markdown.")}
    async with agent(["Hello."], mcp_servers=servers, system_prompt="Be brief.") as it:
        await it.ask()
    overview = it.bodies[0]["messages"][0]["content"][0]["text"]
    assert all(name in overview for name in SHOP) and "Pages are in Markdown." in overview
    assert [block["text"] for block in it.bodies[0]["system"]] == ["Be brief."]


async def test_a_search_loads_five_at_most_and_names_the_next():
    reports = {f"sales_report_{n}": "Build a sales report." for n in "abcdefghijkl"}
    script = [search("sales report"), search("sales report", max_results=7), "Done."]
    async with agent(script, mcp_servers={"shop": server(reports)}) as it:
        messages = await it.ask()
    assert [len(load["names"]) for load in system(messages, "tools_loaded")] == [5, 7]
    assert said(results(messages)[0]).count("mcp__shop__") == 7


async def test_a_search_covers_remote_and_in_process_servers():
    script = [search("repeat the text"), search("create invoice"), "Done."]
    async with agent(script, mcp_servers={"shop": server(), "raw": raw_server()}) as it:
        first, second = system(await it.ask(), "tools_loaded")
    assert (first["names"][0], second["names"][0]) == ("mcp__raw__echo", INVOICE)


async def test_a_catalog_of_ten_thousand_tools_makes_a_small_first_request():
    script = [search("select:echo"), call("mcp__big__echo", text="hi"), "Done."]
    async with agent(
        script, mcp_servers={"big": raw_server("--generate", 10_000, "--controls")}
    ) as it:
        await it.runtime.warm()
        messages = await it.ask()
    assert messages[0].data["mcp_servers"][0]["tools"] > 10_000
    assert len(it.api.requests[0].raw) < 10_000
    assert said(results(messages)[1]) == "hi"


async def test_a_search_that_fits_nothing_says_what_exists():
    async with agent([search("zzzqqq"), "No."]) as it:
        [result] = results(await it.ask())
    assert not result.is_error and "No tool was loaded" in said(result) and "shop" in said(result)


async def test_a_search_waits_for_a_server_that_is_still_starting(tmp_path, monkeypatch):
    monkeypatch.setattr("toolcrib_actors.conversation.prepare._OVERVIEW_PATIENCE", 0)
    gate = tmp_path / "gate"
    script = [lambda _: gate.touch() or search("repeat the text"), "Done."]
    servers = {"shop": server(), "slow": raw_server("--wait-for", gate)}
    async with agent(script, mcp_servers=servers, disallowed_tools=["mcp__shpo"]) as it:
        messages = await it.ask()
    assert messages[0].data["unmatched_rules"] == ["mcp__shpo"]
    assert "is still starting" in json.dumps(it.bodies[0])
    assert system(messages, "tools_loaded")[0]["names"][0] == "mcp__slow__echo"


async def test_a_server_added_later_holds_up_only_a_search_that_finds_nothing(tmp_path):
    gate = tmp_path / "gate"
    script = [search("weather"), lambda _: gate.touch() or search("select:echo"), "Done."]
    async with agent(script) as it, trio.open_nursery() as nursery:
        nursery.start_soon(it.runtime.add_server, "slow", raw_server("--wait-for", gate))
        await trio.testing.wait_all_tasks_blocked()
        first, second = system(await it.ask(), "tools_loaded")
    assert (first["names"], second["names"]) == ([FORECAST], ["mcp__slow__echo"])


async def test_the_model_and_the_host_hear_why_a_server_failed(caplog):
    servers = {"shop": server(), "gone": {"command": "no-such-program"}, "odd": {"args": []}}
    async with agent([search("weather"), "Done."], mcp_servers=servers) as it:
        messages = await it.ask()
    statuses = {it["name"]: it["status"] for it in messages[0].data["mcp_servers"]}
    assert statuses == {"shop": "connected", "gone": "failed", "odd": "failed"}
    assert "no-such-program" in said(results(messages)[0])
    assert "no-such-program" in caplog.text and "match no tool" not in caplog.text


async def test_tools_announced_during_a_call_are_found_by_the_next_search():
    script = [
        search("select:add_tool"),
        call("mcp__raw__add_tool", name="juggle_torches"),
        search("juggle torches"),
        "Done.",
    ]
    async with agent(script, mcp_servers={"raw": raw_server()}) as it:
        messages = await it.ask()
    assert system(messages, "tools_loaded")[1]["names"] == ["mcp__raw__juggle_torches"]
    assert not system(messages, "reset")


async def test_a_loaded_tool_stays_declared_after_its_server_leaves():
    script = [search("weather"), "Found.", call(FORECAST), "Gone."]
    async with agent(script) as it, it.runtime.session() as session:
        await collect(session.query("Find it."))
        await it.runtime.remove_server("shop")
        [result] = results(await collect(session.query("Call it.")))
    assert result.is_error and "no longer available" in said(result)
    assert FORECAST in declared(it.bodies[-1]) and "has left" in json.dumps(it.bodies[-1])


async def test_a_new_definition_of_a_loaded_tool_costs_one_reset():
    script = [[think("hm"), search("weather")], "Found.", "Again.", "And again."]
    async with agent(script) as it, it.runtime.session() as session:
        await collect(session.query("Find it."))
        await it.runtime.remove_server("shop")
        await it.runtime.add_server("shop", server({"get_forecast": "Now in Kelvin."}))
        await collect(session.query("Go on."))
        await collect(session.query("Go on."))
    assert [it.reason for it in events_of(session.id, events.Reset)] == [
        "start",
        "a loaded tool changed",
    ]
    assert it.bodies[-1]["tools"][-1]["description"] == "Now in Kelvin."


@on_both_loops
async def test_parallel_calls_overlap_and_their_results_keep_the_order():
    email_sent = anyio.Event()

    async def handler(name, args):
        await email_sent.wait() if name == "get_forecast" else email_sent.set()
        return text(name)

    script = [search("select:get_forecast,send_email"), [call(FORECAST), call(EMAIL)], "Done."]
    async with agent(script, mcp_servers={"shop": server(handler=handler)}) as it:
        await it.ask()
    answers = it.bodies[-1]["messages"][-1]["content"]
    assert [block["content"][0]["text"] for block in answers] == ["get_forecast", "send_email"]


async def test_thinking_goes_back_intact():
    async with agent([[think("Let me look."), search("weather")], "Done."]) as it:
        messages = await it.ask()
    thought = next(it for it in messages if isinstance(it, AssistantMessage)).content[0]
    sent = it.bodies[1]["messages"][1]["content"][0]
    assert (sent["thinking"], sent["signature"]) == ("Let me look.", thought.signature)


async def test_a_tool_that_nothing_approves_does_not_run():
    ran = []
    script = [search("select:send_email"), call(EMAIL, text="x"), "Sorry."]
    options = {"mcp_servers": {"shop": server(ran=ran)}, "allowed_tools": [FORECAST]}
    async with agent(script, **options) as it:
        messages = await it.ask()
    assert not ran and results(messages)[1].is_error
    [denial] = messages[-1].permission_denials
    assert (denial["tool_name"], denial["tool_input"]) == (EMAIL, {"text": "x"})


async def test_a_denied_tool_is_absent_everywhere_and_refused():
    ran = []
    script = [search("send an email"), search("server:shop"), call(EMAIL), "Sorry."]
    options = {"mcp_servers": {"shop": server(ran=ran)}, "disallowed_tools": [EMAIL, "mcp__shpo"]}
    async with agent(script, **options) as it:
        messages = await it.ask()
    assert "send_email" not in json.dumps(it.bodies[2]) and not ran
    assert "not available" in said(results(messages)[-1])
    assert messages[0].data["unmatched_rules"] == ["mcp__shpo"]


@pytest.mark.parametrize("guess", [FORECAST, "get_forecast"])
async def test_a_guessed_call_does_not_run_and_one_retry_is_enough(guess):
    ran = []
    script = [call(guess, city=1), call(FORECAST, text="Oslo"), "Done."]
    async with agent(script, mcp_servers={"shop": server(ran=ran)}) as it:
        first, second = results(await it.ask())
    assert first.is_error and '"text":{"type":"string"}' in said(first) and not second.is_error
    assert ran == [("get_forecast", {"text": "Oslo"})]


async def test_a_call_beside_the_search_that_loads_it_is_still_a_guess():
    ran = []
    async with agent(
        [[search("weather"), call(FORECAST)], "Done."], mcp_servers={"shop": server(ran=ran)}
    ) as it:
        await it.ask()
    assert not ran


async def test_input_that_breaks_the_schema_never_reaches_the_tool():
    ran = []
    script = [
        search("weather"),
        call(FORECAST, text=3),
        call("ToolSearch"),
        call("nonsense"),
        "Oh.",
    ]
    async with agent(script, mcp_servers={"shop": server(ran=ran)}) as it:
        _, wrong_type, no_query, no_tool = results(await it.ask())
    assert not ran and "string" in said(wrong_type) and "query" in said(no_query)
    assert "no tool named nonsense" in said(no_tool)


async def test_an_oversized_result_is_previewed_and_can_be_searched_after_resuming():
    async def handler(name, args):
        return text("hay\n" * 500_000 + "the needle\n")

    def read_it(body):
        stored = body["messages"][4]["content"][0]["tool_use_id"]
        return call("ReadResult", id=stored, search="needle")

    script = [search("weather"), call(FORECAST), "Big.", read_it, "Found."]
    async with agent(script, mcp_servers={"shop": server(handler=handler)}) as it:
        first = await it.ask()
        [found] = results(await it.ask(resume=first[-1].session_id, fork_session=True))
    assert len(it.api.requests[-1].raw) < 20_000 and "the needle" in said(found)


async def test_configured_secrets_reach_neither_the_model_nor_the_log():
    secret = "tok-0123456789abcdef"
    script = [
        search("select:environment"),
        call("mcp__raw__environment"),
        call("Bash", command="env"),
        "Done.",
    ]
    options = {
        "mcp_servers": {"raw": raw_server() | {"env": {"API_TOKEN": "${MY_TOKEN}"}}},
        "env": {"MY_TOKEN": secret},
        "tools": ["Bash"],
        "allowed_tools": ["mcp__raw", "Bash"],
    }
    async with agent(script, **options) as it:
        messages = await it.ask()
    _, from_server, from_shell = map(said, results(messages))
    assert "API_TOKEN" in from_server and "PATH=" in from_shell
    assert "MY_TOKEN" not in from_shell and "ANTHROPIC_API_KEY" not in from_shell
    assert secret not in json.dumps(it.bodies) + repr(events_of(messages[-1].session_id))


@pytest.mark.parametrize("preload", [["mcp__shop__get_*"], ["get_forecast"], "auto"])
@pytest.mark.parametrize("model", ["claude-sonnet-5-5", "claude-3-5-haiku-20241022"])
async def test_preloading_saves_the_search_round(preload, model):
    settings = ToolSearch(encoder=None, preload=preload, fallback="portable")
    async with agent([call(FORECAST), "Rain."], tool_search=settings, model=model) as it:
        [result] = results(await it.ask("Get the weather forecast for a city."))
    assert not result.is_error and SHOP["get_forecast"] in json.dumps(it.bodies[0])


async def test_a_ranker_that_raises_fails_the_search_and_not_the_run():
    def ranker(query, tools):
        raise RuntimeError("out of luck")

    async with agent(
        [search("weather"), "Hm."], tool_search=ToolSearch(encoder=None, ranker=ranker)
    ) as it:
        messages = await it.ask()
    assert results(messages)[0].is_error and messages[-1].subtype == "success"


async def test_editing_a_message_does_not_edit_the_history():
    async with agent([[think("hm"), search("weather")], "Done."]) as it:
        async for message in it.runtime.query("Go."):
            for block in getattr(message, "content", []):
                if isinstance(block, ToolUseBlock):
                    block.input["query"] = "edited"
    assert "edited" not in json.dumps(it.bodies)


async def test_partial_messages_stream_before_the_whole_one():
    async with agent(["Hello there."], include_partial_messages=True) as it:
        messages = await it.ask()
    deltas = [it.event.get("delta", {}) for it in messages if isinstance(it, StreamEvent)]
    assert "".join(delta.get("text", "") for delta in deltas) == "Hello there."
    assert isinstance(messages[-2], AssistantMessage)


@pytest.mark.parametrize(
    ("script", "options", "subtype", "reason"),
    [
        ([Turn("Stop", stop_reason="stop_sequence")], {}, "success", "completed"),
        ([PAUSE, "Done"], {}, "success", "completed"),
        ([Turn([], stop_reason="end_turn")], {}, "success", "completed"),
        ([[say(" "), search("weather")], "Done"], {}, "success", "completed"),
        ([cut_off("Half")], {}, "error_during_execution", "max_tokens"),
        ([cut_off(think("Half"))], {}, "error_during_execution", "max_tokens"),
        ([Turn(search("x"), stop_reason="refusal")], {}, "error_during_execution", "refusal"),
        ([PAUSE] * 11, {}, "error_during_execution", "pause_turn"),
        ([http_error(400, "Nope")], {}, "error_during_execution", "api_error"),
        ([search("x")] * 2, {"max_turns": 2}, "error_max_turns", "max_turns"),
        ([search("x")], {"max_budget_usd": 1e-6}, "error_max_budget_usd", "max_budget"),
    ],
)
async def test_however_a_run_ends_the_conversation_can_go_on(script, options, subtype, reason):
    async with agent([*script, "Next."], **options) as it, it.runtime.session() as session:
        end = (await collect(session.query("Go.")))[-1]
        again = (await collect(session.query("Again.")))[-1]
    assert (end.subtype, end.terminal_reason, end.is_error) == (
        subtype,
        reason,
        subtype != "success",
    )
    assert again.result == "Next."


async def test_a_rejected_thinking_block_is_dropped_once():
    rejection = "messages.1.content.0: Invalid `signature` in `thinking` block."
    script = [[think("hm"), search("weather")], http_error(400, rejection), "Done."]
    async with agent(script) as it:
        assert (await it.ask())[-1].result == "Done."
    assert "thinking" not in json.dumps(it.bodies[-1]["messages"])


async def test_an_image_that_the_api_refuses_does_not_poison_the_session():
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "?"}}
    async with agent(["I see nothing."], may_reject=True) as it:
        messages = await it.ask([image, {"type": "text", "text": "What is this?"}])
    assert messages[-1].result == "I see nothing." and len(it.api.rejections) == 1
    assert "image" in system(messages, "reset")[0]["reason"]


async def test_another_400_that_mentions_an_image_is_reported_as_it_is():
    async with agent([http_error(400, "tools.3: mcp__shop__image is odd, as an image")]) as it:
        end = (await it.ask())[-1]
    assert end.api_error_status == 400 and "is odd" in end.errors[0]


async def test_the_five_actors_are_tasks_of_their_own():
    def names(task):
        children = (child for nursery in task.child_nurseries for child in nursery.child_tasks)
        frames = {frame.f_code.co_name for frame, _ in task.iter_await_frames()}
        yield frames & {"conversation", "catalog", "searcher", "compactor", "connection"}
        for child in children:
            yield from names(child)

    async with agent([]) as it, it.runtime.session():
        await trio.testing.wait_all_tasks_blocked()
        found = [actors for actors in names(trio.lowlevel.current_root_task()) if actors]
    assert len(found) == len(set.union(*found)) == 5


async def test_a_tools_own_metadata_is_honoured():
    meta = {
        "anthropic/searchHint": "pyrotechnics",
        "anthropic/requiresUserInteraction": True,
    }
    script = [
        call("mcp__raw__add_tool", name="launch", _meta=meta),
        search("pyrotechnics"),
        call("mcp__raw__launch"),
        "Done.",
    ]
    options = {
        "mcp_servers": {"raw": raw_server()},
        "tool_search": ToolSearch(encoder=None, preload=["add_tool"]),
    }
    async with agent(script, **options) as it:
        messages = await it.ask()
    assert [denial["tool_name"] for denial in messages[-1].permission_denials] == [
        "mcp__raw__launch"
    ]


async def test_a_tool_that_the_servers_entry_disables_does_not_exist():
    ran = []
    servers = {"shop": server(ran=ran) | {"disabledTools": ["send_email"]}}
    async with agent([call(EMAIL), "Oh."], mcp_servers=servers) as it:
        messages = await it.ask()
    assert "no tool named" in said(results(messages)[0]) and not ran


@pytest.mark.parametrize("last", ["Done.", cut_off(search("weather"))])
async def test_attempts_that_were_paid_for_and_discarded_count(last):
    wasted = Turn(search("weather"), stop_reason="max_tokens", input_tokens=100_000)
    async with agent([wasted, last]) as it:
        end = (await it.ask())[-1]
    assert end.usage["input_tokens"] >= 100_000 and end.total_cost_usd > 0.2


async def test_after_resuming_a_loaded_tool_waits_for_its_server_to_start(monkeypatch):
    from mcp.server.mcpserver import MCPServer

    monkeypatch.setattr("toolcrib_actors.conversation.prepare._OVERVIEW_PATIENCE", 0)
    may_start = trio.Event()

    @contextlib.asynccontextmanager
    async def lifespan(_):
        await may_start.wait()
        yield

    slow = MCPServer("shop", lifespan=lifespan)
    slow.tool(name="get_forecast")(lambda: "Rain")
    async with agent([search("weather"), "Found."]) as it:
        session_id = (await it.ask())[-1].session_id
    servers = {"shop": {"type": "sdk", "instance": slow}}

    async def start_once_the_call_waits():
        await trio.testing.wait_all_tasks_blocked()
        may_start.set()

    async with (
        agent([call(FORECAST), "Done."], mcp_servers=servers) as it,
        it.runtime.query("Go.", resume=session_id) as stream,
        trio.open_nursery() as nursery,
    ):
        while not isinstance(await anext(stream), AssistantMessage):
            pass
        nursery.start_soon(start_once_the_call_waits)
        [result] = results(await collect(stream))
    assert said(result) == "Rain"


async def test_a_token_that_auth_obtains_is_redacted_too():
    async def token():
        return "fresh-token-0123"

    script = [search("select:header"), call("mcp__web__header", name="authorization"), "Done."]
    with WebServer() as web:
        async with agent(script, mcp_servers={"web": web.config | {"auth": token}}) as it:
            messages = await it.ask()
    assert said(results(messages)[-1]) == "Bearer [redacted]"


async def test_a_tool_can_lower_its_own_result_limit():
    shop = server(annotations=ToolAnnotations(readOnlyHint=True, maxResultSizeChars=10))
    async with agent([search("weather"), call(FORECAST), "."], mcp_servers={"shop": shop}) as it:
        assert "ReadResult" in said(results(await it.ask())[-1])


async def test_a_denied_server_is_absent_even_when_it_has_no_tools():
    options = {
        "mcp_servers": {"shop": server(), "payroll": {"command": "/no/such/payroll"}},
        "disallowed_tools": ["mcp__payroll"],
    }
    script = [search("salary"), call("mcp__payroll__pay"), "Done."]
    async with agent(script, **options) as it:
        messages = await it.ask()
    assert [entry["name"] for entry in messages[0].data["mcp_servers"]] == ["shop"]
    assert "/no/such" not in json.dumps(it.bodies)
