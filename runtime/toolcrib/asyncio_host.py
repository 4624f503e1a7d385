"""Serves an asyncio caller from a dedicated Trio thread, which can't stall the caller's loop."""

import asyncio
import contextlib
import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

import anyio
import outcome
import trio

from toolcrib.bridge import Job
from toolcrib_actors.channels import ActorGoneError
from toolcrib_actors.errors import first_error

T = TypeVar("T")


class AsyncioHost:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._ended: asyncio.Future[outcome.Outcome[None]] = self._loop.create_future()

    def start(self, main: Job[None], stop: Callable[[], None] = lambda: None) -> None:
        token: Future[trio.lowlevel.TrioToken] = Future()

        async def announced() -> None:
            token.set_result(trio.lowlevel.current_trio_token())
            await main()

        def run() -> None:
            result = outcome.capture(trio.run, announced)
            if isinstance(result, outcome.Error) and not token.done():
                token.set_exception(result.error)
            self._tell_loop(self._ended.set_result, result)

        context = contextvars.copy_context()
        self._thread = threading.Thread(
            target=context.run, args=[run], name="toolcrib", daemon=True
        )
        self._thread.start()
        self._token = token.result()
        # `asyncio.run` ends by cancelling every task and waiting for it.
        self._stop_with_loop = self._loop.create_task(self._wait(stop), name="toolcrib")

    async def join(self) -> None:
        await self._wait(lambda: None)
        await asyncio.wait([self._stop_with_loop])
        if isinstance(result := self._ended.result(), outcome.Error):
            error = result.error
            raise first_error(error) if isinstance(error, Exception) else error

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
            self._token.run_sync_soon(spawn)
        except trio.RunFinishedError:
            raise _closed() from None
        return (await _despite_cancellation(done, lambda: self.post(scope.cancel))).unwrap()

    def post(self, function: Callable[[], object]) -> None:
        with contextlib.suppress(trio.RunFinishedError):
            self._token.run_sync_soon(function)

    async def call(self, function: Job[T]) -> T:
        done, context = trio.Event(), contextvars.copy_context()
        tasks: list[asyncio.Task[T]] = []

        async def run() -> T:
            return await function()

        def finish(task: asyncio.Task[T]) -> None:
            if not task.cancelled():
                task.exception()  # or asyncio would log one that comes after a cancellation
            self.post(done.set)

        def spawn() -> None:
            tasks.append(self._loop.create_task(run(), context=context))
            tasks[0].add_done_callback(finish)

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
        if tasks[0].cancelled() or not isinstance(tasks[0].exception(), Exception | None):
            raise ActorGoneError("The caller's event loop cancelled the task.")
        return tasks[0].result()

    async def _wait(self, on_cancel: Callable[[], None]) -> None:
        try:
            await _despite_cancellation(self._ended, lambda: self.post(on_cancel))
        finally:
            if self._ended.done():
                self._thread.join()  # it has nothing left to do but return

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
            # An anyio scope, as in Starlette, would otherwise cancel again on every turn.
            with anyio.CancelScope(shield=cancelled is not None):
                await asyncio.shield(future)
        except asyncio.CancelledError as error:
            cancelled = error
            on_cancel()
    if cancelled:
        raise cancelled
    return future.result()
