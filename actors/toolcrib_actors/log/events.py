"""The facts of a session. A log is these, one JSON object a line, in order of `seq`.

Logs outlive releases: add fields with defaults, and raise `FORMAT` for anything else.
"""

import re
from datetime import UTC, datetime
from typing import Any, Literal, TypeAlias

import msgspec

FORMAT = 1

Json: TypeAlias = dict[str, Any]
Mode: TypeAlias = Literal["references", "portable", "upfront"]
Status: TypeAlias = Literal["pending", "connected", "reconnecting", "failed", "removed"]
# After "invalid", "denied" and "cancelled" the tool has not run. After "unknown" it may have.
Outcome: TypeAlias = Literal["ok", "error", "invalid", "denied", "cancelled", "unknown"]
Subtype: TypeAlias = Literal[
    "success", "error_during_execution", "error_max_turns", "error_max_budget_usd"
]


class Record(msgspec.Struct, frozen=True, omit_defaults=True):
    """A value inside an event."""


class Definition(Record, frozen=True):
    """A tool as the model sees it."""

    name: str
    description: str
    input_schema: Json


class Usage(Record, frozen=True):
    input_tokens: int = 0
    output_tokens: int = 0
    cache_creation_input_tokens: int = 0
    cache_read_input_tokens: int = 0

    @property
    def prompt_tokens(self) -> int:
        return self.input_tokens + self.cache_creation_input_tokens + self.cache_read_input_tokens

    def __add__(self, other: "Usage") -> "Usage":
        pairs = zip(msgspec.structs.astuple(self), msgspec.structs.astuple(other), strict=True)
        return Usage(*map(sum, pairs))


class ServerState(Record, frozen=True):
    name: str
    status: Status
    tools: int = 0
    tokens: int = 0
    """An estimate of what loading all its tools would cost."""
    digest: str = ""
    error: str = ""
    private: bool = False
    """The session brought this server itself."""
    has_resources: bool = False


class Ranked(Record, frozen=True):
    alias: str
    server: str
    name: str
    score: float


def _tag(class_name: str) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", class_name).lower()


class Fact(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, tag=_tag):
    """What all events share. The journal sets both fields as it writes."""

    seq: int = 0
    """Counts from 1 with no gaps, so it is also the line number."""
    at: datetime = datetime.min.replace(tzinfo=UTC)


class SessionStarted(Fact, frozen=True):
    format: int
    session_id: str
    owner: str | None = None
    forked_from: str | None = None


class Configured(Fact, frozen=True):
    """Request parameters that can change without a reset."""

    model: str
    window: int
    parameters: Json


class Reset(Fact, frozen=True):
    """From here the request is rendered afresh, without earlier thinking blocks."""

    reason: str
    mode: Mode
    mode_reason: str
    provider: str
    system: str
    tools: tuple[Definition, ...]
    """The upfront tools."""
    redefined: tuple[Definition, ...] = ()
    """Loaded tools whose definitions have changed."""
    drops_media: bool = False
    """Images and documents so far give way to a note, because the API refused one."""


class ServersChanged(Fact, frozen=True):
    servers: tuple[ServerState, ...]


class CatalogDescribed(Fact, frozen=True):
    """The overview, or a note on what has changed since, as the model was told it."""

    text: str


class Prompted(Fact, frozen=True):
    content: tuple[Json, ...]


class ModelReplied(Fact, frozen=True):
    content: tuple[Json, ...]
    """The API's blocks, unaltered but for a call's id that is illegal or in use."""
    stop_reason: str
    usage: Usage
    model: str
    message_id: str
    request_digest: str
    duration_ms: int = 0


class Searched(Fact, frozen=True):
    call_id: str | None
    """None when the prompt was searched, to preload tools."""
    query: str
    limit: int
    ranking: str
    """What ranked this search, such as `words` or `hybrid`."""
    hits: tuple[Ranked, ...]
    duration_ms: float = 0


class ToolsLoaded(Fact, frozen=True):
    call_id: str | None
    """The call whose result discovers them, or None for the prompt."""
    tools: tuple[Definition, ...]


class ApprovalRequested(Fact, frozen=True):
    call_id: str


class CallStarted(Fact, frozen=True):
    call_id: str
    name: str


class ResultStored(Fact, frozen=True):
    """The whole text of a result that the model only gets a preview of."""

    call_id: str
    text: str


class CallFinished(Fact, frozen=True):
    call_id: str
    name: str
    content: tuple[Json, ...]
    outcome: Outcome

    @property
    def is_error(self) -> bool:
        return self.outcome != "ok"


class Compacted(Fact, frozen=True):
    trigger: Literal["auto", "manual", "overflow"]
    cut: int
    """How many of the oldest messages the summary replaces."""
    summary: str
    tokens_before: int
    usage: Usage
    failure: str = ""
    """Why the model gave no summary, when excerpts stand in for one."""


class ToolsUnloaded(Fact, frozen=True):
    names: tuple[str, ...]


class RunFinished(Fact, frozen=True):
    subtype: Subtype
    terminal_reason: str
    result: str
    """The answer, or what went wrong."""
    num_turns: int
    usage: Usage
    history_digest: str
    """Covers the messages that no later request may."""
    cost_usd: float | None = None
    api_error_status: int | None = None


Event: TypeAlias = (
    SessionStarted
    | Configured
    | Reset
    | ServersChanged
    | CatalogDescribed
    | Prompted
    | ModelReplied
    | Searched
    | ToolsLoaded
    | ApprovalRequested
    | CallStarted
    | ResultStored
    | CallFinished
    | Compacted
    | ToolsUnloaded
    | RunFinished
)
