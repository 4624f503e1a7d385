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

_CLOSE_WAIT = 5.0


@contextlib.asynccontextmanager
async def hosted_link(instance: object, host: Host) -> AsyncIterator[McpLink]:
    if not isinstance(instance, Server | MCPServer):
        raise LinkError(
            'Its "instance" must come from create_sdk_mcp_server(), or be an MCPServer or Server '
            f"of the mcp package, not {type(instance).__name__}."
        )
    health = Health()
    opened, clients = trio.open_memory_channel[tuple[mcp.Client, anyio.Event]](1)
    holding = trio.CancelScope()

    def announce() -> None:
        host.post(health.announce)

    async def hold_on_host() -> None:
        async with new_client(instance, announce) as client, subscribed(client, announce):
            closing = anyio.Event()
            host.post(lambda: opened.send_nowait((client, closing)))
            await closing.wait()

    async def hold() -> None:
        with holding:
            await host.call(hold_on_host)

    async def close_on_host() -> None:
        closing.set()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(hold)
        client, closing = await clients.receive()
        holding.shield = True  # cancelling would skip the second half of its lifespan
        try:
            # This client runs a handler in the task that asks, and so in that task's context.
            yield McpLink(client, health, host.call)
        finally:
            holding.relative_deadline = _CLOSE_WAIT
            with trio.move_on_after(_CLOSE_WAIT, shield=True):
                await host.call(close_on_host)
