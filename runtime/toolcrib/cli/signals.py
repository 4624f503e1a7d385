"""Runs a command on asyncio, which prompt_toolkit needs, and turns signals into clean-up."""

import asyncio
import signal
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from toolcrib.cli import exits

T = TypeVar("T")

_STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

_ctrl_c: list[asyncio.Event] = []
"""Who takes Ctrl-C in place of the command. Global, as signals are."""


def run_until_signalled(command: Coroutine[Any, Any, T]) -> T:
    """A signal cancels the command, and exits once it has cleaned up. A second doesn't wait."""
    received: list[int] = []

    async def main() -> T:
        loop, task = asyncio.get_running_loop(), asyncio.ensure_future(command)
        # One that is ignored, as under nohup, stays so.
        handled = [number for number in _STOPPING if signal.getsignal(number) != signal.SIG_IGN]

        def stop(number: int) -> None:
            if number == signal.SIGINT and _ctrl_c and not _ctrl_c[-1].is_set():
                _ctrl_c[-1].set()
                return
            received.append(number)
            task.cancel()
            for each in handled:
                signal.signal(each, signal.SIG_DFL)

        for number in handled:
            loop.add_signal_handler(number, stop, number)
        return await task

    try:
        return asyncio.run(main())
    except asyncio.CancelledError:
        raise SystemExit(exits.by_signal(received[0])) from None


@asynccontextmanager
async def on_ctrl_c(react: Callable[[], Awaitable[None]]) -> AsyncIterator[None]:
    """Within the block, the first Ctrl-C calls `react` and leaves the command running."""

    async def wait() -> None:
        await pressed.wait()
        await react()

    pressed = asyncio.Event()
    _ctrl_c.append(pressed)
    waiting = asyncio.create_task(wait())
    try:
        yield
    finally:
        _ctrl_c.remove(pressed)
        waiting.cancel()
