"""Hosts a runtime's sessions, each in a task of its own that nothing else depends on."""

import contextlib
from collections.abc import AsyncIterator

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
        self.nursery = nursery
        self.open: dict[str, Hosted] = {}
        self.closing = False

    async def start(self, overrides: SessionOptions, own_feed: Feed | None = None) -> Hosted:
        hosted = Hosted(self.core, overrides, own_feed)
        earlier = self.open.get(overrides.get("resume") or "")
        if earlier and earlier.own_feed and earlier.own_feed.stopped:
            await earlier.closed.wait()  # its stream was dropped a moment ago
        self.check_open()
        await self.nursery.start(self._host, hosted)
        if self.closing:
            await hosted.close()
            self.check_open()
        return hosted

    def check_open(self) -> None:
        if self.closing:
            raise ActorGoneError("The runtime has been closed.")

    async def drain(self, seconds: float) -> None:
        self.closing = True
        with trio.move_on_after(seconds):
            for feed in [hosted.feed for hosted in self.open.values() if hosted.feed]:
                await feed.ended.wait()
        async with trio.open_nursery() as together:
            for hosted in self.open.values():
                together.start_soon(hosted.close, "shutdown")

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
        yield Sessions(core, nursery)
