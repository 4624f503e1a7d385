"""MCP over a child's pipes.

`mcp`'s own stdio transport starts the process itself, so it couldn't overlap with the import, die
with the host, or be noticed when it dies idle.
"""

import contextlib
import json
import math
from collections.abc import AsyncIterator
from typing import Any

import anyio
import trio
from anyio.abc import ObjectReceiveStream, ObjectSendStream
from mcp.shared.message import SessionMessage
from mcp_types import PARSE_ERROR, ErrorData, JSONRPCError, jsonrpc_message_adapter

from toolcrib.servers.child import Child
from toolcrib.servers.client import Health, McpLink, client_link
from toolcrib.servers.wire import Lines, decode
from toolcrib_actors.link import LinkError

_LAST_OUTPUT_WAIT = 0.2


@contextlib.asynccontextmanager
async def stdio_link(child: Child, legacy: bool) -> AsyncIterator[McpLink]:
    health = Health()
    async with client_link(_pipes(child, health), health, legacy) as link:
        yield link


@contextlib.asynccontextmanager
async def _pipes(child: Child, health: Health) -> AsyncIterator[tuple[Any, Any]]:
    to_client, incoming = anyio.create_memory_object_stream[SessionMessage](0)
    # Unbounded, so that cancelling a call never waits for a server that has stopped reading.
    outgoing, from_client = anyio.create_memory_object_stream[SessionMessage](math.inf)
    reading = trio.CancelScope()

    async def read() -> None:
        with to_client:
            try:
                with reading, contextlib.suppress(anyio.BrokenResourceError):
                    await _read(child, to_client)
                health.lose(await child.ending())
            except LinkError as error:
                health.lose(str(error))

    async def write() -> None:
        with contextlib.suppress(trio.BrokenResourceError):
            await _write(child, from_client)
        reading.relative_deadline = _LAST_OUTPUT_WAIT

    async def watch() -> None:
        await child.process.wait()  # a grandchild may keep the pipe open
        health.lose(await child.ending())
        reading.relative_deadline = _LAST_OUTPUT_WAIT

    with to_client, incoming, outgoing, from_client:
        async with trio.open_nursery() as nursery:
            for task in (read, write, watch):
                nursery.start_soon(task)
            yield incoming, outgoing
            nursery.cancel_scope.cancel()


async def _read(child: Child, client: ObjectSendStream[SessionMessage]) -> None:
    lines = Lines()
    async for chunk in child.stdout:
        for line in lines.feed(chunk):
            if message := await _message(line):
                child.has_spoken = True
                await client.send(message)
                del message  # it may be huge, and the next one may be long in coming


async def _message(line: bytearray) -> SessionMessage | None:
    """Skips banners and log lines."""
    if (start := line.find(b"{")) < 0:
        return None
    after_junk = bool(line[:start].strip(b"\xef\xbb\xbf \t\r"))
    del line[:start]
    value = await decode(line)
    # Junk that lacks its newline must not cost an answer. A request here is only a server's log.
    if value is None or (after_junk and "method" in value):
        return None
    with contextlib.suppress(ValueError):
        return SessionMessage(jsonrpc_message_adapter.validate_python(value, by_name=False))
    match value:
        case {"jsonrpc": _, "id": int(id) | str(id)} if "method" not in value:
            error = ErrorData(code=PARSE_ERROR, message="Failed to parse its answer.")
            return SessionMessage(JSONRPCError(jsonrpc="2.0", id=id, error=error))
    return None


async def _write(child: Child, client: ObjectReceiveStream[SessionMessage]) -> None:
    async for each in client:
        message = each.message.model_dump(by_alias=True, exclude_unset=True)
        await child.stdin.send_all(json.dumps(message).encode() + b"\n")
