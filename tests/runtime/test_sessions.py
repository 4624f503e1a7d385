"""Many sessions in one runtime, and one session in many."""

import gc
import json
import os
import weakref

import anyio
import pytest

from tests.kit import (
    EMAIL,
    FORECAST,
    Agent,
    agent,
    collect,
    events_of,
    on_both_loops,
    options_for,
    results,
    said,
    server,
    text,
)
from toolcrib import (
    ClaudeAgentOptions,
    ClaudeSDKError,
    ConfigError,
    FileStore,
    PermissionResultAllow,
    Runtime,
    SessionBusyError,
    SessionNotFoundError,
    StoreError,
    events,
)
from toolcrib.engine.hosted import Hosted
from toolcrib.testing import FakeAPI, call, search, think
from toolcrib_actors.conversation.feed import Feed
from toolcrib_actors.log.journal import Journal

UPFRONT = {"ENABLE_TOOL_SEARCH": "false"}


def search_call_answer(body):
    prompt = body["messages"][0]["content"][-1]["text"]
    return [search("weather"), call(FORECAST, text=prompt), prompt][len(body["messages"]) // 2]


def unmarked(value):
    """As bytes, in order, without cache markers."""

    def keep(pairs):
        return {key: item for key, item in pairs if key != "cache_control"}

    return json.dumps(json.loads(json.dumps(value), object_pairs_hook=keep))


def alive(*kinds):
    gc.collect()
    return [it for it in gc.get_objects() if type(it) in kinds]


async def approve(*_):
    return PermissionResultAllow()


async def test_overrides_hold_for_one_session_and_deny_rules_only_add():
    script = [call(EMAIL), "One.", call(FORECAST), "Two."]
    async with agent(script, env=UPFRONT, system_prompt="Ours.", disallowed_tools=[EMAIL]) as it:
        own = await it.ask(system_prompt="Mine.", model="claude-haiku-4-5", disallowed_tools=[])
        plain = await it.ask()
        with pytest.raises(ConfigError, match="can't set env"):
            await it.ask(env={})
    assert [results(run)[0].is_error for run in (own, plain)] == [True, False]
    assert [(body["system"][0]["text"], body["model"]) for body in it.bodies[::2]] == [
        ("Mine.", "claude-haiku-4-5"),
        ("Ours.", "claude-sonnet-5-5"),
    ]


@on_both_loops
async def test_two_hundred_sessions_run_at_once_and_each_gets_its_own_answers():
    count, inside, all_inside, answers = 200, [], anyio.Event(), {}

    async def meet(_, args):
        inside.append(args)
        if len(inside) == count:
            all_inside.set()
        await all_inside.wait()
        return text(args["text"])

    async def converse(word):
        messages = await collect(it.runtime.query(word))
        answers[word] = said(results(messages)[1]), messages[-1].result

    async with agent(search_call_answer, mcp_servers={"shop": server(handler=meet)}) as it:
        async with anyio.create_task_group() as tasks:
            for number in range(count):
                tasks.start_soon(converse, f"n{number}")
        assert (await it.runtime.status()).sessions == 0
    assert answers == {f"n{number}": (f"n{number}",) * 2 for number in range(count)}


@on_both_loops
async def test_an_ended_session_frees_its_state_its_servers_and_its_callback():
    class Credential:
        async def handle(self, *_):
            return text("ok")

        async def approve(self, *_):
            return PermissionResultAllow()

    async def visit():
        credential = Credential()
        own = {"shop": server(handler=credential.handle)}
        await collect(
            it.runtime.query(
                "Go.", mcp_servers=own, allowed_tools=[], can_use_tool=credential.approve
            )
        )
        return weakref.ref(credential)

    async with agent(search_call_answer) as it:
        await visit()
        before = len(alive(Hosted, Journal, Feed))
        credentials = [await visit() for _ in range(4)]
        await it.runtime.status()
        assert len(alive(Hosted, Journal, Feed)) <= before
        assert [credential() for credential in credentials] == [None] * 4


async def test_someone_elses_session_looks_like_one_that_does_not_exist():
    async with agent(lambda _: "Hello.") as it, it.runtime.session(owner="ada") as held:
        await collect(held.query("Mine."))
        for owner in ("bob", None, ""):
            for attempt in (
                it.ask(resume=held.id, owner=owner),
                it.ask(resume=held.id, owner=owner, fork_session=True),
                collect(it.runtime.events(held.id, owner=owner)),
                it.runtime.delete_session(held.id, owner=owner),
            ):
                with pytest.raises(SessionNotFoundError, match="There is no session"):
                    await attempt
            assert await it.runtime.list_sessions(owner=owner) == []
        with pytest.raises(SessionBusyError):
            await it.ask(resume=held.id, owner="ada")


async def test_an_id_cannot_leave_the_log_folder(tmp_path):
    async with agent(["Hello."], store=FileStore(tmp_path)) as it:
        await it.ask(session_id="outside")
    async with agent([], store=FileStore(tmp_path / "logs")) as it:
        for bad in ("../outside", str(tmp_path / "outside"), "a\0"):
            for attempt in (
                it.ask(session_id=bad),
                it.ask(resume=bad),
                collect(it.runtime.events(bad)),
                it.runtime.delete_session(bad),
            ):
                with pytest.raises(SessionNotFoundError, match="not a session id"):
                    await attempt
    assert sorted(os.listdir(tmp_path)) == [".lock", "outside.jsonl"]  # noqa: PTH208


async def test_sessions_are_listed_and_deleted():
    async with agent(lambda _: "Hello.") as it:
        for name in "ab":
            await it.ask(f"I am {name}.", session_id=name, owner="ada")
        await it.runtime.delete_session("a", owner="ada")
        [info] = await it.runtime.list_sessions(owner="ada")
        assert (info.session_id, info.first_prompt) == ("b", "I am b.")
        with pytest.raises(SessionNotFoundError):
            await it.ask(resume="a", owner="ada")
        with pytest.raises(StoreError, match="already exists"):
            await it.ask(session_id="b", owner="ada")


@pytest.mark.parametrize("fork", [False, True])
async def test_a_new_runtime_carries_on_with_the_same_tools_and_the_same_prefix(fork):
    async def long(*_):
        return text("line\n" * 40_000 + "the end")

    def read_on(body):
        stored = events_of("s", events.ResultStored)[0]
        return call("ReadResult", id=stored.call_id, offset=len(stored.text) - 7)

    servers = {"shop": server(handler=long)}
    script = [[think("Hm."), search("weather")], call(FORECAST), "Rain."]
    with FakeAPI([*script, read_on, call(FORECAST), "Sun."]) as api:
        async with Runtime(options_for(api, mcp_servers=servers, system_prompt="Ours.")) as runtime:
            await Agent(api, runtime).ask(session_id="s")
        log = events_of("s")
        async with Runtime(options_for(api, mcp_servers=servers)) as runtime:
            messages = await Agent(api, runtime).ask("More.", resume="s", fork_session=fork)
    last, first = api.requests[2:4]
    for part in ("system", "tools"):
        assert unmarked(first.body[part]) == unmarked(last.body[part])
    assert unmarked(first.body["messages"][:5]) == unmarked(last.body["messages"])
    cached = last.usage["cache_read_input_tokens"] + last.usage["cache_creation_input_tokens"]
    assert first.usage["cache_read_input_tokens"] == cached > 0
    stored, again = results(messages)
    assert "the end" in said(stored) and not again.is_error and not api.rejections
    assert (messages[-1].session_id != "s") == (events_of("s") == log) == fork


@on_both_loops
async def test_after_a_shutdown_a_waiting_call_asks_again_and_a_started_one_is_not_rerun():
    ran, asked, started = [], anyio.Event(), anyio.Event()

    async def never_answer(*_):
        asked.set()
        await anyio.sleep_forever()

    async def never_finish(*_):
        started.set()
        await anyio.sleep_forever()

    async def read(session):
        async with session:
            await collect(session.query("Go."))

    options = {"env": UPFRONT, "allowed_tools": [FORECAST], "drain_seconds": 0}
    first = {"mcp_servers": {"shop": server(ran=ran, handler=never_finish)}}
    async with (
        anyio.create_task_group() as tasks,
        agent([[call(FORECAST), call(EMAIL)]], can_use_tool=never_answer, **options | first) as it,
    ):
        tasks.start_soon(read, it.runtime.session(session_id="s"))
        await asked.wait()
        await started.wait()
    second = {"mcp_servers": {"shop": server(ran=ran)}, "can_use_tool": approve}
    async with agent(["Forked.", "Done."], **options | second) as it:
        await it.ask(None, resume="s", fork_session=True)
        assert len(ran) == 1
        assert (await it.ask(None, resume="s"))[-1].result == "Done."
    assert [name for name, _ in ran] == ["get_forecast", "send_email"]
    assert [event.outcome for event in events_of("s", events.CallFinished)] == ["unknown", "ok"]


class FillingStore(FileStore):
    """Has room for so many appends."""

    room = 0

    def open(self, session_id, *, create):
        writer = super().open(session_id, create=create)
        append = writer.append

        def append_if_room(batch):
            self.room -= 1
            if self.room < 0:
                raise StoreError("No space left on device.")
            append(batch)

        writer.append = append_if_room
        return writer


async def test_a_disk_that_fills_at_any_point_lets_no_tool_run_unlogged():
    ran, store, endings = [], FillingStore(), []

    def script(body):
        return "Done." if "Again." in str(body) else search_call_answer(body)

    async with agent(script, store=store, mcp_servers={"shop": server(ran=ran)}) as it:
        with pytest.raises(StoreError, match="No space"):
            await it.ask()
        for room in range(1, 11):
            store.room = room
            ran.clear()
            async with it.runtime.session() as session:
                endings.append((await collect(session.query("Go.")))[-1])
                assert len(ran) == len(events_of(session.id, events.CallStarted))
                store.room = 100
                assert (await collect(session.query("Again.")))[-1].result == "Done."
    assert all("No space" in end.errors[0] for end in endings[:-1])
    assert endings[-1].subtype == "success"


async def test_a_log_cut_anywhere_resumes_and_reruns_nothing():
    """The store's own tests cut at every byte. Within a line, these three stand for them all."""
    ran = []

    def script(body):
        return "Done." if "Again." in str(body) else search_call_answer(body)

    options = {"mcp_servers": {"shop": server(ran=ran)}, "allowed_tools": []}
    async with agent(script, can_use_tool=approve, **options) as it:
        await it.ask(session_id="s")
        path = FileStore().path("s")
        lines = path.read_bytes().splitlines(keepends=True)
        for number, line in enumerate(lines):
            for kept in (b"", line[: len(line) // 2], line[:-1]):
                path.write_bytes(b"".join(lines[:number]) + kept)
                ran.clear()
                waiting = events_of("s", events.ApprovalRequested) and not events_of(
                    "s", events.CallStarted
                )
                assert (await it.ask("Again.", resume="s"))[-1].result == "Done."
                assert len(ran) == bool(waiting)


@on_both_loops
async def test_a_session_that_is_not_open_says_so():
    async with agent([]) as it:
        session = it.runtime.session()
        with pytest.raises(ClaudeSDKError, match="Open the session first"):
            session.query("Go.")
        async with session:
            pass
        with pytest.raises(ClaudeSDKError, match="closed"):
            await collect(session.query("Go."))


@pytest.mark.parametrize("option", [{"owner": 42}, {"context_window": 2e5}, {"session_id": 7}])
async def test_a_value_that_would_make_the_log_unreadable_is_refused(option):
    async with agent(["Hello."]) as it:
        with pytest.raises(ConfigError, match=next(iter(option))):
            await it.ask(**option)


async def test_half_an_emoji_in_the_system_prompt_is_replaced():
    async with agent(["Hello."], system_prompt="Be \ud83d") as it:
        assert (await it.ask())[-1].result == "Hello."


def test_an_option_that_does_not_exist_cannot_be_set_afterwards_either():
    with pytest.raises(AttributeError, match="hooks"):
        ClaudeAgentOptions().hooks = {}
