"""Tells a run to a person: the text as it arrives, and a quiet line for everything else."""

import json
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from toolcrib import (
    AssistantMessage,
    Message,
    StreamEvent,
    SystemMessage,
    ToolResultBlock,
    ToolUseBlock,
    UserMessage,
)
from toolcrib.cli.progress import warn_of_server
from toolcrib.cli.screen import Screen
from toolcrib.cli.terminal import counted, one_line
from toolcrib_actors.tools.names import prefix_of
from toolcrib_actors.tools.runtime_tools import SEARCH

_PREVIEW_CHARS = 500


class Narrator:
    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._calls: dict[str, str] = {}
        self._half_said = False
        """Text has been shown of a reply that isn't whole yet."""

    def __call__(self, message: Message) -> None:
        match message:
            case StreamEvent(event=event):
                self._delta(event)
            case AssistantMessage(content=blocks):
                self._half_said = False
                self._screen.end_line()
                for block in blocks:
                    if isinstance(block, ToolUseBlock):
                        self._call(block)
            case UserMessage(content=[ToolResultBlock() as result]):
                self._result(result)
            case SystemMessage(subtype, data):
                self._system(subtype, data)

    def _delta(self, event: dict[str, Any]) -> None:
        match event:
            case {"type": "message_start"} if self._half_said:
                self._half_said = False
                self._screen.say("[That reply broke off and doesn't count. Retrying.]", "yellow")
            case {"type": "content_block_delta", "delta": {"type": "text_delta", "text": text}}:
                self._half_said = True
                self._screen.stream(text)
            case {"type": "content_block_start", "content_block": {"type": kind}} if kind != "text":
                self._screen.end_line()

    def _call(self, call: ToolUseBlock) -> None:
        self._calls[call.id] = call.name
        if call.name != SEARCH.alias:
            given = json.dumps(call.input, ensure_ascii=False)[:_PREVIEW_CHARS]
            self._screen.note("call", f"{short(call.name)} {given}")

    def _result(self, result: ToolResultBlock) -> None:
        name = self._calls.pop(result.tool_use_id, "")
        text = one_line(_text_of(result)[:_PREVIEW_CHARS]) or "(nothing)"
        if result.is_error:
            self._screen.note("error", f"{short(name)}: {text}" if name else text, "red")
        elif name != SEARCH.alias:
            self._screen.note("result", f"{short(name)}: {text}" if name else text)

    def _system(self, subtype: str, data: dict[str, Any]) -> None:
        screen = self._screen
        match subtype:
            case "init":
                self._half_said = False
                self._init(data)
            case "servers_changed":
                for server in data["servers"]:
                    tools = counted(server["tools"], "tool")
                    screen.note("server", f"{server['name']}: {server['status']}, {tools}")
                    warn_of_server(screen, server["name"], server["error"])
            case "tool_search":
                screen.note("search", f'"{data["query"]}" ({data["ranking"]})')
            case "tools_loaded":
                screen.note("load", listed(data["names"]))
            case "compact_boundary":
                tokens = data["compact_metadata"]["pre_tokens"]
                screen.note("compact", f"summarised the older messages at {tokens:,} tokens")
            case "tools_unloaded":
                screen.note("unload", listed(data["names"]))
            case "reset" if data["reason"] != "compaction":
                screen.note("reset", f"{data['reason']}; the mode is {data['mode']}")

    def _init(self, data: dict[str, Any]) -> None:
        screen, search = self._screen, data["tool_search"]
        if screen.verbose:
            screen.note("session", f"{data['session_id']} on {data['model']}")
        if screen.verbose or (search["mode"] != "references" and data["mcp_servers"]):
            screen.note("mode", f"{search['mode']}: {search['reason']}")
        for server in data["mcp_servers"]:
            warn_of_server(screen, server["name"], server["error"])
        for rule in data["unmatched_rules"]:
            screen.warn(f"The rule {rule} matches no tool. `toolcrib tools --all` lists them.")


def short(alias: str) -> str:
    """`mcp__git__git_log` is `git/git_log`."""
    prefix = prefix_of(alias)
    return f"{prefix[5:-2]}/{alias.removeprefix(prefix)}" if prefix else alias


def listed(aliases: Sequence[str]) -> str:
    """Names a server only where it changes."""
    return ", ".join(
        name.removeprefix(prefix) if position else short(name)
        for prefix, names in groupby(aliases, prefix_of)
        for position, name in enumerate(names)
    )


def _text_of(result: ToolResultBlock) -> str:
    if isinstance(result.content, str):
        return result.content
    return " ".join(block.get("text", f"[{block['type']}]") for block in result.content or [])
