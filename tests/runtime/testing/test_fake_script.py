import subprocess
import sys

import anthropic
import pytest

from tests.runtime.testing.requests import MODEL, ask, sdk, tool, user
from toolcrib.testing import (
    FakeAPI,
    Turn,
    call,
    cut_off,
    dropped,
    hang,
    http_error,
    say,
    search,
    stream_error,
    think,
    truncated,
)

HELLO = {"model": MODEL, "max_tokens": 10, "messages": [user("Hello")]}


@pytest.mark.parametrize("provider", ["anthropic", "vertex", "bedrock", "foundry"])
def test_turns_are_played_in_order_to_every_client(provider):
    words = "Ünïcode 🙂, and long enough to come in several pieces"
    with FakeAPI([[think("Hm"), say(words), search("time", max_results=2)], "Noon"]) as api:
        first, second = ask(api, provider=provider), ask(api, provider=provider)
    thought, said, called = first.content
    assert (thought.thinking, said.text) == ("Hm", words)
    assert (called.name, called.input) == ("ToolSearch", {"query": "time", "max_results": 2})
    assert (first.stop_reason, second.stop_reason) == ("tool_use", "end_turn")


def test_a_call_goes_through_calltool_when_only_that_is_declared():
    with FakeAPI(lambda body: call("greet", {"the-tone": "warm"}, name="Ada")) as api:
        [wrapped] = ask(api, tools=[tool("CallTool")]).content
        [direct] = ask(api, tools=[tool("CallTool"), tool("greet")]).content
    assert (direct.name, direct.input) == ("greet", {"the-tone": "warm", "name": "Ada"})
    assert (wrapped.name, wrapped.input) == ("CallTool", {"name": "greet", "input": direct.input})
    assert wrapped.id != direct.id


def test_a_turn_can_set_its_stop_reason_and_prompt_size():
    with FakeAPI([Turn("No", stop_reason="refusal", input_tokens=150_000, delay=0.001)]) as api:
        reply = ask(api)
    assert (reply.stop_reason, reply.usage.input_tokens) == ("refusal", 150_000)


def test_a_script_that_runs_out_says_so_and_is_not_retried():
    with (
        FakeAPI([]) as api,
        sdk(api, max_retries=2) as client,
        pytest.raises(anthropic.BadRequestError, match="script ran out"),
    ):
        client.messages.create(**HELLO)
    assert (len(api.requests), api.rejections) == (1, [])


def test_what_a_script_raises_reaches_the_test():
    with (
        pytest.raises(KeyError, match="tools"),
        FakeAPI([lambda body: body["tools"]]) as api,
        pytest.raises(anthropic.BadRequestError, match="KeyError"),
    ):
        ask(api)


@pytest.mark.parametrize(("summary", "expected"), [("In short", "In short"), (None, "Scripted")])
def test_summaries_are_answered_apart_from_the_script(summary, expected):
    with FakeAPI(["Scripted"], summary=summary) as api:
        assert ask(api, system="You summarise things.").content[0].text == expected
    assert api.requests[0].is_summary


def test_the_other_routes_that_agents_use_share_one_connection():
    with FakeAPI(["Hi"], window=50_000) as api, sdk(api) as client:
        assert client.beta.messages.create(**HELLO).content[0].text == "Hi"
        counted = client.messages.count_tokens(model=MODEL, messages=HELLO["messages"])
        assert client.models.retrieve(MODEL).max_input_tokens == 50_000
        assert api.open_connections == 1
    assert counted.input_tokens == api.requests[0].usage["input_tokens"]


def test_rejections_are_kept_when_recording_is_off():
    with FakeAPI(["Hi"], record=False) as api:
        ask(api)
        with pytest.raises(anthropic.BadRequestError):
            ask(api, temperature=1)
    assert (len(api.requests), len(api.rejections)) == (0, 1)


def test_a_scripted_status_carries_its_message_and_headers():
    with (
        FakeAPI([http_error(429, "Slow down", {"retry-after": "7"})]) as api,
        pytest.raises(anthropic.RateLimitError, match="Slow down") as caught,
    ):
        ask(api)
    assert caught.value.response.headers["retry-after"] == "7"
    assert not api.rejections


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        (stream_error(), anthropic.APIStatusError),
        (dropped(), anthropic.APIConnectionError),
        (dropped("Half"), anthropic.APIConnectionError),
        (hang(), anthropic.APITimeoutError),
        (hang("Half"), anthropic.APITimeoutError),
    ],
)
def test_a_fault_looks_to_the_sdk_like_the_real_thing(fault, error):
    timeout = 0.05 if error is anthropic.APITimeoutError else 60
    with FakeAPI([fault]) as api, sdk(api, timeout=timeout) as client, pytest.raises(error):
        list(client.messages.create(**HELLO, stream=True))


def test_a_truncated_stream_ends_quietly_and_a_cut_off_call_has_half_its_json():
    with FakeAPI([truncated(), cut_off(call("write", text="0123456789"))]) as api, sdk(api) as c:
        short, cut = (list(c.messages.create(**HELLO, stream=True)) for _ in range(2))
    assert short[-1].type == "content_block_delta"
    pieces = [event.delta.partial_json for event in cut if event.type == "content_block_delta"]
    assert ("".join(pieces), cut[-2].delta.stop_reason) == ('{"text": "0', "max_tokens")


def test_the_fake_imports_neither_sdk():
    code = "import sys, toolcrib.testing; sys.exit(bool({'anthropic', 'mcp'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
