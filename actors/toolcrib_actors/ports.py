"""What the actors need from outside. The runtime package supplies each."""

from collections.abc import Awaitable, Callable, Hashable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from datetime import datetime
from typing import Protocol, TypeAlias

from toolcrib_actors.log.events import Event, Json, Usage
from toolcrib_actors.tools.entry import Entry
from toolcrib_actors.tools.output import Output


@dataclass(frozen=True, slots=True)
class Request:
    model: str
    body: bytes
    """The whole JSON body of a streaming Messages API request."""
    defers_tools: bool = False


@dataclass(frozen=True, slots=True)
class Response:
    content: tuple[Json, ...]
    stop_reason: str
    usage: Usage
    model: str
    message_id: str


@dataclass(frozen=True, slots=True)
class ModelFacts:
    window: int
    max_output: int
    no_references: str = ""
    """Why this model or deployment can't take tool references, if it can't."""


class Model(Protocol):
    @property
    def provider(self) -> str: ...

    async def facts(self, model: str) -> ModelFacts:
        """Asked before every request, so quick after the first time."""

    def cost(self, model: str, usage: Usage) -> float | None:
        """US dollars for one response, or None when the price is unknown."""

    async def respond(
        self,
        request: Request,
        on_event: Callable[[Json], None] | None = None,
        on_usage: Callable[[Usage], None] | None = None,
    ) -> Response:
        """A whole turn, with no half-written tool call in it, or a `ModelError`.

        `on_usage` hears of every attempt, also of one that is discarded or cancelled.
        """


@dataclass(frozen=True, slots=True)
class SessionInfo:
    session_id: str
    owner: str | None
    updated: datetime
    first_prompt: str


class LogWriter(Protocol):
    is_quick: bool
    """An append takes less time than handing it to a thread would, so it is made on the loop."""

    def append(self, events: Sequence[Event]) -> None:
        """Returns once the events would survive this process's death."""

    def close(self) -> None: ...


class Store(Protocol):
    """Keeps event logs. Methods block, are called from many threads, and raise `StoreError`."""

    def open(self, session_id: str, *, create: bool) -> LogWriter:
        """Makes the caller the session's only writer, until it closes or its process dies."""

    def read(self, session_id: str, after: int = 0) -> Iterator[Event]:
        """The events so far whose `seq` is above `after`. Needs no writer."""

    def sessions(self, owner: str | None = None) -> list[SessionInfo]:
        """Newest first: one owner's sessions, or everyone's."""

    def delete(self, session_id: str) -> None: ...


class Link(Protocol):
    """A live connection to one MCP server. Values have MCP's wire shapes."""

    @property
    def instructions(self) -> str: ...

    @property
    def has_resources(self) -> bool: ...

    async def list_tools(self, cursor: str | None) -> Json: ...

    async def call_tool(self, name: str, arguments: Json) -> Json: ...

    async def list_resources(self, cursor: str | None) -> Json: ...

    async def read_resource(self, uri: str) -> Json: ...

    async def changed(self) -> None:
        """Returns when the tool list has changed. Raises when the connection is lost."""


Dial: TypeAlias = Callable[[], AbstractAsyncContextManager[Link]]


@dataclass(frozen=True, slots=True)
class BuiltIn:
    entry: Entry
    run: Callable[[Json], Awaitable[Output]]


@dataclass(frozen=True, slots=True)
class Allow:
    input: Json


@dataclass(frozen=True, slots=True)
class Deny:
    message: str
    interrupt: bool = False


class Visibility(Hashable, Protocol):
    """Equal values hide the same tools, so sessions can share what is derived from one."""

    def shows(self, tool: Entry) -> bool: ...

    def covers_server(self, server: str) -> bool:
        """Whether it hides every tool that this server could have."""


class Policy(Protocol):
    @property
    def visibility(self) -> Visibility: ...

    @property
    def mode(self) -> str: ...

    @property
    def rules(self) -> Hashable:
        """Equal for policies whose `unmatched` gives the same answers."""

    def decide(self, tool: Entry, input: Json) -> Allow | Deny | None:
        """What the rules say, or None when they leave it to `ask`."""

    async def ask(self, tool: Entry, input: Json, call_id: str) -> Allow | Deny: ...

    def unmatched(self, tools: Sequence[Entry]) -> list[str]:
        """The rules that name none of these tools."""
