"""Plain values that describe a runtime or a session, for health checks and displays."""

from dataclasses import dataclass

from toolcrib_actors.catalog.view import View
from toolcrib_actors.log.events import Mode, Status
from toolcrib_actors.log.sizes import context_tokens
from toolcrib_actors.log.state import State
from toolcrib_actors.searcher import SearchStatus
from toolcrib_actors.tools.entry import SetAside
from toolcrib_search.tool import Tool


@dataclass(frozen=True)
class ServerStatus:
    name: str
    status: Status
    error: str
    tools: tuple[Tool, ...]
    tokens: int
    """An estimate of what loading all its tools would cost."""
    set_aside: tuple[SetAside, ...]

    def __repr__(self) -> str:
        error = f": {self.error}" if self.error else ""
        return f"<server {self.name!r}, {len(self.tools)} tools, {self.status}{error}>"


@dataclass(frozen=True)
class RuntimeStatus:
    servers: list[ServerStatus]
    sessions: int
    search: SearchStatus

    @property
    def healthy(self) -> bool:
        return all(server.status == "connected" for server in self.servers)


@dataclass(frozen=True)
class ContextUsage:
    tokens: int
    window: int
    """0 until the first run has looked the model up."""
    mode: Mode | None
    upfront_tools: list[str]
    loaded_tools: list[str]


def server_statuses(view: View) -> list[ServerStatus]:
    return [
        ServerStatus(
            name=name,
            status=shown.state.status,
            error=shown.state.error,
            tools=shown.always + shown.deferrable,
            tokens=shown.state.tokens,
            set_aside=view.snapshot.servers[shown.sketch.prefix].listing.set_aside,
        )
        for name, shown in view.totals.servers.items()
    ]


def context_usage(state: State) -> ContextUsage:
    setup = state.setup
    return ContextUsage(
        tokens=context_tokens(state) if setup else 0,
        window=state.config.window,
        mode=setup.mode if setup else None,
        upfront_tools=[tool.name for tool in setup.tools] if setup else [],
        loaded_tools=list(state.loaded),
    )
