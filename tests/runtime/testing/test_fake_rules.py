import anthropic
import pytest

from tests.runtime.testing.requests import (
    CACHED,
    MODEL,
    answered,
    ask,
    assistant,
    deferred,
    image,
    reference,
    result,
    sdk,
    system,
    text,
    tool,
    use,
    user,
)
from toolcrib.testing import FakeAPI

SEARCHING = [tool("find"), deferred("a")]
OLD_BEDROCK = {"provider": "bedrock", "model": "us.anthropic.claude-haiku-4-5-20251001-v1:0"}
BETAS = {
    "vertex": "tool-search-tool-2025-10-19",
    "bedrock": "tool-search-tool-2025-10-19",
    "foundry": "advanced-tool-use-2025-11-20",
}


def schema(**fields):
    return {"tools": [tool("a", {"type": "object", **fields})]}


REFUSED = {
    "All tools cannot be deferred": {"tools": [deferred("a")]},
    "Tool reference 'b' not found in available tools": {
        "tools": SEARCHING,
        "messages": [*answered(result(reference("b"))), assistant("Ok"), user("More")],
    },
    "cannot be mixed with other content": {
        "tools": SEARCHING,
        "messages": answered(result(reference("a"), text("and"))),
    },
    "cannot have both defer_loading=true and cache_control": {
        "tools": [tool("find"), deferred("a", **CACHED)]
    },
    "Tool names must be unique": {"tools": [tool("a"), deferred("a")]},
    "at most 10000 tools": {"tools": [tool("a"), *(deferred(f"t{n}") for n in range(10_001))]},
    "rendered definitions exceed": {"tools": [tool("a", description="x" * 2**22)]},
    "tools.0.custom.name: String should match": {"tools": [tool("a.b")]},
    "tools.1.custom.name: String should match": {"tools": [tool("a" * 128), tool("a" * 129)]},
    "description: Input should be a valid string": {"tools": [tool("a", description=None)]},
    "does not support oneOf, allOf, or anyOf": schema(anyOf=[{}]),
    "Property keys should match": schema(properties={"a\n": {}}),
    "Input should be 'object'": schema(type="array"),
    "must match JSON Schema draft 2020-12": schema(properties={"a": {"required": True}}),
    "immediately after: t1": {"messages": answered("No result")},
    "immediately after: t2": {
        "messages": [user("Hi"), assistant(use(), use("t2")), user(result(), "So", result(id="t2"))]
    },
    "unexpected `tool_use_id` found in `tool_result` blocks: t9": {
        "messages": [user(result(id="t9"))]
    },
    "unexpected `tool_use_id` found in `tool_result` blocks: t1": {
        "messages": answered(result(), result())
    },
    "`tool_use` ids must be unique": {
        "messages": [*answered(result()), assistant(use()), user(result())]
    },
    "must end with a user message": {"messages": [user("Hi"), assistant("Well")]},
    "Expected `array` of length >= 1": {"messages": []},
    "must have non-empty content": {"messages": [user()]},
    "messages.0.content.0: text content blocks must be non-empty": {"messages": [user("")]},
    "tool_result.content.0: text content blocks": {"messages": answered(result(text("")))},
    "non-whitespace text": {"messages": [user(" \n")]},
    "annotations: Extra inputs": {"messages": answered(result(text("a", annotations={})))},
    "Input tag 'audio'": {"messages": answered(result({"type": "audio"}))},
    "must be type `text` if `is_error`": {"messages": answered(result(image(), is_error=True))},
    "cannot be empty if `is_error`": {"messages": answered(result(is_error=True))},
    "'tool_use' is not allowed here": {"messages": [user(use())]},
    "media_type: Input should be": {"messages": [user(image("image/svg+xml"))]},
    "invalid base64": {"messages": [user(image(data="not base64"))]},
    "image exceeds 5 MB": {"messages": [user(image(data="AAAA" * 1_400_000))]},
    "maximum of 4 blocks with cache_control may be provided. Found 5": {
        "messages": [user(*[text("a", **CACHED)] * 2)],
        "tools": [tool("a", **CACHED)],
        "system": [text("a", **CACHED)],
        **CACHED,
    },
    "temperature: Extra inputs": {"temperature": 0},
    "max_tokens: 200000 > 128000": {"max_tokens": 200_000},
    "greater than `thinking.budget_tokens`": {
        "thinking": {"type": "enabled", "budget_tokens": 1024}
    },
    "forced tool use": {"model": "claude-fable-5-2", "tool_choice": {"type": "any"}},
    "must not come before another": {"messages": [user("Hi"), system("Note"), user("So")]},
    "role 'system' is not supported": {
        "model": "claude-sonnet-5",
        "messages": [user("Hi"), system("Note")],
    },
    "does not support tool_reference": {"model": "claude-3-5-haiku-latest", "tools": SEARCHING},
    "for the `anthropic-beta` header": {
        "provider": "vertex",
        "model": "claude-sonnet-4@20250514",
        "headers": {"anthropic-beta": BETAS["vertex"]},
    },
    "Invalid API version": OLD_BEDROCK,
    "tokens > 200000 maximum": {"messages": [user("x" * 500_001)]},
    "Input is too long for requested model": {
        "provider": "bedrock",
        "messages": [user("x" * 500_001)],
    },
}

ACCEPTED = {
    "text after references": {
        "tools": SEARCHING,
        "messages": answered(result(reference("a")), "Loaded a"),
    },
    "consecutive user messages": {"messages": [*answered(result()), user("And"), user("so")]},
    "an old call to a tool that is gone": {"messages": answered(result(text("ok"), image()))},
    "nested combinators": schema(properties={"a": {"anyOf": [{"type": "string"}]}}),
    "a closing system message": {"messages": [user("Hi"), system("Note")]},
    "a server tool": {"tools": [{"type": "tool_search_tool_bm25_20251119", "name": "s"}]},
    "temperature in the old version": {
        "temperature": 1,
        "headers": {"anthropic-version": "2023-06-01"},
    },
    "an older model on Bedrock": {**OLD_BEDROCK, "anthropic_version": "bedrock-2023-05-31"},
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_request_that_breaks_a_rule_gets_a_400_and_leaves_the_script_alone(message):
    with FakeAPI(["First"]) as api:
        with pytest.raises(anthropic.BadRequestError):
            ask(api, **REFUSED[message])
        assert ask(api).content[0].text == "First"
    [rejection] = api.rejections
    assert message in rejection.error


@pytest.mark.parametrize("case", ACCEPTED)
def test_a_legal_request_is_answered(case):
    with FakeAPI(["Fine"]) as api:
        assert ask(api, **ACCEPTED[case]).content[0].text == "Fine"


def test_a_request_without_credentials_gets_a_401():
    with FakeAPI() as api, pytest.raises(anthropic.AuthenticationError):
        ask(api, headers={"Authorization": anthropic.omit})


@pytest.mark.parametrize(
    ("content", "status"),
    [(b'"\\ud83d"', 400), (b'"\xed\xa0\xbd"', 400), (b'"%b"' % (b"x" * 32_000_000), 413)],
    ids=["escaped surrogate", "raw surrogate", "oversized"],
)
def test_a_body_that_cannot_be_read_is_refused(content, status):
    body = b'{"model":"%b","max_tokens":9,"messages":[{"role":"user","content":%b}]}'
    with (
        FakeAPI(["Fine"]) as api,
        sdk(api) as client,
        pytest.raises(anthropic.APIStatusError) as caught,
    ):
        client.post("/v1/messages", content=body % (MODEL.encode(), content), cast_to=object)
    assert caught.value.status_code == status


@pytest.mark.parametrize("provider", BETAS)
def test_each_cloud_demands_its_beta_when_tools_are_deferred(provider):
    request = {"provider": provider, "tools": SEARCHING}
    with FakeAPI(["Fine"]) as api:
        with pytest.raises(anthropic.BadRequestError, match=BETAS[provider]):
            ask(api, **request)
        reply = ask(api, **request, headers={"anthropic-beta": BETAS[provider]})
    assert reply.content[0].text == "Fine"
    assert (api.requests[-1].provider, api.requests[-1].model) == (provider, MODEL)


@pytest.mark.parametrize(("style", "status"), [("foundry", 400), ("gateway", 422)])
def test_tool_search_can_be_rejected_while_plain_tools_work(style, status):
    with FakeAPI(["Fine"], reject_tool_search=style) as api:
        with pytest.raises(anthropic.APIStatusError) as caught:
            ask(api, tools=SEARCHING)
        assert ask(api, tools=[tool("a")]).stop_reason == "end_turn"
    assert caught.value.status_code == status
