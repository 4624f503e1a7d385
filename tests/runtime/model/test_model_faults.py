import gc
import random
import warnings
from contextlib import contextmanager

import pytest
import trio

from tests.runtime.model.calls import PROVIDERS, open_model, request, respond
from tests.runtime.testing.requests import MODEL, text, user
from toolcrib.model import client, gate, pool
from toolcrib.model.failures import Retries, Transient, classify
from toolcrib.testing import (
    FakeAPI,
    Turn,
    call,
    cut_off,
    dropped,
    hang,
    http_error,
    stream_error,
    truncated,
)
from toolcrib.testing.server import Outgoing, Server
from toolcrib_actors.errors import (
    ModelError,
    PromptTooLongError,
    ReferencesRejectedError,
    ThinkingRejectedError,
)

WRITE = call("write", text="A long document")
PASSING = [
    stream_error(),
    truncated(WRITE),
    dropped(),
    dropped("Half"),
    cut_off(WRITE),
    cut_off(call("write")),
    Turn(WRITE, stop_reason="schema_enforcement_failed"),
    *(http_error(status) for status in (408, 409, 429, 500, 529)),
]


@contextmanager
def no_resource_warnings():
    gc.collect(1)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ResourceWarning)
        yield
        gc.collect()
    ours = ("Async generator", "127.0.0.1")
    assert [str(w.message) for w in caught if any(s in str(w.message) for s in ours)] == []


async def until(condition):
    with trio.fail_after(30):
        while not condition():
            await trio.sleep(0.001)


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_passing_faults_are_retried_and_leave_no_trace(provider):
    with no_resource_warnings(), FakeAPI([s for fault in PASSING for s in (fault, "Whole")]) as api:
        async with open_model(api.env_for(provider)) as model:
            for _ in PASSING:
                assert (await model.respond(request())).content == (text("Whole"),)
    assert len(api.requests) == 2 * len(PASSING)


@pytest.mark.parametrize(
    ("fault", "attempts", "message", "status"),
    [
        (http_error(529, "Overloaded"), 7, "Overloaded .tried 7 times", 529),
        (stream_error(), 7, "Overloaded", 529),
        (truncated(), 7, "ended before the turn did", None),
        (dropped(), 7, "connection to 127.0.0.1 failed", None),
        (cut_off(WRITE), 2, "max_tokens while writing a call to 'write'", None),
        (http_error(429, headers={"retry-after": "3600"}), 1, "wait of 3600 s", 429),
        (http_error(500, headers={"x-should-retry": "false"}), 1, "Scripted", 500),
        (http_error(403, "Bad key sk-ant-fake-for-tests"), 1, r"Bad key \[redacted\]", 403),
        (stream_error(type="invalid_request_error", message="No"), 1, "No", 400),
    ],
)
async def test_a_lasting_fault_ends_in_a_clear_error(fault, attempts, message, status):
    with FakeAPI(lambda body: fault) as api, pytest.raises(ModelError, match=message) as caught:
        await respond(api.env)
    assert (type(caught.value), caught.value.status) == (ModelError, status)
    assert len(api.requests) == attempts


@pytest.mark.parametrize("fault", [hang(), hang("Half")])
async def test_silence_ends_at_the_idle_deadline(fault):
    with FakeAPI(lambda body: fault) as api, pytest.raises(ModelError, match=r"silent.*3 times"):
        await respond({**api.env, "API_TIMEOUT_MS": "30"})


@pytest.mark.parametrize(
    ("kind", "body", "message"),
    [
        ("text/html", b"<html>", "check the base URL"),
        ("text/event-stream", b"data: {oops\n\n", "malformed stream"),
        ("text/event-stream", b'data: {"type": "content_block_delta"}\n\n', "malformed stream"),
        ("text/event-stream", b'data: {"error": "Upstream died"}\n\n', "Upstream died"),
    ],
)
async def test_a_gateway_that_talks_nonsense_gets_a_clear_error(kind, body, message):
    server = Server(lambda request: Outgoing(200, {"content-type": kind}, body))
    env = {"ANTHROPIC_API_KEY": "dummy", "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{server.port}"}
    try:
        with pytest.raises(ModelError, match=message):
            await respond({**env, "CLAUDE_CODE_MAX_RETRIES": "0"})
    finally:
        server.close()


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "60"}, 60),
        ({"retry-after": "9", "retry-after-ms": "1500"}, 1.5),
        ({"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"}, 0),
    ],
)
def test_retry_after_is_honoured(headers, seconds):
    assert Retries(1).delay_after(classify(429, "Slow down", headers, False)) == seconds


@pytest.mark.parametrize(
    ("status", "message", "kind"),
    [
        (400, "prompt is too long: 9 tokens > 8 maximum", PromptTooLongError),
        (400, "Input is too long for requested model.", PromptTooLongError),
        (413, "Too big", PromptTooLongError),
        (
            400,
            "messages.1.content.0: Invalid `signature` in `thinking` block",
            ThinkingRejectedError,
        ),
        (400, "tool_search_server not supported in your workspace", ReferencesRejectedError),
        (
            400,
            "features are not available for Azure AI Foundry workspace: tool_search",
            ReferencesRejectedError,
        ),
        (400, "tools.1.custom.defer_loading: Extra inputs", ReferencesRejectedError),
        (422, "Unknown block type tool_reference", ReferencesRejectedError),
        (400, "Unexpected value(s) `advanced-tool-use-2025-11-20`", ReferencesRejectedError),
        (400, "web_search not supported in your workspace", ModelError),
        (400, "At least one tool must have defer_loading=false.", ModelError),
        (400, "Tool reference 'tool_search' not found in available tools", ModelError),
        (400, "Tool 'a' cannot have both defer_loading=true and cache_control set.", ModelError),
        (400, "mcp__docs__tool_search has a bad schema", ModelError),
        (503, "tool_search is down", Transient),
    ],
)
def test_errors_are_told_apart(status, message, kind):
    assert type(classify(status, message, {}, defers_tools=True)) is kind
    assert type(classify(status, message, {}, defers_tools=False)) is not ReferencesRejectedError


async def test_blocks_keep_unknown_fields_and_become_encodable():
    novel = {"type": "novelty", "payload": [1, None]}
    blocks = [text("a\ud83d", mood="calm"), novel, call("write", text="\udc00 🙂")]
    events = []
    with FakeAPI([blocks]) as api:
        async with open_model(api.env) as model:
            said, kept, called = (await model.respond(request(), events.append)).content
    assert (said, kept) == (text("a\ufffd", mood="calm"), novel)
    assert called["input"] == {"text": "\ufffd 🙂"}
    assert (events[0]["type"], events[-1]["type"]) == ("message_start", "message_stop")
    assert (events[1]["content_block"]["text"], events[2]["delta"]["text"]) == ("", "a\ufffd")


async def test_an_interrupted_turn_keeps_its_text_but_never_its_last_call():
    script = [
        cut_off("Long"),
        Turn(["Well", WRITE], stop_reason="refusal"),
        Turn(WRITE, stop_reason="model_context_window_exceeded"),
    ]
    with FakeAPI(script) as api:
        assert (await respond(api.env)).content == (text("Long"),)
        assert (await respond(api.env)).content == (text("Well"),)
        with pytest.raises(PromptTooLongError):
            await respond(api.env)


@pytest.mark.parametrize(("provider", "style"), [("foundry", "foundry"), ("anthropic", "gateway")])
async def test_a_rejection_costs_one_request_per_deployment(provider, style, monkeypatch):
    monkeypatch.setattr(gate, "PATIENCE_SECONDS", 60)

    async def be_rejected(model):
        with pytest.raises(ReferencesRejectedError):
            await model.respond(request(defers=True))

    with FakeAPI([], reject_tool_search=style) as api:
        async with open_model(api.env_for(provider)) as model, trio.open_nursery() as nursery:
            for _ in range(30):
                nursery.start_soon(be_rejected, model)
        async with open_model(api.env_for(provider)) as later:
            await be_rejected(later)
            assert "rejected tool references" in (await later.facts(MODEL)).no_references
            assert not (await later.facts("claude-opus-5-5")).no_references
    assert len(api.requests) == 1


@pytest.mark.parametrize("cancel_first", [True, False])
async def test_a_first_request_that_hangs_does_not_hold_up_the_rest(cancel_first, monkeypatch):
    monkeypatch.setattr(gate, "PATIENCE_SECONDS", 1000 if cancel_first else 0.01)
    with FakeAPI([hang(), "Hi"]) as api:
        async with open_model(api.env) as model, trio.open_nursery() as first:
            first.start_soon(model.respond, request(defers=True))
            await until(lambda: api.requests)
            if cancel_first:
                first.cancel_scope.deadline = trio.current_time() + 0.01
            with trio.CancelScope(shield=True):
                reply = await model.respond(request(defers=True))
            first.cancel_scope.cancel()
    assert reply.content == (text("Hi"),)


@pytest.mark.parametrize("provider", ["anthropic", "bedrock"])
async def test_leaving_at_any_point_strands_no_socket_or_generator(provider):
    def refuse(event):
        raise LookupError("From the observer")

    chance = random.Random(1)
    with no_resource_warnings(), FakeAPI(lambda body: hang("Half")) as api:
        async with open_model(api.env_for(provider)) as model:
            with pytest.raises(LookupError, match="From the observer"):
                await model.respond(request(), refuse)
            for _ in range(40):
                with trio.move_on_after(chance.uniform(0, 0.008)):
                    await model.respond(request())
            await until(lambda: api.open_connections == 0)


async def test_many_sessions_each_get_their_own_answer_within_the_bound(monkeypatch):
    monkeypatch.setattr(client, "MAX_IN_FLIGHT", 20)
    answers = {}

    async def session(model, name):
        answers[name] = (await model.respond(request([user(name)]))).content[0]["text"]

    with FakeAPI(lambda body: body["messages"][0]["content"]) as api:
        async with open_model(api.env) as model:
            async with trio.open_nursery() as nursery:
                for number in range(200):
                    nursery.start_soon(session, model, str(number))
            assert 1 < api.open_connections <= 20
            monkeypatch.setattr(pool, "KEEP_ALIVE_SECONDS", 0)
            await model.respond(request())
            await until(lambda: api.open_connections <= 1)
        await until(lambda: api.open_connections == 0)
    assert answers == {str(number): str(number) for number in range(200)}
