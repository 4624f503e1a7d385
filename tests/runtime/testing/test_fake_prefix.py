"""What depends on a request's prefix: thinking signatures and the prompt cache."""

import copy

import anthropic
import pytest

from tests.runtime.testing.requests import (
    CACHED,
    answered,
    ask,
    assistant,
    deferred,
    image,
    reference,
    result,
    text,
    tool,
    user,
)
from toolcrib.testing import FakeAPI, think

TOOLS = [tool("find"), deferred("a")]
BOUND = "bound to a different conversation"


@pytest.fixture
def api():
    with FakeAPI(lambda body: [think(f"Step {len(body['messages'])}"), "Done"]) as api:
        yield api


def extend(api, messages):
    reply = ask(api, messages, tools=TOOLS, system="Be brief")
    blocks = [block.to_dict(exclude_none=True) for block in reply.content]
    return [*messages, assistant(*blocks), user("More")]


@pytest.fixture
def history(api):
    """Turns 3, 5 and 7 have thinking."""
    return extend(api, extend(api, extend(api, answered(result(reference("a"))))))


def without_thinking(messages, *turns):
    messages = copy.deepcopy(messages)
    for turn in turns:
        del messages[turn]["content"][0]
    return messages


@pytest.mark.parametrize("turns", [(), (3,), (3, 5), (7,), (3, 7), (3, 5, 7)])
def test_thinking_may_be_dropped_from_the_start_or_the_end(api, history, turns):
    extend(api, extend(api, without_thinking(history, *turns)))
    assert not api.rejections


def test_thinking_may_not_be_dropped_from_the_middle(api, history):
    with pytest.raises(anthropic.BadRequestError, match=rf"messages\.7\.content\.0.*{BOUND}"):
        extend(api, without_thinking(history, 5))


@pytest.mark.parametrize("turn", [3, 7])
def test_dropped_thinking_may_not_be_restored(api, history, turn):
    later = extend(api, without_thinking(history, turn))
    later[turn] = history[turn]
    with pytest.raises(anthropic.BadRequestError, match=BOUND):
        extend(api, later)


@pytest.mark.parametrize(
    "change",
    [
        {"system": "Be long"},
        {"tools": [*TOOLS, tool("b")]},
        {"tools": [tool("find"), deferred("a", description="Edited")]},
        {"tools": [tool("find"), tool("a")]},
    ],
)
def test_thinking_is_bound_to_the_system_prompt_and_visible_tools(api, history, change):
    with pytest.raises(anthropic.BadRequestError, match=BOUND):
        ask(api, history, **{"tools": TOOLS, "system": "Be brief", **change})


def test_thinking_is_bound_to_earlier_messages_on_newer_models_only(api, history):
    edited = [user("Goodbye"), *history[1:]]
    ask(api, edited, tools=TOOLS, model="claude-haiku-4-5")
    with pytest.raises(anthropic.BadRequestError, match=BOUND):
        extend(api, edited)


def test_edited_thinking_is_refused(api, history):
    history[7]["content"][0]["thinking"] = "Something else"
    with pytest.raises(anthropic.BadRequestError, match="Invalid `signature`"):
        extend(api, history)


def test_signatures_ignore_key_order_markers_and_unreferenced_tools_and_outlive_the_fake(history):
    tools = [dict(reversed(tool("find", **CACHED).items())), deferred("b"), deferred("a")]
    with FakeAPI(["Fine"]) as another:
        reply = ask(another, history, tools=tools, system=[text("Be brief", **CACHED)])
    assert reply.content[0].text == "Fine"


def test_a_mismatch_can_be_waived_with_the_binding_beta(api, history):
    thinking = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
    beta = {"anthropic-beta": "thinking-binding-controls-2026-08-01"}
    ask(api, history, tools=TOOLS, system="Changed", thinking=thinking, headers=beta)
    with pytest.raises(anthropic.BadRequestError, match="block_binding"):
        ask(api, history, tools=TOOLS, system="Changed", thinking=thinking)


def test_a_block_costs_a_token_for_each_two_and_a_half_bytes_and_an_image_a_flat_rate(api):
    assert len('{"type":"text","text":"Hello"}') == 30
    assert ask(api, [user("Hello")]).usage.input_tokens == 12
    assert ask(api, [user("Hello", image(data="AAAA" * 9999))]).usage.input_tokens == 1612


def test_a_deferred_tool_is_billed_only_once_it_is_referenced(api):
    big = deferred("b", description="x" * 2500)
    plain = ask(api, answered(result(reference("a"))), tools=TOOLS).usage.input_tokens
    unused = ask(api, answered(result(reference("a"))), tools=[*TOOLS, big]).usage.input_tokens
    used = ask(api, answered(result(reference("b"))), tools=[*TOOLS, big]).usage.input_tokens
    assert unused == plain
    assert used > plain + 1000


def test_the_cache_survives_a_new_deferred_tool_but_not_a_new_upfront_one(api):
    first = ask(api, tools=[tool("find")], **CACHED).usage
    longer = answered(result(reference("a")))
    kept = ask(api, longer, tools=TOOLS, **CACHED).usage
    lost = ask(api, longer, tools=[*TOOLS, tool("b")], **CACHED).usage
    assert (first.cache_read_input_tokens, first.input_tokens) == (0, 0)
    assert kept.cache_read_input_tokens == first.cache_creation_input_tokens > 0
    assert lost.cache_read_input_tokens == 0


@pytest.mark.parametrize(("added", "read"), [(19, 12), (20, 0)])
def test_the_cache_is_searched_twenty_blocks_back_from_a_breakpoint(api, added, read):
    ask(api, [user(text("Hello", **CACHED))])
    usage = ask(api, [user("Hello", *["More"] * (added - 1), text("End", **CACHED), "Extra")]).usage
    assert (usage.cache_read_input_tokens, usage.input_tokens) == (read, 12)
