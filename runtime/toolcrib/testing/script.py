"""What a script is made of: blocks, turns and faults."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, TypeAlias

Json: TypeAlias = dict[str, Any]
Content: TypeAlias = str | Json | Sequence[str | Json]


@dataclass(frozen=True, slots=True)
class Turn:
    """One answer from the model. A bare string, block or list of blocks is short for this."""

    blocks: Content
    _: KW_ONLY
    stop_reason: str | None = None
    """By default `tool_use` when the turn calls a tool, otherwise `end_turn`."""
    input_tokens: int | None = None
    """Reported as the size of the whole prompt, in place of the count."""
    delay: float = 0
    """Seconds before the response starts. Other requests are served meanwhile."""

    @property
    def content(self) -> list[Json]:
        blocks = [self.blocks] if isinstance(self.blocks, str | dict) else self.blocks
        return [say(block) if isinstance(block, str) else block for block in blocks]


@dataclass(frozen=True, slots=True)
class HTTPError:
    status: int
    message: str
    headers: Mapping[str, str]


@dataclass(frozen=True, slots=True)
class Broken:
    """A response that streams `after`, or nothing at all, and never finishes."""

    how: Literal["error", "truncated", "dropped", "hang"]
    after: Content | None
    error: Json | None = None


Step: TypeAlias = Content | Turn | HTTPError | Broken
Player: TypeAlias = Callable[[Json], Step]
Script: TypeAlias = Sequence[Step | Player] | Player


def say(text: str) -> Json:
    return {"type": "text", "text": text}


def think(text: str) -> Json:
    """A thinking block, which the fake signs."""
    return {"type": "thinking", "thinking": text}


def call(name: str, input: Mapping[str, Any] | None = None, /, **fields: Any) -> Json:
    """A call to any tool, declared or not. In portable mode it goes through `CallTool`."""
    return {"type": "tool_use", "name": name, "input": {**(input or {}), **fields}}


def search(query: str, **input: Any) -> Json:
    return call("ToolSearch", query=query, **input)


def http_error(
    status: int, message: str = "Scripted failure", headers: Mapping[str, str] | None = None
) -> HTTPError:
    return HTTPError(status, message, headers or {})


def stream_error(
    after: Content = "Half a", *, type: str = "overloaded_error", message: str = "Overloaded"
) -> Broken:
    """Status 200, some content, then an `error` event."""
    return Broken("error", after, {"type": type, "message": message})


def truncated(after: Content = "Half a") -> Broken:
    """A well-formed HTTP response whose stream ends before the message does."""
    return Broken("truncated", after)


def dropped(after: Content | None = None) -> Broken:
    """The connection is cut: before any response, or after some content."""
    return Broken("dropped", after)


def hang(after: Content | None = None) -> Broken:
    """Silence until the client leaves: before any response, or after some content."""
    return Broken("hang", after)


def cut_off(blocks: Content) -> Turn:
    """`max_tokens` strikes. If the last block is a call, only half of its JSON is sent."""
    return Turn(blocks, stop_reason="max_tokens")
