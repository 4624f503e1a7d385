"""How one actor asks another. An asker never hangs on an actor that has gone."""

import contextlib
from collections.abc import Callable
from typing import TypeAlias, TypeVar

import trio

from toolcrib_actors.errors import ClaudeSDKError

M = TypeVar("M")
T = TypeVar("T")

Address: TypeAlias = trio.MemorySendChannel[M]
Inbox: TypeAlias = trio.MemoryReceiveChannel[M]
Reply: TypeAlias = trio.MemorySendChannel[T]


class ActorGoneError(ClaudeSDKError):
    """The actor stopped before it answered."""


async def ask(actor: Address[M], message: Callable[[Reply[T]], M]) -> T:
    reply, answers = trio.open_memory_channel[T](1)
    with answers:
        try:
            await actor.send(message(reply))
            return await answers.receive()
        except (trio.BrokenResourceError, trio.ClosedResourceError, trio.EndOfChannel):
            raise ActorGoneError("The runtime, session or server has been closed.") from None


def answer(reply: Reply[T], value: T) -> None:
    """Replies and closes the channel. An asker that has gone away is not an error."""
    with reply, contextlib.suppress(trio.BrokenResourceError):
        reply.send_nowait(value)
