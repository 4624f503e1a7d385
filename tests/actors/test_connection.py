"""The connection actor against a scripted link, on a mock clock."""

import contextlib
import contextvars
import itertools
import math

import pytest
import trio
from trio.testing import wait_all_tasks_blocked

from tests.servers.harness import connected, text_of
from toolcrib_actors import connection as actor
from toolcrib_actors.link import MAX_ITEMS, LinkError, NotDeliveredError, RefusedError
from toolcrib_actors.messages import ServerSpec
from toolcrib_actors.redaction import Redactor

SECRET = "hunter2-hunter2"


@pytest.fixture(autouse=True)
def no_threads(monkeypatch):
    """The clock would jump while a worker thread runs, so that work is done in place."""

    async def run_here(function, *arguments):
        await trio.lowlevel.checkpoint()
        return function(*arguments)

    monkeypatch.setattr(trio.to_thread, "run_sync", run_here)


class Scripted:
    """A server and its link. Tests replace methods to make it misbehave."""

    instructions = ""
    has_resources = True

    def __init__(self):
        self.names, self.calls, self.dials, self.lists = ["echo"], [], [], 0
        self.reachable = True
        self.news, self._news = trio.open_memory_channel(math.inf)
        self.spec = ServerSpec(
            name="s", prefix="mcp__s__", dial=self.dial, redact=Redactor([SECRET])
        )

    @contextlib.asynccontextmanager
    async def dial(self):
        self.dials.append(trio.current_time())
        await self.opening()
        yield self

    async def opening(self):
        if not self.reachable:
            raise LinkError("Connection refused.")

    async def list_tools(self, cursor):
        self.lists += 1
        return {"tools": [{"name": name} for name in self.names]}

    async def call_tool(self, name, arguments):
        self.calls.append(name)
        return {"content": [{"type": "text", "text": await self.run(name) or name}]}

    async def run(self, name):
        if name == "hang":
            await trio.sleep_forever()

    async def changed(self):
        if error := await self._news.receive():
            raise error

    def announce(self):
        self.news.send_nowait(None)

    def drop(self):
        self.news.send_nowait(LinkError("It went away."))


@pytest.fixture
async def server():
    return Scripted()


async def forever(*_):
    await trio.sleep_forever()


def paged(page):
    async def list_tools(cursor):
        return page(int(cursor or 0))

    return list_tools


async def test_every_page_is_listed(server, autojump_clock):
    server.list_tools = paged(
        lambda n: {"tools": [{"name": f"t{n}"}], "nextCursor": str(n + 1) if n < 2 else ""}
    )
    async with connected(server.spec) as client:
        await client.listed()
        assert client.tools == {"t0", "t1", "t2"}


async def test_a_cycle_of_cursors_ends_the_list_without_duplicates(server, autojump_clock):
    server.list_tools = paged(
        lambda n: {"tools": [{"name": f"t{n}"}], "nextCursor": str((n + 1) % 3)}
    )
    async with connected(server.spec) as client:
        assert not (await client.listed()).set_aside
        assert client.tools == {"t0", "t1", "t2"}


@pytest.mark.parametrize(
    ("list_tools", "cause"),
    [
        (paged(lambda n: {"tools": [], "nextCursor": str(n + 1)}), "more than 10,000 pages"),
        (paged(lambda n: {"tools": [{}] * (MAX_ITEMS + 1)}), "more than 100,000 tools"),
        (paged(lambda n: {"tools": None}), "no list of tools"),
        (forever, "didn't list its tools in time"),
    ],
)
async def test_a_list_past_the_limits_is_refused_by_name(server, autojump_clock, list_tools, cause):
    server.list_tools = list_tools
    async with connected(server.spec) as client:
        assert cause in await client.down()


async def test_a_server_that_never_connects_is_reported_with_its_last_words(server, autojump_clock):
    async def opening():
        try:
            await trio.sleep_forever()
        except BaseException as error:
            error.add_note("noise " * 1000 + f"bad token {SECRET}")
            raise

    server.opening = opening
    async with connected(server.spec) as client:
        error = await client.down()
    assert error.startswith("It didn't connect within 30 s")
    assert error.endswith("bad token [redacted]") and len(error) < 2100


async def test_a_dial_that_fails_while_it_is_cancelled_stays_inside_the_actor(
    server, autojump_clock
):
    async def fail_on_exit():
        try:
            await trio.sleep_forever()
        finally:
            raise OSError("clean-up failed")

    async def opening():
        async with trio.open_nursery() as nursery:
            nursery.start_soon(fail_on_exit)
            nursery.start_soon(trio.sleep_forever)

    server.opening = opening
    async with connected(server.spec) as client:
        assert "didn't connect" in await client.down()
        await trio.sleep(5)


async def test_reconnection_backs_off_up_to_a_cap_and_reports_once(server, autojump_clock):
    server.reachable = False
    async with connected(server.spec) as client:
        await trio.sleep(1000)
        assert client.unread_reports == 1
        pauses = [later - earlier for earlier, later in itertools.pairwise(server.dials)]
        assert pauses[:8] == sorted(pauses[:8]) and pauses[0] < 1
        assert all(45 < pause <= actor.MAX_BACKOFF for pause in pauses[9:])
        server.reachable = True
        assert await client.down() == "Connection refused."
        assert (await client.listed()).tools


async def test_a_call_cuts_the_backoff_short(server, autojump_clock):
    server.reachable = False
    async with connected(server.spec) as client:
        await trio.sleep(1000)
        dials = len(server.dials)
        while len(server.dials) == dials:
            await trio.sleep(0.5)
        server.reachable = True  # with most of a minute to go, longer than a call waits
        assert await client.text("echo") == "echo"


async def test_a_call_to_a_server_that_stays_down_names_the_cause(server, autojump_clock):
    server.reachable = False
    async with connected(server.spec) as client:
        output = await client.call("echo")
    assert output.outcome == "error"
    assert "not sent" in text_of(output) and "Connection refused" in text_of(output)


async def test_a_disconnect_fails_pending_calls_as_unknown_and_repeats_none(server, autojump_clock):
    async def run(name):
        server.drop()
        await trio.sleep_forever()

    server.run = run
    async with connected(server.spec) as client:
        output = await client.call("order")
        assert output.outcome == "unknown" and "It went away." in text_of(output)
        await trio.sleep(100)
    assert server.calls == ["order"] and len(server.dials) == 2


@pytest.mark.parametrize(
    ("error", "outcome"), [(RefusedError, "error"), (LinkError, "unknown"), (KeyError, "unknown")]
)
async def test_a_failed_call_is_redacted_and_leaves_the_link_up(
    server, autojump_clock, error, outcome
):
    async def run(name):
        raise error(f"bad {SECRET}")

    server.run = run
    async with connected(server.spec) as client:
        output = await client.call("order")
        await trio.sleep(100)
    assert output.outcome == outcome and "bad [redacted]" in text_of(output)
    assert len(server.calls) == len(server.dials) == 1


@pytest.mark.parametrize(("failures", "outcome"), [(1, "ok"), (math.inf, "error")])
async def test_a_call_that_was_not_delivered_gets_one_more_link(
    server, autojump_clock, failures, outcome
):
    async def run(name):
        if len(server.calls) <= failures:
            server.drop()
            raise NotDeliveredError("Its session expired.")

    server.run = run
    async with connected(server.spec) as client:
        assert (await client.call("order")).outcome == outcome
    assert len(server.calls) == 2


@pytest.mark.parametrize(("hung", "dials"), [(False, 1), (True, 2)])
async def test_after_a_timeout_only_a_hung_server_is_replaced(server, autojump_clock, hung, dials):
    async with connected(server.spec) as client:
        await client.listed()
        if hung:
            server.list_tools = forever
        output = await client.call("hang")
        assert output.outcome == "unknown" and "within 600 s" in text_of(output)
        await trio.sleep(40)
        assert len(server.dials) == dials


async def test_a_cancelled_asker_stops_the_call_and_waits_for_its_clean_up(server, autojump_clock):
    cleaned = []

    async def run(name):
        try:
            await trio.sleep_forever()
        finally:
            with trio.CancelScope(shield=True):
                await trio.sleep(10)
            cleaned.append(name)

    server.run = run
    async with connected(server.spec) as client:
        with trio.move_on_after(5):
            await client.call("slow")
        assert cleaned == ["slow"]


async def test_a_call_cancelled_while_waiting_is_never_sent(server, autojump_clock):
    server.reachable = False
    async with connected(server.spec) as client:
        with trio.move_on_after(5):
            await client.call("order")
        server.reachable = True
        await client.call("echo")
    assert server.calls == ["echo"]


async def test_calls_run_side_by_side_up_to_a_bound(server, autojump_clock, monkeypatch):
    monkeypatch.setattr(actor, "MAX_CALLS", 3)
    async with connected(server.spec) as client:
        async with trio.open_nursery() as nursery:
            for _ in range(5):
                nursery.start_soon(client.call, "hang")
            await trio.sleep(1)
            assert len(server.calls) == 3
            nursery.cancel_scope.cancel()
        assert await client.text("echo") == "echo"


async def test_each_call_sees_its_own_askers_context(server, autojump_clock):
    user = contextvars.ContextVar("user")

    async def run(name):
        await trio.sleep(1)
        return user.get()

    async def ask_as(name):
        user.set(name)
        assert await client.text("whoami") == name

    server.run = run
    async with connected(server.spec) as client, trio.open_nursery() as nursery:
        nursery.start_soon(ask_as, "first")
        nursery.start_soon(ask_as, "second")


async def test_tools_announced_during_a_call_are_listed_before_its_result(server, autojump_clock):
    async def run(name):
        server.names.append(name)
        server.announce()

    server.run = run
    async with connected(server.spec) as client:
        for number in range(30):  # Trio shuffles the order of tasks
            await client.call(f"new{number}")
            assert f"new{number}" in client.tools


async def test_a_slow_list_holds_a_result_back_only_so_long(server, autojump_clock):
    async def run(name):
        server.list_tools = forever
        server.announce()

    server.run = run
    async with connected(server.spec) as client:
        with trio.fail_after(actor.RELIST_WAIT + 1):
            assert await client.text("unlock") == "unlock"


async def test_a_burst_of_announcements_costs_one_list_and_no_report(server, autojump_clock):
    async with connected(server.spec) as client:
        await client.listed()
        for _ in range(100):
            server.announce()
        await trio.sleep(10)
        assert (server.lists, client.unread_reports) == (2, 0)


async def test_closing_answers_calls_in_flight_and_later_ones(server, autojump_clock, nursery):
    outputs = []

    async def ask():
        outputs.append(await client.call("hang"))

    async with connected(server.spec) as client:
        nursery.start_soon(ask)
        await trio.sleep(1)
    await wait_all_tasks_blocked()
    await ask()
    assert [output.outcome for output in outputs] == ["unknown", "error"]
