"""A run's messages, as an iterator that is safe to abandon."""

import contextlib
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import asdict
from typing import Self

import trio

from toolcrib.api.messages import Message, ResultError, ResultMessage
from toolcrib.api.translate import Translator
from toolcrib.bridge import Host
from toolcrib_actors.channels import ActorGoneError
from toolcrib_actors.conversation.feed import Feed, Item

Launch = Callable[[Feed], Awaitable[Host]]


class MessageStream:
    """The run starts on first use, and calls a tool only once the caller has seen the call.

    Leaving `async for` stops it. Leaving `async with` also waits for it to clean up.
    """

    def __init__(self, launch: Launch, *, raises: bool, owns_host: bool = False) -> None:
        self._launch: Launch | None = launch
        self._raises = raises
        self._owns_host = owns_host
        self._host: Host | None = None
        self._feed = Feed()
        self._translate = Translator()
        self._messages: deque[Message] = deque()
        self._last: Message | None = None

    async def __aenter__(self) -> Self:
        if launch := self._launch:
            self._launch = None
            self._host = await launch(self._feed)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def __aiter__(self) -> AsyncIterator[Message]:
        return _Loop(self)

    async def __anext__(self) -> Message:
        await self.__aenter__()
        while not self._messages:
            if not (items := await self._take()):
                await self.aclose()
                raise self._ending()
            self._messages.extend(message for item in items for message in self._translate(item))
        self._last = self._messages.popleft()
        return self._last

    @property
    def finished(self) -> bool:
        """Nothing more will be yielded or raised."""
        if self._launch or self._messages or self._feed.error:
            return False
        return not self._host or self._feed.exhausted

    async def aclose(self) -> None:
        host, self._launch = self._host, None
        self._abandon()
        self._host = None
        if host and self._owns_host:
            await host.join()
        elif host:
            await finish(host, self._feed)

    def __del__(self) -> None:
        self._abandon()

    def _abandon(self) -> None:
        self._messages.clear()
        if self._host:
            self._feed.stopped = self._feed.stopped or "interrupted"
            self._host.post(self._feed.stop)

    async def _take(self) -> list[Item]:
        if not self._host:
            return []
        if self._feed.ended.is_set():
            return self._feed.rest()  # Trio is done with it, and may have stopped altogether
        try:
            return await self._host.visit(self._feed.take)
        except ActorGoneError:
            return self._feed.rest()
        except BaseException:
            await self.aclose()
            raise

    def _ending(self) -> Exception:
        error, self._feed.error = self._feed.error, None
        last, self._last = self._last, None
        if self._raises and isinstance(last, ResultMessage) and last.is_error:
            error = error or ResultError(" ".join(last.errors or ()), asdict(last))
        return error or StopAsyncIteration()


async def finish(host: Host, feed: Feed) -> None:
    """Stops a run and waits for its clean-up, even when cancelled."""

    async def stop_and_wait() -> None:
        feed.stop()
        with trio.CancelScope(shield=True):
            await feed.ended.wait()

    if not feed.ended.is_set():
        with contextlib.suppress(ActorGoneError):
            await host.visit(stop_and_wait)


class _Loop:
    """Only an `async for` holds this, so a `break` drops it even if the stream is kept."""

    def __init__(self, stream: MessageStream) -> None:
        self._stream = stream

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Message:
        return await anext(self._stream)

    def __del__(self) -> None:
        self._stream._abandon()
