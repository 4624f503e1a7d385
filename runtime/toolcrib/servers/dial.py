"""From a server's configuration to a link. `mcp` is imported only when a server needs it."""

import contextlib
import copy
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import assert_never

import trio

from toolcrib import imports
from toolcrib.bridge import Host
from toolcrib.servers.child import child_process
from toolcrib.servers.config import InProcess, Remote, ServerConfig, Stdio
from toolcrib.servers.sdk import SdkServer, run_handler
from toolcrib_actors.link import HandshakeError, RefusedError
from toolcrib_actors.log.events import Json
from toolcrib_actors.ports import Dial, Link


def dial(
    config: ServerConfig,
    host: Host,
    env: Mapping[str, str],
    on_token: Callable[[str], None] = lambda _: None,
) -> Dial:
    """`on_token` hears of the tokens that a server's `auth` obtains."""
    transport = config.transport

    def attempt(legacy: bool) -> AbstractAsyncContextManager[Link]:
        match transport:
            case Stdio():
                return _stdio(transport, env, legacy)
            case Remote():
                return _remote(transport, host, legacy, on_token)
            case InProcess(SdkServer() as server):
                return contextlib.nullcontext(_SdkLink(server, host))
            case InProcess(instance):
                return _hosted(instance, host)
            case _:
                assert_never(transport)

    @contextlib.asynccontextmanager
    async def connect() -> AsyncIterator[Link]:
        legacy = config.legacy or (isinstance(transport, Remote) and transport.sse)
        async with contextlib.AsyncExitStack() as stack:
            try:
                link = await stack.enter_async_context(attempt(legacy))
            except Exception as error:
                # Some older servers exit, or stay confused, after the probe for the new protocol.
                if legacy or not ExceptionGroup("", [error]).subgroup(HandshakeError):
                    raise
                link = await stack.enter_async_context(attempt(legacy=True))
            yield link

    return connect


@contextlib.asynccontextmanager
async def _stdio(stdio: Stdio, env: Mapping[str, str], legacy: bool) -> AsyncIterator[Link]:
    async with child_process(stdio, env) as child:  # first, so that it starts during the import
        await imports.load("toolcrib.servers.stdio")
        from toolcrib.servers.stdio import stdio_link

        async with stdio_link(child, legacy) as link:
            yield link


@contextlib.asynccontextmanager
async def _remote(
    remote: Remote, host: Host, legacy: bool, on_token: Callable[[str], None]
) -> AsyncIterator[Link]:
    await imports.load("toolcrib.servers.remote")
    from toolcrib.servers.remote import remote_link

    async with remote_link(remote, host, legacy, on_token) as link:
        yield link


@contextlib.asynccontextmanager
async def _hosted(instance: object, host: Host) -> AsyncIterator[Link]:
    await imports.load("toolcrib.servers.hosted")
    from toolcrib.servers.hosted import hosted_link

    async with hosted_link(instance, host) as link:
        yield link


class _SdkLink:
    """Tools made with `@tool` are plain functions, so no protocol stands in between."""

    instructions = ""
    has_resources = False

    def __init__(self, server: SdkServer, host: Host) -> None:
        self._server, self._host = server, host

    async def list_tools(self, cursor: str | None) -> Json:
        return {"tools": list(self._server.definitions)}

    async def call_tool(self, name: str, arguments: Json) -> Json:
        if (handler := self._server.handlers.get(name)) is None:
            raise RefusedError(f"It has no tool called {name!r}.")
        own = copy.deepcopy(arguments)  # the original is part of the conversation's history
        return await self._host.call(lambda: run_handler(handler, own))

    async def list_resources(self, cursor: str | None) -> Json:
        return {"resources": []}

    async def read_resource(self, uri: str) -> Json:
        raise RefusedError("It has no resources.")

    async def changed(self) -> None:
        await trio.sleep_forever()
