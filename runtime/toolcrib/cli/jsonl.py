"""Messages as JSON, in the shapes that the Claude Agent SDK's own command line writes."""

from dataclasses import asdict
from typing import Any

from toolcrib import (
    AssistantMessage,
    ContentBlock,
    Message,
    ResultMessage,
    StreamEvent,
    SystemMessage,
    TextBlock,
    ThinkingBlock,
    ToolResultBlock,
    ToolUseBlock,
    UserMessage,
)

_BLOCK_TYPES = {
    TextBlock: "text",
    ThinkingBlock: "thinking",
    ToolUseBlock: "tool_use",
    ToolResultBlock: "tool_result",
}


def as_json(message: Message, session_id: str) -> dict[str, Any]:
    body: dict[str, Any]
    match message:
        case SystemMessage(subtype, data):
            body = {"type": "system", "subtype": subtype} | {
                key: value for key, value in data.items() if key != "type"
            }
        case AssistantMessage():
            inner = {
                "id": message.message_id,
                "role": "assistant",
                "model": message.model,
                "content": _content(message.content),
                "stop_reason": message.stop_reason,
                "usage": message.usage,
            }
            body = {"type": "assistant", "message": inner}
        case UserMessage(content):
            body = {"type": "user", "message": {"role": "user", "content": _content(content)}}
        case StreamEvent():
            body = {"type": "stream_event", **asdict(message)}
        case ResultMessage():
            body = {"type": "result", **asdict(message)}
    return body | {"session_id": session_id}


def _content(content: str | list[ContentBlock]) -> str | list[dict[str, Any]]:
    if isinstance(content, str):
        return content
    return [{"type": _BLOCK_TYPES[type(block)], **asdict(block)} for block in content]
