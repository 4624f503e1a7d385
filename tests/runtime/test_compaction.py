import json

import pytest
import trio

from tests.kit import (
    EMAIL,
    FORECAST,
    INVOICE,
    agent,
    collect,
    declared,
    events_of,
    results,
    server,
    system,
    text,
)
from toolcrib import ClaudeSDKError, ModelError, ToolSearch, events
from toolcrib.testing import Turn, call, hang, http_error, search, think

WINDOW = {"context_window": 20_000, "fake": {"window": 20_000}}
LONG = "Some words. " * 400


def summaries(it):
    return [request for request in it.api.requests if request.is_summary]


async def test_a_tool_stays_loaded_until_the_messages_that_found_it_are_compacted():
    script = [
        *(search("select:get_forecast,send_email"), LONG),
        *(call(FORECAST), LONG),
        *([think("hm"), search("select:send_email,create_invoice")], "Found."),
        *([call(FORECAST), call(EMAIL), call(INVOICE)], "Done."),
    ]
    async with agent(script) as it, it.runtime.session() as session:
        await collect(session.query("First."))
        assert not results(await collect(session.query("Second.")))[0].is_error
        await collect(session.query("Third."))
        assert await session.compact()
        assert session.context().loaded_tools == [EMAIL, INVOICE]
        outcomes = {
            it.tool_use_id: it.is_error for it in results(await collect(session.query("Last.")))
        }
    after = it.bodies[-2]
    assert [event.names for event in events_of(session.id, events.ToolsUnloaded)] == [(FORECAST,)]
    assert FORECAST not in declared(after) and sorted(outcomes.values()) == [False, False, True]
    sent = json.dumps(after["messages"])
    assert f"search again before calling: {FORECAST}" in sent and "<tool-catalog>" in sent
    assert "A scripted summary" in sent and "Third." in sent
    assert "First." not in sent and "thinking" not in sent
    assert "First." in summaries(it)[0].raw.decode()


async def test_compaction_starts_when_reported_usage_nears_the_window():
    script = [search("weather"), Turn(call(FORECAST), input_tokens=170_000), "Done."]
    async with agent(script, context_window=200_000) as it:
        messages = await it.ask()
    [boundary] = system(messages, "compact_boundary")
    assert boundary["compact_metadata"]["trigger"] == "auto" and messages[-1].result == "Done."
    assert system(messages, "tools_unloaded") == [{"names": [FORECAST]}]
    assert [block["type"] for block in it.bodies[-1]["messages"][-1]["content"]] == ["tool_result"]


async def test_a_preloaded_tool_unloads_with_its_prompt():
    settings = ToolSearch(encoder=None, preload=["get_forecast"])
    async with (
        agent([LONG, "Two.", "Three."], tool_search=settings) as it,
        it.runtime.session() as session,
    ):
        await collect(session.query("First."))
        await collect(session.query("Second."))
        await session.compact()
        await collect(session.query("Third."))
    assert [FORECAST in declared(body) for body in it.bodies] == [True, True, False]


async def test_a_request_that_is_too_long_is_compacted_in_parts_and_retried():
    """The real window is a tenth of the configured one, so even the summary request overflows."""
    async with (
        agent(
            lambda _: LONG, context_window=200_000, fake={"window": 20_000}, may_reject=True
        ) as it,
        it.runtime.session() as session,
    ):
        for _ in range(3):
            await collect(session.query(LONG))
        end = (await collect(session.query("word " * 7000)))[-1]
    assert end.subtype == "success"
    assert [event.trigger for event in events_of(session.id, events.Compacted)] == ["overflow"]


async def test_a_history_too_large_for_one_request_is_summarised_in_parts():
    async with agent(lambda _: "Fine.", fake={"window": 1_000_000}) as it:
        async with it.runtime.session() as session:
            for number in range(12):
                await collect(session.query(f"Part {number}. {LONG}"))
        end = (await it.ask(resume=session.id, context_window=10_000))[-1]
    sent = "".join(request.raw.decode() for request in summaries(it))
    assert end.subtype == "success" and len(summaries(it)) > 5 and "<summary-so-far>" in sent
    assert all(f"Part {number}." in sent for number in range(11))


async def test_a_failed_summary_falls_back_to_excerpts():
    script = [search("weather"), Turn(call(FORECAST), input_tokens=19_000), "Done."]
    async with agent(script, context_window=20_000, fake={"summary": http_error(400)}) as it:
        end = (await it.ask("Remember the milk."))[-1]
    assert end.result == "Done." and "Remember the milk." in json.dumps(it.bodies[-1])
    assert events_of(end.session_id, events.Compacted)[0].failure


async def test_a_failed_summary_on_request_loses_nothing():
    async with (
        agent([LONG, "Two."], fake={"summary": http_error(400)}) as it,
        it.runtime.session() as session,
    ):
        assert not await session.compact()
        await collect(session.query("First."))
        await collect(session.query("Second."))
        with pytest.raises(ModelError, match="Nothing was compacted"):
            await session.compact()
    assert not events_of(session.id, events.Compacted)


async def test_compaction_that_does_not_help_is_not_repeated():
    script = [*[Turn(search("weather"), input_tokens=19_000)] * 8, "Done."]
    async with agent(script, context_window=20_000) as it:
        assert (await it.ask())[-1].result == "Done."
    assert len(summaries(it)) == 1


async def test_a_prompt_that_can_never_fit_is_an_error_and_the_session_survives():
    async with agent(["Fine."], may_reject=True, **WINDOW) as it, it.runtime.session() as session:
        failed = (await collect(session.query(LONG * 40)))[-1]
        end = (await collect(session.query("Something short.")))[-1]
    assert (failed.terminal_reason, end.result) == ("prompt_too_long", "Fine.")


async def test_parallel_results_that_overflow_the_window_together_are_summarised():
    async def handler(name, args):
        return text(LONG)

    script = [search("weather"), [call(FORECAST) for _ in range(30)], "Done."]
    async with agent(script, mcp_servers={"shop": server(handler=handler)}, **WINDOW) as it:
        assert (await it.ask())[-1].result == "Done."


async def test_a_reply_that_fills_the_window_is_discarded_and_tried_again():
    full = Turn("Half a", stop_reason="model_context_window_exceeded")
    async with agent([search("weather"), call(FORECAST), full, "Done."]) as it:
        assert (await it.ask())[-1].result == "Done."
    assert "Half a" not in json.dumps(it.bodies)


async def test_an_outage_does_not_trade_the_history_for_excerpts():
    script = [search("weather"), Turn(call(FORECAST), input_tokens=17_000), "Done."]
    outage = {"summary": http_error(429, headers={"retry-after": "3600"})}
    async with agent(script, context_window=20_000, fake=outage) as it:
        end = (await it.ask())[-1]
    assert end.result == "Done." and summaries(it)
    assert not events_of(end.session_id, events.Compacted)


async def test_a_session_that_never_reached_the_model_has_nothing_to_compact():
    options = {"env": {"ENABLE_TOOL_SEARCH": "false"}, "context_window": 10}
    async with agent([], **options) as it, it.runtime.session() as session:
        for prompt in ("First.", "Second."):
            assert (await collect(session.query(prompt)))[-1].is_error
        assert not await session.compact()


async def test_an_interrupted_compaction_says_so_and_the_session_goes_on():
    async def interrupt():
        while not summaries(it):
            await trio.sleep(0.001)
        await session.interrupt()

    async with (
        agent([LONG, "Two.", "Three."], fake={"summary": hang()}) as it,
        it.runtime.session() as session,
        trio.open_nursery() as nursery,
    ):
        await collect(session.query("First."))
        await collect(session.query("Second."))
        nursery.start_soon(interrupt)
        with pytest.raises(ClaudeSDKError, match="interrupted"):
            await session.compact()
        assert (await collect(session.query("Third.")))[-1].result == "Three."
