"""Runs the connection actor against a server, with a stand-in for the catalog."""

import contextlib
import math
import os

import trio

from toolcrib.bridge import TrioHost
from toolcrib.servers.config import read_server
from toolcrib.servers.dial import dial
from toolcrib_actors.channels import answer
from toolcrib_actors.connection import call_tool, connection
from toolcrib_actors.messages import ServerListed, ServerSpec
from toolcrib_actors.redaction import Redactor


class Connected:
    def __init__(self, address, reports):
        self.address, self._reports = address, reports
        self.tools = set()

    async def call(self, tool, /, **arguments):
        return await call_tool(self.address, tool, arguments)

    async def text(self, tool, /, **arguments):
        output = await self.call(tool, **arguments)
        assert output.outcome == "ok", output
        return text_of(output)

    async def listed(self):
        report = await self._reports.receive()
        assert isinstance(report, ServerListed), report.error
        return report.listing

    async def down(self):
        return (await self._reports.receive()).error

    @property
    def unread_reports(self):
        return self._reports.statistics().current_buffer_used


def text_of(output):
    return "\n".join(block["text"] for block in output.content)


def spec_of(entry, env=None, host=None):
    env = {**os.environ, **(env or {})}
    config = read_server("test", entry, env, expand=True)
    return ServerSpec(
        name="test",
        prefix="mcp__test__",
        dial=dial(config, host or TrioHost(), env),
        redact=Redactor(config.secrets),
        connect_timeout=config.connect_timeout,
        call_timeout=config.call_timeout,
    )


@contextlib.asynccontextmanager
async def connected(server, env=None, host=None):
    """`server` is an entry for `mcp_servers`, or a `ServerSpec`."""
    spec = server if isinstance(server, ServerSpec) else spec_of(server, env, host)
    address, inbox = trio.open_memory_channel(0)
    catalog, catalog_inbox = trio.open_memory_channel(0)
    record, reports = trio.open_memory_channel(math.inf)
    handle = Connected(address, reports)

    async def play_catalog():
        async for report in catalog_inbox:
            record.send_nowait(report)
            if isinstance(report, ServerListed):
                handle.tools = {tool.name for tool in report.listing.tools.values()}
                answer(report.reply, None)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(play_catalog)
        nursery.start_soon(connection, spec, inbox, catalog)
        yield handle
        nursery.cancel_scope.cancel()
