"""Seeded random conversations, with or without faults, and the invariants that they must keep."""

import json
import random
from collections import Counter
from itertools import count, pairwise

import anyio

from tests.kit import collect, options_for, raw_server, server, text
from toolcrib import (
    FileStore,
    ModelError,
    PermissionResultAllow,
    PermissionResultDeny,
    Runtime,
    ToolSearch,
    events,
)
from toolcrib.replay.check import check
from toolcrib.testing import (
    FakeAPI,
    Turn,
    call,
    cut_off,
    dropped,
    http_error,
    say,
    search,
    stream_error,
    think,
    truncated,
)
from toolcrib_actors.log.request import build_request, digest
from toolcrib_actors.log.state import State, apply

WINDOW = 12_000
THINGS = ["invoice", "photo", "flight", "ticket", "recipe", "parcel"]
VERBS = ["find", "cancel", "a.b/c", "x" * 70]
MODES = {
    "references": {},
    "portable": {"ENABLE_TOOL_SEARCH": ""},
    "upfront": {"ENABLE_TOOL_SEARCH": "false"},
}
API_FAULTS = [
    http_error(529),
    http_error(429, headers={"retry-after": "3600"}),
    http_error(400, "prompt is too long: 2 tokens > 1 maximum"),
    http_error(400, "Something else."),
    stream_error(),
    truncated(search("half")),
    dropped(),
    dropped("Half a"),
    cut_off(search("half")),
    cut_off("Half a"),
    Turn(search("no"), stop_reason="refusal"),
]
SERVER_FAULTS = [
    ("die", {}),
    ("die_later", {}),
    ("hang", {}),
    ("refuse", {}),
    ("spawn", {}),
    ("big", {"size": 300_000}),
    ("reply", {"result": {"content": [{"type": "image", "data": "?"}, {"type": "new"}]}}),
    ("reply", {"result": {"content": [{"type": "text", "text": "\ud7ff\x00"}], "isError": True}}),
    ("add_tool", {"name": "odd name", "inputSchema": {"anyOf": [{"required": ["a[b]"]}]}}),
    ("remove_tool", {"name": "odd name"}),
]


class World:
    """Plays the model, the servers and the user. Each call carries a number of its own."""

    def __init__(self, seed, mode, folder, *, faults):
        self.dice, self.model_dice = random.Random(seed), random.Random(f"model {seed}")
        self.mode, self.faults = mode, faults
        self.store = FileStore(folder / "logs")
        self.journal = folder / "journal"
        self.numbers = count()
        self.effects = []
        self.aliases = []
        self.present = set()
        self.seen = Counter()

    async def play(self, conversations):
        summary = lambda _: self._fault() or "A summary."  # noqa: E731
        with FakeAPI(self.model, WINDOW * 2, summary=summary) as api:
            options = options_for(
                api,
                env=MODES[self.mode] | {"CLAUDE_CODE_MAX_RETRIES": "2"},
                mcp_servers={"raw": self._raw()} if self.faults else {},
                tool_search=ToolSearch(encoder=None, fallback="portable"),
                allowed_tools=[],
                can_use_tool=self.approve,
                context_window=WINDOW,
                max_turns=8,
                store=self.store,
            )
            async with Runtime(options) as runtime:
                for _ in range(3):
                    await self.change_servers(runtime)
                for _ in range(conversations):
                    api.requests.clear()
                    with anyio.fail_after(60):
                        session_id = await self.converse(runtime)
                    self.verify(session_id, api.requests)
        assert not api.rejections, api.rejections
        self.verify_effects()

    async def converse(self, runtime):
        session_id = None
        for _ in range(2):
            async with runtime.session(resume=session_id) as session:
                session_id = session.id
                for _ in range(self.dice.randint(1, 3)):
                    await self.act(runtime, session)
            if self.faults and self.dice.random() < 0.3:
                self.crash(session_id)
        calm, self.faults = self.faults, False
        async with runtime.session(resume=session_id, max_turns=1000) as session:
            end = (await collect(session.query("Finish.")))[-1]
        self.faults = calm
        assert end.subtype == "success", end
        return session_id

    async def act(self, runtime, session):
        if self.dice.random() < 0.4:
            await self.change_servers(runtime)
        if self.dice.random() < 0.3:
            try:
                await session.compact()
            except ModelError:
                assert self.faults
        how = self.dice.choice(["break", "interrupt", "cancel", None]) if self.faults else None
        at = self.dice.randrange(8)
        with anyio.move_on_after(self.dice.random() * 0.03 if how == "cancel" else None):
            async for _ in session.query("Please. " * self.dice.choice([1, 1, 400])):
                at -= 1
                if at == 0 and how == "break":
                    break
                if at == 0 and how == "interrupt":
                    await session.interrupt()
                if at == 0 and how is None:
                    await self.change_servers(runtime)

    async def change_servers(self, runtime):
        name = self.dice.choice(["north", "south", "a.b", "a_b"])
        if name in self.present:
            self.present.remove(name)
            await runtime.remove_server(name)
        if self.dice.random() < 0.8:
            tools = {
                f"{verb}_{thing}": f"{verb[:6]} a {thing}, version {self.dice.randrange(2)}."
                for thing in self.dice.sample(THINGS, 3)
                for verb in VERBS
            }
            status = await runtime.add_server(name, server(tools, handler=self.handle))
            self.present.add(name)
            self.aliases = [*self.aliases[-24:], *(tool.alias for tool in status.tools)]

    def crash(self, session_id):
        """Leaves what `kill -9` could have: the log up to some byte."""
        path = self.store.path(session_id)
        data = path.read_bytes()
        size = self.dice.randint(data.index(b"\n") + 1, len(data))
        path.write_bytes(data[:size])
        log = list(self.store.read(session_id))
        # Those calls hadn't started by then, so their effects belong to a future that never was.
        started = {event.call_id for event in log if isinstance(event, events.CallStarted)}
        runs = self._runs()
        for event in log:
            for block in event.content if isinstance(event, events.ModelReplied) else ():
                if block["type"] == "tool_use" and block["id"] not in started:
                    given = block["input"].get("input", block["input"])
                    self.effects += [("undone", given.get("text"))] * (runs[given.get("text")])

    def model(self, body):
        dice = self.model_dice
        if fault := self._fault():
            return fault
        blocks = [think("Hm.")] if dice.random() < 0.6 else []
        if dice.random() < 0.25:
            return [*blocks, say("Done. " * dice.choice([1, 300]))]
        return blocks + [self._call(body) for _ in range(dice.choice([1, 1, 2, 4]))]

    def _call(self, body):
        dice, number = self.model_dice, f"call {next(self.numbers)}"
        sent = json.dumps(body["messages"][1:]) + json.dumps(body.get("tools"))
        known = [alias for alias in self.aliases if alias in sent]
        if self.faults and dice.random() < 0.12:
            name, given = dice.choice(SERVER_FAULTS)
            return call(f"mcp__raw__{name}", given, text=number)
        if dice.random() < 0.35 or not self.aliases:
            return search(dice.choice([*THINGS, "server:north", "select:find_photo", "(", "odd"]))
        alias = dice.choice(known if known and dice.random() < 0.8 else self.aliases)
        return call(alias, text=number if dice.random() < 0.9 else None)

    def _fault(self):
        if self.faults and self.model_dice.random() < 0.12:
            return self.model_dice.choice(API_FAULTS)
        return None

    def _raw(self):
        faults = ("--fault", "banner", "--fault", "odd-tools", "--page-size", 5)
        return raw_server("--journal", self.journal, *faults) | {"timeout": 60, "alwaysLoad": True}

    async def approve(self, name, input, context):
        await anyio.sleep(0)
        if context.tool_use_id[-1] in "01":
            return PermissionResultDeny(message="Not now.")
        return PermissionResultAllow()

    async def handle(self, name, args):
        self.effects.append(("done", args["text"]))
        number = int(args["text"].split()[1])
        await anyio.sleep(0.005 if number % 5 == 0 else 0)
        if number % 11 == 0:
            raise RuntimeError("The tool broke.")
        return text("A result. " * (2000 if number % 7 == 0 else 5))

    def journalled(self):
        lines = self.journal.read_text().splitlines() if self.journal.exists() else []
        return [json.loads(line) for line in lines]

    def _runs(self):
        runs = Counter(number for kind, number in self.effects if kind == "done")
        calls = (it for it in self.journalled() if it.get("method") == "tools/call")
        runs.update(it["params"]["arguments"]["text"] for it in calls)
        return runs - Counter(number for kind, number in self.effects if kind == "undone")

    def verify_effects(self):
        assert set(self._runs().values()) <= {1}, self._runs().most_common(3)

    def verify(self, session_id, requests):
        log = list(self.store.read(session_id))
        assert check(log) is None
        sent = {digest(request.raw) for request in requests}
        state, since_reset, found_in = State(), [], {}
        for event in log:
            self.seen[type(event).__name__] += 1
            if isinstance(event, events.ModelReplied):
                assert event.request_digest in sent and state.setup.mode == self.mode
                since_reset.append(json.loads(build_request(state).body))
                _assert_loaded_are_those_discovered(state, since_reset[-1], found_in)
                for before, after in pairwise(since_reset[-2:]):
                    _assert_only_grows(before, after)
            elif isinstance(event, events.Reset | events.Compacted):
                since_reset = []
            elif isinstance(event, events.ToolsLoaded):
                found_in[event.call_id] = {tool.name for tool in event.tools}
            elif isinstance(event, events.CallFinished):
                self.seen[event.outcome] += 1
                ran = event.outcome == "ok" and event.name.startswith("mcp__")
                assert event.call_id in state.round.started or not ran
            state = apply(state, event)
        replies = [event for event in log if isinstance(event, events.ModelReplied)]
        calls = [it["id"] for event in replies for it in event.content if it["type"] == "tool_use"]
        answers = [event.call_id for event in log if isinstance(event, events.CallFinished)]
        assert sorted(calls) == sorted(answers)


def _without_markers(body):
    return json.loads(json.dumps(body).replace(', "cache_control": {"type": "ephemeral"}', ""))


def _assert_only_grows(before, after):
    before, after = _without_markers(before), _without_markers(after)
    assert before.get("system") == after.get("system")
    for part in ("tools", "messages"):
        old, new = before.get(part, []), after.get(part, [])
        assert json.dumps(new[: len(old)]) == json.dumps(old)
    added = after.get("tools", [])[len(before.get("tools", [])) :]
    assert all(tool.get("defer_loading") for tool in added)


def _assert_loaded_are_those_discovered(state, body, found_in):
    blocks = [block for message in body["messages"] for block in message["content"]]
    answered = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
    discovered = {name for call_id in answered for name in found_in.get(call_id, ())}
    assert set(state.loaded) == discovered
    if state.setup.mode == "references":
        deferred = {tool["name"] for tool in body["tools"] if tool.get("defer_loading")}
        upfront = {tool.name for tool in state.setup.tools}
        assert deferred == discovered - upfront | {"DeferredToolPlaceholder"}
