"""Serves an asyncio caller from a dedicated Trio thread, which can't stall the caller's loop."""

import asyncio
import contextlib
import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

import outcome
import trio

from toolcrib.bridge import Job
from toolcrib_actors.channels import ActorGoneError

T = TypeVar("T")


class AsyncioHost:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._token: Future[trio.lowlevel.TrioToken] = Future()
        self._ended: asyncio.Future[outcome.Outcome[None]] = self._loop.create_future()

    def start(self, main: Job[None]) -> None:
        async def announced() -> None:
            self._token.set_result(trio.lowlevel.current_trio_token())
            await main()

        def run() -> None:
            self._tell_loop(self._ended.set_result, outcome.capture(trio.run, announced))

        context = contextvars.copy_context()
        threading.Thread(target=context.run, args=[run], name="toolcrib", daemon=True).start()

    async def join(self) -> None:
        result = await _despite_cancellation(self._ended, lambda: None)
        if isinstance(result, outcome.Error):
            raise result.error

    async def visit(self, function: Job[T]) -> T:
        done: asyncio.Future[outcome.Outcome[T]] = self._loop.create_future()
        scope, context = trio.CancelScope(), contextvars.copy_context()

        async def run() -> None:
            with scope:
                result = await outcome.acapture(function)
            if isinstance(result, outcome.Error) and isinstance(result.error, trio.Cancelled):
                result = outcome.Error(_closed())
            self._tell_loop(done.set_result, result)

        def spawn() -> None:
            try:
                trio.lowlevel.spawn_system_task(run, context=context)
            except RuntimeError:  # Trio is winding down
                self._tell_loop(done.set_result, outcome.Error(_closed()))

        try:
            self._token.result().run_sync_soon(spawn)
        except trio.RunFinishedError:
            raise _closed() from None
        return (await _despite_cancellation(done, lambda: self.post(scope.cancel))).unwrap()

    def post(self, function: Callable[[], object]) -> None:
        with contextlib.suppress(trio.RunFinishedError):
            self._token.result().run_sync_soon(function)

    async def call(self, function: Job[T]) -> T:
        done, context = trio.Event(), contextvars.copy_context()
        tasks: list[asyncio.Task[outcome.Outcome[T]]] = []

        def spawn() -> None:
            tasks.append(self._loop.create_task(outcome.acapture(function), context=context))
            tasks[0].add_done_callback(lambda _: self.post(done.set))

        self._loop.call_soon_threadsafe(spawn)
        try:
            await done.wait()
        except trio.Cancelled:
            self._tell_loop(lambda: tasks[0].cancel())
            with trio.CancelScope(shield=True):
                while not (done.is_set() or self._loop.is_closed()):
                    with trio.move_on_after(0.1):  # a loop that closes tells nobody
                        await done.wait()
            raise
        result = None if tasks[0].cancelled() else tasks[0].result()
        if isinstance(result, outcome.Error) and isinstance(result.error, Exception):
            raise result.error
        if not isinstance(result, outcome.Value):
            raise ActorGoneError("The caller's event loop cancelled the task.")
        value: T = result.value
        return value

    def _tell_loop(self, function: Callable[..., object], *arguments: object) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(function, *arguments)


def _closed() -> ActorGoneError:
    return ActorGoneError("The runtime has been closed.")


async def _despite_cancellation(future: asyncio.Future[T], on_cancel: Callable[[], None]) -> T:
    """Passes a cancellation on, and raises it only once the other side has finished."""
    cancelled = None
    while not future.done():
        try:
            await asyncio.shield(future)
        except asyncio.CancelledError as error:
            cancelled = error
            on_cancel()
    if cancelled:
        raise cancelled
    return future.result()
