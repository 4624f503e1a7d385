"""The options of a playback: the caller's, or a catalog made from the log."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NoReturn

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
from toolcrib_actors.log.turns import calls_in
from toolcrib_actors.tools.names import prefix_of
from toolcrib_search.query import parse
from toolcrib_search.tool import Tool

# With the switch unset, the fake is a host that isn't trusted with references.
_SWITCH_FOR: dict[e.Mode, str] = {"references": "true", "portable": "", "upfront": "false"}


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
        can_use_tool=_never,  # any callback gives way to the log's answers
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
