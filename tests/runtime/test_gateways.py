"""Replies that the Claude API would never send, but a gateway in front of another model may."""

import math

import pytest

from tests.kit import FORECAST, agent, collect, events_of, results, server
from toolcrib import events
from toolcrib.model.failures import Transient
from toolcrib.model.turn import TurnBuilder
from toolcrib.replay.check import check
from toolcrib.testing import call, search


@pytest.mark.parametrize("id", ["call_0", "", "functions.get_forecast:0"])
async def test_calls_with_a_repeated_or_illegal_id_each_get_their_own_result(id):
    ran = []
    twins = [call(FORECAST, text=city) | {"id": id} for city in ("Oslo", "Rome")]
    script = [search("weather") | {"id": id}, twins, "Done."]
    async with agent(script, mcp_servers={"shop": server(ran=ran)}) as it:
        messages = await it.ask()
    assert messages[-1].result == "Done." and len(ran) == 2
    assert len({result.tool_use_id for result in results(messages)}) == 3
    assert check(events_of(messages[-1].session_id)) is None


@pytest.mark.parametrize("odd", [call(FORECAST, amount=math.nan), call("")])
async def test_a_call_that_could_not_be_sent_back_never_runs(odd):
    async with agent([search("weather"), odd, "Done."]) as it:
        messages = await it.ask()
    assert messages[-1].result == "Done." and len(results(messages)) == 1


def turn_of(block, stop_reason="end_turn"):
    turn = TurnBuilder("model")
    turn.add({"type": "content_block_start", "index": 0, "content_block": block})
    turn.add({"type": "message_delta", "delta": {"stop_reason": stop_reason}})
    turn.add({"type": "message_stop"})
    return turn.result()


@pytest.mark.parametrize("kind", ["text", "thinking"])
def test_a_block_that_never_gets_its_text_is_empty(kind):
    for block in ({"type": kind}, {"type": kind, kind: None}):
        assert turn_of(block).content == ({"type": kind, kind: ""},)


def test_a_stop_reason_that_a_log_could_not_hold_is_a_failed_attempt():
    with pytest.raises(Transient):
        turn_of({"type": "text", "text": "Hi"}, stop_reason={"type": "stop"})


async def test_an_event_that_cannot_be_folded_is_never_logged():
    async with agent(["Fine."]) as it:
        async with it.runtime.session() as session:
            with pytest.raises(IndexError):
                await session._hosted.session.journal.record(events.ToolsUnloaded(("a",)))
        stream = it.runtime.query("Go.", resume=session.id)
        assert (await collect(stream))[-1].result == "Fine."
