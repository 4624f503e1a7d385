"""What the shared actors can be told. Requests flow one way, so no two wait for each other."""

from collections.abc import Callable, Mapping
from contextvars import Context
from dataclasses import dataclass, field
from typing import TypeAlias

import trio

from toolcrib_actors.channels import Reply
from toolcrib_actors.log.events import Json
from toolcrib_actors.ports import Dial
from toolcrib_actors.tools.entry import Listing
from toolcrib_actors.tools.output import Output


@dataclass(frozen=True, eq=False, kw_only=True)
class ServerSpec:
    """One configured server. Its identity tells it from an earlier one of the same name."""

    name: str
    prefix: str
    """The start of its tools' aliases, such as `mcp__github__`."""
    dial: Dial
    redact: Callable[[str], str]
    session: str | None = None
    """The session that owns it, or None when all share it."""
    always_load: bool | None = None
    hints: Mapping[str, str] = field(default_factory=dict)
    """Search words by tool name or pattern."""
    disabled_tools: frozenset[str] = frozenset()
    connect_timeout: float = 30
    call_timeout: float = 600


# To a connection


@dataclass(frozen=True, slots=True)
class CallTool:
    name: str
    arguments: Json


@dataclass(frozen=True, slots=True)
class ListResources:
    pass


@dataclass(frozen=True, slots=True)
class ReadResource:
    uri: str


@dataclass(frozen=True, slots=True)
class ToConnection:
    request: CallTool | ListResources | ReadResource
    context: Context
    """In-process tools see the context variables of whoever started the run."""
    cancel: trio.CancelScope
    """The asker's way to stop the request. The reply comes once it has been cleaned up."""
    reply: Reply[Output]


# From a connection to the catalog


@dataclass(frozen=True, slots=True)
class ServerListed:
    server: ServerSpec
    listing: Listing
    reply: Reply[None]
    """Answered once the tools can be found."""


@dataclass(frozen=True, slots=True)
class ServerDown:
    server: ServerSpec
    error: str


ServerReport: TypeAlias = ServerListed | ServerDown
