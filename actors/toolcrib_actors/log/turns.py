"""The messages of a conversation, apart from how any mode renders them."""

from dataclasses import dataclass, field, replace
from typing import TypeAlias

from toolcrib_actors.log.events import Definition, Json, Mode

CALL_TOOL = "CallTool"
MEDIA = ("image", "document")
THINKING = ("thinking", "redacted_thinking")


@dataclass(frozen=True, slots=True)
class Call:
    id: str
    name: str
    input: Json


@dataclass(frozen=True, slots=True)
class Result:
    call_id: str
    content: tuple[Json, ...]
    is_error: bool
    loads: tuple[Definition, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class _Message:
    encoded: dict[Mode, bytes] = field(default_factory=dict, init=False, compare=False, repr=False)
    """Remembered so that a request only encodes its newest messages."""


@dataclass(frozen=True, slots=True, kw_only=True)
class UserTurn(_Message):
    results: tuple[Result, ...] = ()
    overview: str = ""
    summary: tuple[str, ...] = ()
    """What stands in for the compacted messages."""
    notes: tuple[str, ...] = ()
    """Changes to the catalog since the overview."""
    preloaded: tuple[Definition, ...] = ()
    prompt: tuple[Json, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class AssistantTurn(_Message):
    content: tuple[Json, ...]


Turn: TypeAlias = UserTurn | AssistantTurn


def discovered(turn: Turn) -> tuple[Definition, ...]:
    if isinstance(turn, AssistantTurn):
        return ()
    return (*turn.preloaded, *(tool for result in turn.results for tool in result.loads))


def without_media(turn: Turn) -> Turn:
    def plain(blocks: tuple[Json, ...]) -> tuple[Json, ...]:
        note = {"type": "text", "text": "[An image or document was removed: the API refused one.]"}
        return tuple(note if block["type"] in MEDIA else block for block in blocks)

    if isinstance(turn, AssistantTurn):
        return turn
    results = tuple(replace(result, content=plain(result.content)) for result in turn.results)
    return replace(turn, results=results, prompt=plain(turn.prompt))


def read_call(block: Json) -> Call:
    """The call that a `tool_use` block makes. From here on, portable mode is invisible."""
    given = block["input"]
    if block["name"] == CALL_TOOL:
        name, inner = given.get("name"), given.get("input", {})
        if isinstance(name, str) and isinstance(inner, dict):
            return Call(block["id"], name, inner)
    return Call(block["id"], block["name"], given)


def calls_in(content: tuple[Json, ...]) -> tuple[Call, ...]:
    return tuple(read_call(block) for block in content if block["type"] == "tool_use")
