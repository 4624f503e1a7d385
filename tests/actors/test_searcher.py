"""The searcher actor and its encoder, which loads in threads that can't be cancelled."""

import threading
from functools import partial

import pytest
import trio

from toolcrib_actors.channels import ask
from toolcrib_actors.searcher import Index, Report, Search, Warm, searcher
from toolcrib_search.encoder import EncoderUnavailableError
from toolcrib_search.tool import Tool

PING = Tool(
    server="net", name="ping", alias="mcp__net__ping", description="Ping a host.", schema=b"{}"
)


class SlowEmbedder:
    ready = False

    def __init__(self, slow):
        self.slow, self.entered, self.may_leave = slow, threading.Event(), threading.Event()
        self.fetch, self.load = partial(self.step, "fetch"), partial(self.step, "load")

    def step(self, name):
        if name == self.slow:
            self.entered.set()
            self.may_leave.wait(60)
            raise EncoderUnavailableError("There is no network.")


async def start(nursery, embedder, stopped):
    async def serve():
        try:
            await searcher(inbox, embedder, None, None)
        finally:
            stopped.set()

    address, inbox = trio.open_memory_channel(0)
    nursery.start_soon(serve)
    await ask(address, partial(Index, None, "net", [PING]))
    nursery.start_soon(ask, address, Warm)
    await trio.to_thread.run_sync(embedder.entered.wait)
    return address


async def test_a_search_never_waits_for_the_download_and_a_failure_is_told_once(nursery, caplog):
    embedder = SlowEmbedder("fetch")
    address = await start(nursery, embedder, trio.Event())
    found = await ask(address, partial(Search, None, "ping a host", 5, 1000, bool))
    assert (found.ranking, found.load[0].tool) == ("words", PING)
    embedder.may_leave.set()
    await ask(address, Warm)
    assert (await ask(address, Report)).encoder == "There is no network."
    assert caplog.text.count("searching by words alone") == 1


@pytest.mark.parametrize(("step", "waited_for"), [("fetch", False), ("load", True)])
async def test_closing_leaves_a_download_behind_but_no_thread_in_onnxruntime(step, waited_for):
    embedder, stopped = SlowEmbedder(step), trio.Event()
    async with trio.open_nursery() as nursery:
        await start(nursery, embedder, stopped)
        nursery.cancel_scope.cancel()
        with trio.CancelScope(shield=True):
            await trio.testing.wait_all_tasks_blocked()
        assert stopped.is_set() != waited_for
        embedder.may_leave.set()
