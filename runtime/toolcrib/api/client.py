"""The Claude Agent SDK's client, as a thin face on a runtime with one session."""

from collections import deque
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from typing import Any, Self

import anyio

from toolcrib.api.messages import Message, ResultMessage
from toolcrib.api.runtime import Runtime
from toolcrib.api.session import Session
from toolcrib.api.stream import MessageStream
from toolcrib.engine.runs import Prompt
from toolcrib.options import ClaudeAgentOptions
from toolcrib.permissions import PermissionMode
from toolcrib_actors.channels import ActorGoneError
from toolcrib_actors.errors import ClaudeSDKError


class ClaudeSDKClient:
    def __init__(self, options: ClaudeAgentOptions | None = None) -> None:
        self.options = options or ClaudeAgentOptions()
        self._stack = AsyncExitStack()
        self._connected: Session | None = None
        self._streams: deque[MessageStream] = deque()

    async def __aenter__(self) -> Self:
        await self.connect()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.disconnect()

    async def connect(self, prompt: Prompt = None) -> None:
        if self._connected:
            raise ClaudeSDKError("Already connected. Call disconnect() first.")
        self._queued, self._queueing = anyio.Event(), anyio.Lock()
        async with AsyncExitStack() as stack:
            runtime = await stack.enter_async_context(Runtime(self.options))
            self._connected = await stack.enter_async_context(runtime.session())
            self._stack = stack.pop_all()
        if prompt is not None:
            await self.query(prompt)

    async def disconnect(self) -> None:
        if self._connected:
            self._connected = None
            self._queued.set()
            await self._stack.aclose()
            self._streams.clear()

    async def query(self, prompt: Prompt, session_id: str = "default") -> None:
        """Prompts queue up, and each starts once the last one's messages have been read."""
        if session_id != "default":
            raise ClaudeSDKError("A client has one session. For more, use Runtime.session().")
        stream = self._session.query(prompt)
        async with self._queueing:
            self._streams.append(stream if self._streams else await stream.__aenter__())
        self._queued.set()

    async def receive_messages(self) -> AsyncIterator[Message]:
        while message := await self._next():
            yield message

    async def receive_response(self) -> AsyncIterator[Message]:
        while message := await self._next():
            yield message
            if isinstance(message, ResultMessage):
                return

    async def interrupt(self) -> None:
        await self._session.interrupt()

    async def set_model(self, model: str | None = None) -> None:
        self._session.set_model(model)

    async def set_permission_mode(self, mode: PermissionMode) -> None:
        self._session.set_permission_mode(mode)

    async def get_mcp_status(self) -> dict[str, Any]:
        return {
            "mcpServers": [
                {"name": server.name, "status": server.status, "error": server.error or None}
                | {
                    "tools": [
                        {"name": it.name, "description": it.description} for it in server.tools
                    ]
                }
                for server in await self._session.servers()
            ]
        }

    async def _next(self) -> Message | None:
        while self._connected:
            if not self._streams:
                self._queued = anyio.Event()
                await self._queued.wait()
                continue
            stream = self._streams[0]
            try:
                return await anext(stream)
            except StopAsyncIteration:
                pass
            except ActorGoneError:
                if self._connected:  # or else it was disconnected just as the run began
                    raise
            finally:
                if stream.finished and stream in self._streams:
                    self._streams.remove(stream)
        return None

    @property
    def _session(self) -> Session:
        if self._connected is None:
            raise ClaudeSDKError("Not connected. Call connect(), or use `async with`.")
        return self._connected
