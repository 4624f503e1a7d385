"""`ClaudeSDKClient`, used as programs written for the Claude Agent SDK use it."""

import contextlib

import anyio
import pytest

from tests.kit import EMAIL, SHOP, collect, on_both_loops, options_for, results, server
from toolcrib import AssistantMessage, ClaudeSDKClient, ClaudeSDKError, ConfigError, ResultMessage
from toolcrib.testing import FakeAPI, call, hang


@contextlib.asynccontextmanager
async def connected(script, **options):
    with FakeAPI(script) as api:
        options = options_for(api, env={"ENABLE_TOOL_SEARCH": "false"}, **options)
        async with ClaudeSDKClient(options) as client:
            yield client, api
    assert not api.rejections


async def ask(client, prompt="Go."):
    await client.query(prompt)
    return await collect(client.receive_response())


@on_both_loops
async def test_prompts_queue_up_even_when_sent_together():
    async with connected(["One.", "Two.", "Three."]) as (client, api):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(client.query, "a")
            tasks.start_soon(client.query, "b")
        await client.query("c")
        ends = [(await collect(client.receive_response()))[-1] for _ in range(3)]
    assert [end.result for end in ends] == ["One.", "Two.", "Three."]
    assert len({end.session_id for end in ends}) == 1
    assert api.requests[-1].body["messages"][-1]["content"][0]["text"] == "c"


@on_both_loops
async def test_an_interrupt_straight_after_a_prompt_is_not_lost():
    def script(body):
        return "Done." if "Again." in str(body) else hang()

    async with connected(script) as (client, _):
        await client.query("Go.")
        await client.interrupt()
        assert (await collect(client.receive_response()))[-1].terminal_reason == "interrupted"
        await client.interrupt()
        assert (await ask(client, "Again."))[-1].result == "Done."


@on_both_loops
async def test_reading_can_pause_and_no_tool_runs_meanwhile():
    ran = []
    async with connected([call(EMAIL), "Done."], mcp_servers={"shop": server(ran=ran)}) as both:
        client = both[0]
        await client.query("Go.")
        async with contextlib.aclosing(client.receive_response()) as response:
            async for message in response:
                if isinstance(message, AssistantMessage):
                    break
        await client.get_mcp_status()
        assert not ran
        assert (await collect(client.receive_response()))[-1].result == "Done." and ran


@on_both_loops
async def test_the_model_and_the_permission_mode_change_between_prompts():
    script = [call(EMAIL), "Denied.", call(EMAIL), "Sent."]
    async with connected(script, allowed_tools=[]) as (client, api):
        assert results(await ask(client))[0].is_error
        await client.set_model("claude-haiku-4-5")
        await client.set_permission_mode("bypassPermissions")
        assert not results(await ask(client))[0].is_error
        with pytest.raises(ConfigError):
            await client.set_permission_mode("anything")
    assert [it.model for it in api.requests[1:3]] == ["claude-sonnet-5-5", "claude-haiku-4-5"]


@on_both_loops
async def test_status_lists_servers_and_their_tools():
    async with connected(["Hi."], mcp_servers={"shop": server(), "odd": {}}) as (client, _):
        await ask(client)
        odd, shop = (await client.get_mcp_status())["mcpServers"]
    assert (odd["status"], shop["status"], shop["error"]) == ("failed", "connected", None)
    assert {it["name"]: it["description"] for it in shop["tools"]} == SHOP


@on_both_loops
async def test_a_background_reader_sees_every_run_and_ends_on_disconnect():
    answers, both_seen = [], anyio.Event()

    async def read():
        async for message in client.receive_messages():
            if isinstance(message, ResultMessage):
                answers.append(message.result)
            if len(answers) == 2:
                both_seen.set()

    async with (
        connected(["One.", "Two.", hang()]) as (client, _),
        anyio.create_task_group() as tasks,
    ):
        tasks.start_soon(read)
        for prompt in "abc":
            await client.query(prompt)
        await both_seen.wait()
        await client.disconnect()
    assert answers[:2] == ["One.", "Two."]


@on_both_loops
async def test_a_bad_prompt_or_a_timeout_does_not_block_the_next_prompt():
    def script(body):
        return "Done." if "Again." in str(body) else hang()

    async with connected(script) as (client, _):
        with pytest.raises(ConfigError, match="empty"):
            await ask(client, "")
        with anyio.move_on_after(0.05):
            await ask(client)
        assert (await ask(client, "Again."))[-1].result == "Done."


@on_both_loops
async def test_a_client_has_one_connection_at_a_time():
    async with connected(["Hello."]) as (client, _):
        with pytest.raises(ClaudeSDKError, match="Already connected"):
            await client.connect()
        await client.disconnect()
        with pytest.raises(ClaudeSDKError, match="Not connected"):
            await client.query("Go.")
        await client.connect("Go.")
        assert (await collect(client.receive_response()))[-1].result == "Hello."
