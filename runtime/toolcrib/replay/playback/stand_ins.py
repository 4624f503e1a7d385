"""What takes the place of tools, servers and people while a log is played back."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, NoReturn

import msgspec

from toolcrib.builtins import CORE_NAMES
from toolcrib.engine.environment import NO_BETAS, SWITCH
from toolcrib.options import ClaudeAgentOptions, ToolSearch
from toolcrib.permissions import (
    PermissionResult,
    PermissionResultAllow,
    PermissionResultDeny,
    ToolPermissionContext,
)
from toolcrib.replay.playback.recording import Recording
from toolcrib.servers.sdk import SdkMcpTool, create_sdk_mcp_server
from toolcrib_actors.log import events as e
from toolcrib_actors.log.journal import Journal
from toolcrib_actors.log.turns import calls_in
from toolcrib_actors.ports import Allow, Deny, Policy, Visibility
from toolcrib_actors.tools.entry import Entry
from toolcrib_actors.tools.names import prefix_of
from toolcrib_search.query import parse
from toolcrib_search.tool import Tool

# With the switch unset, the fake is a host that isn't trusted with references.
_SWITCH_FOR: dict[e.Mode, str] = {"references": "true", "portable": "", "upfront": "false"}


class Gate:
    """A policy that never allows a call, and notes those that the real one would have."""

    def __init__(self, real: Policy) -> None:
        self._real = real
        self.passed: set[str] = set()

    @property
    def visibility(self) -> Visibility:
        return self._real.visibility

    @property
    def mode(self) -> str:
        return self._real.mode

    @property
    def rules(self) -> Hashable:
        return self._real.rules

    def unmatched(self, tools: Sequence[Entry]) -> list[str]:
        return []

    def decide(self, tool: Entry, input: e.Json) -> None:
        return None

    async def ask(self, tool: Entry, input: e.Json, call_id: str) -> Deny:
        verdict = await self._real.ask(tool, input, call_id)
        if isinstance(verdict, Allow):
            self.passed.add(call_id)
            return Deny("The log has no result for this call.")
        return verdict


class Understudy(Journal):
    """Writes the log's results, summaries, overview and token counts in place of the replay's.

    Those are what the recorded turns answered, and their sizes decide each compaction.
    """

    def __init__(self, real: Journal, recording: Recording, gate: Gate) -> None:
        vars(self).update(vars(real))
        self._recording, self._gate = recording, gate

    async def record(self, *events: e.Event) -> None:
        await super().record(*(heard for event in events for heard in self._as_heard(event)))

    def _as_heard(self, event: e.Event) -> list[e.Event]:
        recording = self._recording
        match event:
            case e.ModelReplied() if recording.playing:
                return [msgspec.structs.replace(event, usage=recording.playing.usage)]
            case e.CatalogDescribed() if not self.state.described:
                return [e.CatalogDescribed(recording.overview() or event.text)]
            case e.Compacted() if recording.summaries:
                return [msgspec.structs.replace(event, summary=recording.summaries.popleft())]
            case e.ToolsLoaded(call_id=str(call_id)) if recording.was_cancelled(call_id):
                return []
            case e.CallFinished(call_id=call_id):
                ran = call_id in self._gate.passed
                started: list[e.Event] = [e.CallStarted(call_id, event.name)] if ran else []
                same = ran == recording.ran(call_id) or recording.was_cancelled(call_id)
                return [*started, *((same and recording.result(call_id)) or [event])]
            case _:
                return [event]


def as_recorded(options: ClaudeAgentOptions, recording: Recording) -> ClaudeAgentOptions:
    """Fills what the options leave open from the log, which also answers for any person."""

    async def answer(
        name: str, given: dict[str, Any], context: ToolPermissionContext
    ) -> PermissionResult:
        if recording.ran(context.tool_use_id or ""):
            return PermissionResultAllow()
        return PermissionResultDeny(message="It did not run in the log.")

    config, mode = recording.config, recording.setup.mode
    search = options.tool_search
    return replace(
        options,
        model=options.model or config.model,
        context_window=options.context_window or config.window,
        env={SWITCH: _SWITCH_FOR[mode], NO_BETAS: "", **options.env},
        tool_search=replace(search, fallback=search.fallback or "portable")
        if mode == "portable"
        else search,
        can_use_tool=options.can_use_tool and answer,
        resume=None,
        fork_session=False,
        session_id=None,
    )


def recorded_options(recording: Recording) -> ClaudeAgentOptions:
    """The log holds only the tools that were found, so its rankings stand in for a search."""

    def rank(text: str, tools: Sequence[Tool]) -> list[Tool]:
        by_alias = {tool.alias: tool for tool in tools}
        return [by_alias[it] for it in _loaded_by(recording, text) if it in by_alias]

    searches = [it for it in recording.events if isinstance(it, e.Searched)]
    preloads = (it for it in recording.events if isinstance(it, e.ToolsLoaded) and not it.call_id)
    return ClaudeAgentOptions(
        system_prompt=recording.setup.system,
        mcp_servers=_servers(recording, [hit for search in searches for hit in search.hits]),
        tools=[tool.name for tool in recording.setup.tools if tool.name in CORE_NAMES],
        tool_search=ToolSearch(
            encoder=None,
            ranker=rank,
            max_results=max((search.limit for search in searches), default=1),
            preload=[tool.name for event in preloads for tool in event.tools],
        ),
        can_use_tool=_never,
    )


def _loaded_by(recording: Recording, text: str) -> list[str]:
    """The hits that this turn's searches for these words made available."""
    upfront = {tool.name for tool in recording.setup.tools}
    aliases = []
    for call in calls_in(recording.playing.content if recording.playing else ()):
        match recording.calls[call.id]:
            case [e.Searched() as search, *rest] if parse(search.query).text == text:
                loads = (it for it in rest if isinstance(it, e.ToolsLoaded))
                available = upfront | {tool.name for it in loads for tool in it.tools}
                aliases += [hit.alias for hit in search.hits if hit.alias in available]
    return aliases


def _servers(recording: Recording, hits: Sequence[e.Ranked]) -> dict[str, Any]:
    definitions = {hit.alias: e.Definition(hit.alias, "", {"type": "object"}) for hit in hits}
    for event in recording.events:
        if isinstance(event, e.ToolsLoaded | e.Reset):
            definitions |= {tool.name: tool for tool in event.tools}
    setup = recording.setup
    always = set() if setup.mode == "upfront" else {tool.name for tool in setup.tools}
    # An alias may be cut or hashed, and only a ranking gives the names behind it.
    server_names = {prefix_of(hit.alias): hit.server for hit in hits}
    tool_names = {hit.alias: hit.name for hit in hits}
    servers = defaultdict(list)
    for alias, tool in definitions.items():
        if prefix := prefix_of(alias):
            server = server_names.get(prefix, prefix.removeprefix("mcp__").removesuffix("__"))
            name = tool_names.get(alias, alias.removeprefix(prefix))
            servers[server].append(
                SdkMcpTool[Any](
                    name, tool.description, tool.input_schema, _never, None, alias in always
                )
            )
    return {name: create_sdk_mcp_server(name, tools=tools) for name, tools in servers.items()}


async def _never(*_: object) -> NoReturn:
    raise AssertionError("a replay runs no tool and asks no one")
