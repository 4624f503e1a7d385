"""A `Link` on top of `mcp.Client`, whatever the transport."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from contextvars import ContextVar
from importlib.metadata import version
from typing import Any

import anyio
import httpx2
import mcp
import msgspec
import trio
from mcp.client import NotificationFilter
from mcp.client.oauth import OAuthError
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp_types import Implementation, Result
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from toolcrib.bridge import Job
from toolcrib.servers.quiet import quiet_libraries, with_real_trace
from toolcrib_actors.errors import first_error
from toolcrib_actors.link import (
    HandshakeError,
    LinkError,
    NotDeliveredError,
    RefusedError,
    cause_of,
)
from toolcrib_actors.log.events import Json

_INFO = Implementation(name="toolcrib", version=version("toolcrib"))
_SETTLE_WAIT = 2.0
_SUBSCRIBE_WAIT = 5.0
_MAX_RESUBSCRIBE_PAUSE = 60.0
_RESULT_KEYS = {
    "tools/list": "tools",
    "tools/call": "content",
    "resources/list": "resources",
    "resources/read": "contents",
}
# The HTTP transport reports these as if they were the server's answer. They leave open what it did.
_NO_ANSWER = ("SSE stream", "Failed to parse", "Unexpected content", "server answered", "HTTP 5")
_results: ContextVar[list[Json]] = ContextVar("toolcrib_results")


class Health:
    """What a transport has learned since the connection last asked. Used on Trio only."""

    def __init__(self) -> None:
        self.lost: str | None = None
        self.news = trio.Event()

    def announce(self) -> None:
        self.news.set()

    def lose(self, cause: str) -> None:
        self.lost = self.lost or cause
        self.news.set()


class McpLink:
    def __init__(
        self, client: mcp.Client, health: Health, run: Callable[[Job[Result]], Awaitable[Result]]
    ) -> None:
        self._client, self._health, self._run = client, health, run
        self._capabilities = client.server_capabilities
        self._in_flight: set[trio.Event] = set()
        self.instructions = client.instructions or ""
        self.has_resources = self._capabilities.resources is not None

    async def list_tools(self, cursor: str | None) -> Json:
        try:
            return await self._ask(lambda: self._client.list_tools(cursor=cursor))
        except RefusedError:
            # Asked even so, because some servers have tools and forget to say it.
            if self._capabilities.tools is None:
                return {"tools": []}
            raise

    async def call_tool(self, name: str, arguments: Json) -> Json:
        return await self._ask(lambda: self._client.call_tool(name, arguments))

    async def list_resources(self, cursor: str | None) -> Json:
        return await self._ask(lambda: self._client.list_resources(cursor=cursor))

    async def read_resource(self, uri: str) -> Json:
        return await self._ask(lambda: self._client.read_resource(uri))

    async def changed(self) -> None:
        health = self._health
        await health.news.wait()
        if health.lost:
            # Requests on an expired session are about to learn that they may safely be resent.
            with trio.move_on_after(_SETTLE_WAIT):
                for settled in list(self._in_flight):
                    await settled.wait()
            raise LinkError(health.lost)
        health.news = trio.Event()

    async def _ask(self, request: Job[Result]) -> Json:
        if self._health.lost:
            raise NotDeliveredError(self._health.lost)
        self._in_flight.add(settled := trio.Event())
        results: list[Json] = []
        token = _results.set(results)
        try:
            await self._run(request)
        except (MCPError, OAuthError) as error:
            failure = _failure(error, self._health)
            if isinstance(failure, NotDeliveredError):
                self._health.lose(str(failure))
            raise failure from None
        finally:
            _results.reset(token)
            self._in_flight.remove(settled)
            settled.set()
        return results.pop()


def _failure(error: Exception, health: Health) -> LinkError:
    error = first_error(error)
    network = error.__cause__ if isinstance(error, ConnectionClosedError) else error
    if isinstance(network, httpx2.ConnectError | httpx2.ConnectTimeout) and (
        network is error or str(error).startswith("HTTP request failed")  # not while resuming
    ):
        return NotDeliveredError(f"Can't reach it: {cause_of(network)}")
    match error:
        case SessionNotFoundError():
            return NotDeliveredError("Its session expired.")
        case ConnectionClosedError():
            return LinkError(health.lost or f"The connection broke: {cause_of(network or error)}")
        case MCPError() if error.message.startswith(_NO_ANSWER):
            return LinkError(error.message)
        case MCPError() | OAuthError():
            return RefusedError(str(error))
    return LinkError(health.lost or cause_of(error))


def new_client(target: Any, announce: Callable[[], None], legacy: bool = False) -> mcp.Client:
    def notice(message: Any) -> Any:
        if message.method == "notifications/tools/list_changed":
            announce()
        return message

    return mcp.Client(
        target,
        mode="legacy" if legacy else "auto",
        client_info=_INFO,
        # A filter runs before the next message is read, so a change is known before its result.
        middleware=[with_real_trace, _keep_raw, NotificationFilter(notice)],
        validate_tool_results=False,
        cache=None,
    )


async def _keep_raw(message: Any, call_next: Callable[[Any], Awaitable[Json]]) -> Json:
    """Hands a result straight to the asker, and an empty one to `mcp`'s models.

    They take seconds over a large page, and refuse all of it for one odd tool or content block.
    """
    raw = await call_next(message)
    key = _RESULT_KEYS.get(message.method)
    if key is None or raw.get("resultType") == "input_required":
        return raw
    empty = {key: [], "resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
    if key == "tools" and message.context.protocol_version in MODERN_PROTOCOL_VERSIONS:
        empty[key] = await anyio.to_thread.run_sync(_tools_with_headers, raw.get(key))
    _results.get().append(raw.copy())
    raw.clear()  # `mcp` holds on to its last message until the next one comes
    return empty


def _tools_with_headers(tools: Any) -> list[Json]:
    """The few tools that `mcp` has to see, because it copies their arguments into HTTP headers."""
    found = []
    for tool in tools if isinstance(tools, list) else ():
        match tool:
            case {"name": str(name), "inputSchema": {"properties": dict(properties)}}:
                with contextlib.suppress(RecursionError):
                    if b'"x-mcp-header"' in msgspec.json.encode(properties):
                        schemas = {k: v for k, v in properties.items() if isinstance(v, dict)}
                        schema = {"type": "object", "properties": schemas}
                        found.append({"name": name, "inputSchema": schema})
    return found


@contextlib.asynccontextmanager
async def subscribed(client: mcp.Client, announce: Callable[[], None]) -> AsyncIterator[None]:
    """A stateless server tells of changes only on request. Works on either event loop."""
    tools = client.server_capabilities.tools
    listening = anyio.Event()

    async def listen() -> None:
        pause = 0.5
        while True:
            with contextlib.suppress(Exception):
                async with client.listen(tools_list_changed=True) as events:
                    if listening.is_set():
                        announce()  # nothing that happened in the gap is replayed
                    listening.set()
                    async for _ in events:
                        pause = 0.5
            listening.set()
            await anyio.sleep(pause)
            pause = min(pause * 2, _MAX_RESUBSCRIBE_PAUSE)

    async with anyio.create_task_group() as tasks:
        if client.protocol_version in MODERN_PROTOCOL_VERSIONS and tools and tools.list_changed:
            tasks.start_soon(listen)
            with anyio.move_on_after(_SUBSCRIBE_WAIT):
                await listening.wait()
        yield
        tasks.cancel_scope.cancel()


@contextlib.asynccontextmanager
async def client_link(transport: Any, health: Health, legacy: bool) -> AsyncIterator[McpLink]:
    async def run(request: Job[Result]) -> Result:
        with quiet_libraries():
            return await request()

    async with contextlib.AsyncExitStack() as stack:
        stack.enter_context(quiet_libraries())
        try:
            client = await stack.enter_async_context(new_client(transport, health.announce, legacy))
        except Exception as error:
            failure = _failure(error, health)
            if isinstance(failure, NotDeliveredError) or isinstance(error, OAuthError):
                raise failure from None  # the protocol's era has nothing to do with it
            raise HandshakeError(str(failure)) from None
        await stack.enter_async_context(subscribed(client, health.announce))
        yield McpLink(client, health, run)
