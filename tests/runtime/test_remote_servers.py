"""`mcp` servers over HTTP on loopback, through the connection actor."""

import logging
from typing import Annotated

import pytest
import trio
from mcp.client.oauth import BearerAuth
from pydantic import Field

from tests.servers import eventually, real
from tests.servers.harness import connected, text_of
from tests.servers.web import WebServer
from toolcrib.servers import wire

TOKEN = "tok-4f9a8b7c6d5e"
# Stopping a server in mid-stream strands a coroutine inside its SSE library.
pytestmark = pytest.mark.filterwarnings("ignore:coroutine 'EventSourceResponse")

KINDS = {
    "stateless": ("http", "auto", {}),
    "stateless-json": ("http", "auto", {"json_response": True}),
    "session": ("http", "legacy", {}),
    "sse": ("sse", "auto", {}),
}


@pytest.fixture(params=KINDS)
def web(request):
    transport, protocol, options = KINDS[request.param]
    with WebServer(transport, **options) as web:
        web.entry = web.config | {"protocol": protocol}
        yield web


async def test_headers_large_results_and_list_changes_arrive(web):
    async with connected(web.entry | {"headers": {"X-Team": "blue"}}) as client:
        assert (await client.listed()).instructions == "Arithmetic for tests."
        assert await client.text("header", name="x-team") == "blue"
        assert len(await client.text("big", size=1_100_000)) == 1_100_000
        await client.text("unlock", name="fresh")
        await eventually(lambda: "fresh" in client.tools)


# With plain JSON answers, `mcp`'s server doesn't notice that its client has hung up.
@pytest.mark.parametrize("web", ["stateless", "session", "sse"], indirect=True)
async def test_cancelling_stops_the_handler_on_the_server(web):
    async with connected(web.entry) as client:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(client.call, "hang")
            await eventually(lambda: web.server.calls)
            nursery.cancel_scope.cancel()
        await eventually(lambda: "cancelled" in web.server.calls)
        assert await client.text("add", a=1, b=2) == "3"


async def test_a_crash_in_mid_call_is_unknown_and_the_call_is_not_repeated(web):
    async def crash():
        await eventually(lambda: web.server.calls)
        await trio.to_thread.run_sync(web.stop)

    async with connected(web.entry) as client:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(crash)
            assert (await client.call("hang")).outcome == "unknown"
        await trio.to_thread.run_sync(web.start)
        assert await client.text("add", a=1, b=2) == "3"
    assert web.server.calls == ["add"]


async def test_a_message_past_the_limit_is_refused_by_name(web, monkeypatch):
    monkeypatch.setattr(wire, "MAX_MESSAGE_BYTES", 2**20)
    async with connected(web.entry) as client:
        output = await client.call("big", size=2**20)
    assert output.outcome == "unknown" and "larger than 1 MiB" in text_of(output)


async def test_parallel_calls_on_an_expired_session_each_run_once():
    async def add(number):
        assert await client.text("add", a=number, b=0) == str(number)

    with WebServer() as web:
        async with connected(web.config | {"protocol": "legacy"}) as client:
            await client.listed()
            web.stop()
            web.start()
            async with trio.open_nursery() as nursery:
                for number in range(8):
                    nursery.start_soon(add, number)
        assert web.server.calls == ["add"] * 8


async def test_a_server_that_is_not_there_is_named(web):
    web.stop()
    async with connected(web.entry) as client:
        assert "Can't reach it" in await client.down()


async def test_a_refusal_names_its_status_and_no_log_holds_the_url(web, caplog):
    caplog.set_level(logging.DEBUG)
    web.gate = lambda headers, method: 401
    async with connected(web.entry | {"url": f"{web.url}?key={TOKEN}"}) as client:
        error = await client.down()
    assert "HTTP 401 Unauthorized. Check the credentials" in error
    assert TOKEN not in error + caplog.text


@pytest.mark.parametrize(("status", "outcome"), [(429, "error"), (504, "unknown")])
async def test_only_a_server_error_leaves_the_outcome_open(status, outcome):
    with WebServer() as web:
        async with connected(web.config) as client:
            await client.listed()
            web.gate = lambda headers, method: status
            output = await client.call("add", a=1, b=2)
    assert output.outcome == outcome and f"HTTP {status}" in text_of(output)


@pytest.mark.parametrize("wrap", [lambda function: function, BearerAuth])
async def test_credentials_are_refreshed_without_reconnecting(wrap):
    valid = ["first"]

    async def token():
        return valid[0]

    def gate(headers, method):
        return None if headers.get("authorization") == f"Bearer {valid[0]}" else 401

    with WebServer(gate=gate) as web:
        async with connected(web.config | {"auth": wrap(token)}) as client:
            await client.listed()
            valid[0] = "second"
            assert await client.text("header", name="authorization") == "Bearer second"
            assert client.unread_reports == 0


async def test_an_argument_that_belongs_in_a_header_is_copied_there():
    def build():
        server = real.build()

        @server.tool()
        def locate(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]):
            return region

        return server

    seen = []
    with WebServer(build=build, gate=lambda headers, method: seen.append(headers)) as web:
        async with connected(web.config) as client:
            assert await client.text("locate", region="north") == "north"
    assert seen[-1]["mcp-param-region"] == "north"
