"""Turns a run's events into the messages that a stream yields."""

import time
import uuid
from typing import Any

import msgspec

from toolcrib.api import messages as m
from toolcrib_actors.conversation.feed import Begun, Delta, Item, Ready
from toolcrib_actors.log import events as e
from toolcrib_actors.log.turns import Call, read_call


class Translator:
    def __init__(self) -> None:
        self._begin("")

    def _begin(self, session_id: str) -> None:
        self._session_id = session_id
        self._started = time.monotonic()
        self._ready = False
        self._api_ms = 0
        self._stop_reason: str | None = None
        self._calls: dict[str, Call] = {}
        self._denials: list[dict[str, Any]] = []
        self._early: list[m.Message] = []

    def __call__(self, item: Item) -> list[m.Message]:
        """`init` comes first, as programs expect, so what precedes it is held back."""
        match item:
            case Begun(session_id):
                self._begin(session_id)
                return []
            case Ready():
                self._ready, early, self._early = True, self._early, []
                return [m.SystemMessage("init", _init(item)), *early]
            case e.RunFinished():
                return [*self._early, self._result(item)]
        message = self._message(item)
        if message and not self._ready:
            self._early.append(message)
        return [message] if message and self._ready else []

    def _message(self, item: Item) -> m.Message | None:
        match item:
            case Delta(event):
                return m.StreamEvent(str(uuid.uuid4()), self._session_id, event)
            case e.ModelReplied():
                return self._assistant(item)
            case e.CallFinished():
                if item.outcome == "denied":
                    call = self._calls.get(item.call_id)
                    denial = {"tool_name": item.name, "tool_use_id": item.call_id}
                    self._denials.append(denial | {"tool_input": call.input if call else {}})
                return m.UserMessage(
                    [m.ToolResultBlock(item.call_id, _copy(item.content), item.is_error)]
                )
            case e.Searched():
                return m.SystemMessage("tool_search", _copy(item))
            case e.ToolsLoaded():
                return m.SystemMessage("tools_loaded", {"names": [it.name for it in item.tools]})
            case e.ToolsUnloaded():
                return m.SystemMessage("tools_unloaded", {"names": list(item.names)})
            case e.Compacted():
                facts = {"trigger": item.trigger, "pre_tokens": item.tokens_before}
                return m.SystemMessage("compact_boundary", {"compact_metadata": facts})
            case e.ServersChanged() if self._ready:
                return m.SystemMessage("servers_changed", {"servers": _servers(item.servers)})
            case e.Reset() if self._ready:
                why = {"reason": item.reason, "mode": item.mode, "mode_reason": item.mode_reason}
                return m.SystemMessage("reset", why)
        return None

    def _assistant(self, reply: e.ModelReplied) -> m.AssistantMessage:
        self._api_ms += reply.duration_ms
        self._stop_reason = reply.stop_reason
        blocks: list[m.ContentBlock] = []
        for block in _copy(reply.content):
            if block["type"] == "text":
                blocks.append(m.TextBlock(block["text"]))
            elif block["type"] == "thinking":
                blocks.append(m.ThinkingBlock(block["thinking"], block.get("signature", "")))
            elif block["type"] == "tool_use":
                call = self._calls[block["id"]] = read_call(block)
                blocks.append(m.ToolUseBlock(call.id, call.name, call.input))
        return m.AssistantMessage(
            content=blocks,
            model=reply.model,
            usage=msgspec.structs.asdict(reply.usage),
            message_id=reply.message_id,
            stop_reason=reply.stop_reason,
            session_id=self._session_id,
        )

    def _result(self, end: e.RunFinished) -> m.ResultMessage:
        failed = end.subtype != "success"
        return m.ResultMessage(
            subtype=end.subtype,
            duration_ms=round((time.monotonic() - self._started) * 1000),
            duration_api_ms=self._api_ms,
            is_error=failed,
            num_turns=end.num_turns,
            session_id=self._session_id,
            stop_reason=self._stop_reason,
            total_cost_usd=end.cost_usd,
            usage=msgspec.structs.asdict(end.usage),
            result=None if failed else end.result,
            permission_denials=self._denials,
            errors=[end.result] if failed else None,
            api_error_status=end.api_error_status,
            terminal_reason=end.terminal_reason,
        )


def _init(ready: Ready) -> dict[str, Any]:
    state, setup = ready.state, ready.state.setup
    assert setup
    upfront = [tool.name for tool in setup.tools]
    return {
        "session_id": state.session_id,
        "model": state.config.model,
        "tools": [*upfront, *ready.deferred] if state.searches else upfront,
        "mcp_servers": _servers(tuple(state.servers.values())),
        "cwd": ready.cwd,
        "permissionMode": ready.permission_mode,
        "tool_search": {"mode": setup.mode, "reason": setup.mode_reason},
        "unmatched_rules": list(ready.unmatched_rules),
    }


def _servers(servers: tuple[e.ServerState, ...]) -> list[dict[str, Any]]:
    return [
        {"name": it.name, "status": it.status, "tools": it.tools, "error": it.error or None}
        for it in servers
    ]


def _copy(value: object) -> Any:
    """A caller who edits a message must not edit the history."""
    return msgspec.json.decode(msgspec.json.encode(value))
