"""The caller's event loop, as the runtime sees it. The runtime itself always runs on Trio."""

import contextlib
import contextvars
import signal
from collections.abc import Awaitable, Callable
from typing import Protocol, TypeAlias, TypeVar

import outcome
import sniffio
import trio

from toolcrib_actors.errors import first_error

T = TypeVar("T")
Job: TypeAlias = Callable[[], Awaitable[T]]


class Host(Protocol):
    """Each crossing carries context variables and cancellation, and waits for clean-up."""

    def start(self, main: Job[None], stop: Callable[[], None] = lambda: None) -> None:
        """From the caller's loop: runs `main` on Trio until it returns.

        A loop that ends first runs `stop` on Trio, which must make `main` return, and waits.
        """

    async def join(self) -> None:
        """From the caller's loop: waits for `main`, even when cancelled."""

    async def visit(self, function: Job[T]) -> T:
        """From the caller's loop: runs `function` on Trio."""

    def post(self, function: Callable[[], object]) -> None:
        """From any thread or finalizer: runs `function` on Trio soon, if Trio still runs."""

    async def call(self, function: Job[T]) -> T:
        """From Trio: runs `function` on the caller's loop."""


class TrioHost:
    def __init__(self) -> None:
        self._token = trio.lowlevel.current_trio_token()
        self._ended = trio.Event()
        self._result: outcome.Outcome[None] = outcome.Value(None)

    def start(self, main: Job[None], stop: Callable[[], None] = lambda: None) -> None:
        async def run() -> None:
            try:
                with trio.CancelScope(shield=True):
                    await main()
            except* KeyboardInterrupt:
                # It struck one of our tasks. Raised here, Trio passes it to the caller's.
                signal.raise_signal(signal.SIGINT)
            except* Exception as errors:
                self._result = outcome.Error(first_error(errors))
            finally:
                self._ended.set()

        async def stop_with_loop() -> None:
            try:
                await self._ended.wait()
            finally:
                stop()

        # Not a nursery in the caller's task, which a `break` out of a stream would leave open.
        trio.lowlevel.spawn_system_task(run, name="toolcrib", context=contextvars.copy_context())
        trio.lowlevel.spawn_system_task(stop_with_loop)

    async def join(self) -> None:
        with trio.CancelScope(shield=True):
            await self._ended.wait()
        result, self._result = self._result, outcome.Value(None)
        result.unwrap()

    async def visit(self, function: Job[T]) -> T:
        return await function()

    def post(self, function: Callable[[], object]) -> None:
        with contextlib.suppress(trio.RunFinishedError):
            self._token.run_sync_soon(function)

    async def call(self, function: Job[T]) -> T:
        return await function()


def current_host() -> Host:
    if sniffio.current_async_library() == "trio":
        return TrioHost()
    from toolcrib.asyncio_host import AsyncioHost

    return AsyncioHost()
