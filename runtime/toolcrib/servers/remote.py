"""MCP over streamable HTTP and over the older SSE transport."""

import contextlib
from collections.abc import AsyncIterator, Callable
from typing import Any

import anyio
import httpx2
import trio
from mcp.client.oauth import BearerAuth
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from mcp_types import JSONRPCResponse

from toolcrib.bridge import Host
from toolcrib.servers.client import Health, McpLink, client_link
from toolcrib.servers.config import Remote
from toolcrib.servers.http import WatchfulClient
from toolcrib.servers.wire import MAX_MESSAGE_BYTES


@contextlib.asynccontextmanager
async def remote_link(
    remote: Remote, host: Host, legacy: bool, on_token: Callable[[str], None]
) -> AsyncIterator[McpLink]:
    health = Health()
    auth = remote.auth
    if not isinstance(auth, httpx2.Auth | None):
        auth = BearerAuth(lambda: host.call(remote.auth))
    # In a thread, because it loads the system's certificates.
    http = await trio.to_thread.run_sync(WatchfulClient, remote, auth, health, on_token)
    async with client_link(_streams(remote, http, health), health, legacy) as link:
        yield link


@contextlib.asynccontextmanager
async def _streams(
    remote: Remote, http: WatchfulClient, health: Health
) -> AsyncIterator[tuple[Any, Any]]:
    to_client, incoming = anyio.create_memory_object_stream[SessionMessage](0)

    async def relay(received: Any) -> None:
        with to_client, contextlib.suppress(anyio.BrokenResourceError):
            async for each in received:
                if isinstance(each, SessionMessage):
                    if isinstance(each.message, JSONRPCResponse):
                        each.message.result = http.reclaim(each.message.result)
                    await to_client.send(each)
                del each  # it may be huge, and the next one may be long in coming
            health.lose("It closed the connection.")

    with to_client, incoming:
        async with _transport(remote, http) as (received, outgoing), trio.open_nursery() as nursery:
            nursery.start_soon(relay, received)
            yield incoming, outgoing
            nursery.cancel_scope.cancel()


@contextlib.asynccontextmanager
async def _transport(remote: Remote, http: WatchfulClient) -> AsyncIterator[Any]:
    if remote.sse:
        async with sse_client(
            remote.url,
            httpx_client_factory=lambda *_, **__: http,
            max_sse_event_size=MAX_MESSAGE_BYTES,
        ) as streams:
            yield streams
    else:
        transport = streamable_http_client(
            remote.url,
            http_client=http,
            max_sse_event_size=MAX_MESSAGE_BYTES,
            keep_open_on_network_error=True,
        )
        async with http, transport as streams:
            yield streams
