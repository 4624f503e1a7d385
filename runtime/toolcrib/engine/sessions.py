"""Hosts a runtime's sessions, each in a task of its own that nothing else depends on."""

import contextlib
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator

import trio

from toolcrib.engine.core import Core
from toolcrib.engine.hosted import Hosted
from toolcrib.options import SessionOptions
from toolcrib_actors.channels import ActorGoneError
from toolcrib_actors.conversation.feed import Feed
from toolcrib_actors.diagnostics import logger
from toolcrib_actors.errors import first_error


class Sessions:
    def __init__(self, core: Core, nursery: trio.Nursery) -> None:
        self.core = core
        self.open: dict[str, Hosted] = {}
        self.closing = False
        self._nursery = nursery
        self._runs: set[Feed] = set()

    async def start(self, overrides: SessionOptions) -> Hosted:
        hosted = Hosted(self.core, overrides)
        await self._nursery.start(self._host, hosted)
        return hosted

    def launch(self, job: Callable[[Feed], Awaitable[None]], feed: Feed) -> None:
        async def run() -> None:
            try:
                with ending(feed):
                    await job(feed)
            finally:
                self._runs.remove(feed)

        self.check_open()
        self._nursery.start_soon(run)
        self._runs.add(feed)

    def check_open(self) -> None:
        if self.closing:
            raise ActorGoneError("The runtime has been closed.")

    async def drain(self, seconds: float) -> None:
        """Refuses new runs, and gives the others so long to finish."""
        self.closing = True
        with trio.move_on_after(seconds):
            for feed in list(self._runs):
                await feed.ended.wait()

    async def close(self) -> None:
        self.closing = True
        for feed in self._runs:
            feed.stop("shutdown")
        for hosted in self.open.values():
            hosted.interrupt()
        await self.drain(math.inf)
        async with trio.open_nursery() as together:
            for hosted in self.open.values():
                together.start_soon(hosted.close)

    async def _host(self, hosted: Hosted, task_status: trio.TaskStatus[None]) -> None:
        session_id = None
        try:
            async with hosted.opened() as session_id:
                self.open[session_id] = hosted
                task_status.started()
                await hosted.converse()
        except Exception as error:
            if session_id is None:
                raise first_error(error) from None
            logger("conversation", session=session_id).exception("the session failed")
        finally:
            if session_id and self.open.get(session_id) is hosted:
                del self.open[session_id]
            hosted.closed.set()


@contextlib.asynccontextmanager
async def serving(core: Core) -> AsyncIterator[Sessions]:
    async with core.running(), trio.open_nursery() as nursery:
        sessions = Sessions(core, nursery)
        try:
            yield sessions
        finally:
            sessions.closing = True


@contextlib.contextmanager
def ending(feed: Feed) -> Iterator[None]:
    """However a run ends, its stream hears of it."""
    try:
        yield
    except Exception as error:
        feed.error = first_error(error)
    except BaseException:
        feed.error = ActorGoneError("The runtime stopped during the run. Resume the session.")
        raise
    finally:
        feed.end()
