"""The caller's own `mcp` server object. All of it runs on the caller's loop, its lifespan too."""

import contextlib
from collections.abc import AsyncIterator

import anyio
import mcp
import trio
from mcp.server import Server
from mcp.server.mcpserver import MCPServer

from toolcrib.bridge import Host
from toolcrib.servers.client import Health, McpLink, new_client, subscribed
from toolcrib_actors.link import LinkError


@contextlib.asynccontextmanager
async def hosted_link(instance: object, host: Host) -> AsyncIterator[McpLink]:
    if not isinstance(instance, Server | MCPServer):
        raise LinkError(
            'Its "instance" must come from create_sdk_mcp_server(), or be an MCPServer or Server '
            f"of the mcp package, not {type(instance).__name__}."
        )
    health = Health()
    opened, clients = trio.open_memory_channel[mcp.Client](1)

    def announce() -> None:
        host.post(health.announce)

    async def hold() -> None:
        async with new_client(instance, announce) as client, subscribed(client, announce):
            host.post(lambda: opened.send_nowait(client))
            await anyio.sleep_forever()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(host.call, hold)
        # This client runs a handler in the task that asks, so the handler sees that task's context.
        yield McpLink(await clients.receive(), health, host.call)
        nursery.cancel_scope.cancel()
