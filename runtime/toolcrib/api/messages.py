"""What a stream yields. Names and fields are the Claude Agent SDK's."""

from dataclasses import dataclass
from typing import Any, TypeAlias

from toolcrib_actors.errors import ClaudeSDKError


@dataclass
class TextBlock:
    text: str


@dataclass
class ThinkingBlock:
    thinking: str
    signature: str


@dataclass
class ToolUseBlock:
    id: str
    name: str
    input: dict[str, Any]


@dataclass
class ToolResultBlock:
    tool_use_id: str
    content: str | list[dict[str, Any]] | None = None
    is_error: bool | None = None


ContentBlock: TypeAlias = TextBlock | ThinkingBlock | ToolUseBlock | ToolResultBlock


@dataclass
class UserMessage:
    content: str | list[ContentBlock]
    uuid: str | None = None
    parent_tool_use_id: str | None = None
    tool_use_result: dict[str, Any] | None = None


@dataclass
class AssistantMessage:
    content: list[ContentBlock]
    model: str
    parent_tool_use_id: str | None = None
    error: str | None = None
    usage: dict[str, Any] | None = None
    message_id: str | None = None
    stop_reason: str | None = None
    session_id: str | None = None


@dataclass
class SystemMessage:
    subtype: str
    data: dict[str, Any]


@dataclass
class StreamEvent:
    uuid: str
    session_id: str
    event: dict[str, Any]
    parent_tool_use_id: str | None = None


@dataclass
class ResultMessage:
    subtype: str
    duration_ms: int
    duration_api_ms: int
    is_error: bool
    num_turns: int
    session_id: str
    stop_reason: str | None = None
    total_cost_usd: float | None = None
    usage: dict[str, Any] | None = None
    result: str | None = None
    permission_denials: list[dict[str, Any]] | None = None
    errors: list[str] | None = None
    api_error_status: int | None = None
    terminal_reason: str | None = None


Message: TypeAlias = UserMessage | AssistantMessage | SystemMessage | StreamEvent | ResultMessage


class ProcessError(ClaudeSDKError):
    """A run failed. No process is involved: the name is the Claude Agent SDK's."""

    exit_code: int | None = None
    stderr: str | None = None


class ResultError(ProcessError):
    """A one-shot query ended with an error result, whose fields are in `data`."""

    def __init__(self, message: str, data: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.data = data = data or {}
        self.subtype: str | None = data.get("subtype")
        self.errors: list[str] = data.get("errors") or []
        self.result: str | None = data.get("result")
        self.api_error_status: int | None = data.get("api_error_status")
        self.terminal_reason: str | None = data.get("terminal_reason")
        self.session_id: str | None = data.get("session_id")
