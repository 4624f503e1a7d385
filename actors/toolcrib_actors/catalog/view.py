"""What a session may see of a snapshot.

Everything that takes a pass over the tools is worked out once per list and set of deny rules,
and lives as long as both do. So neither a turn nor a new session costs more on a larger catalog.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from weakref import WeakKeyDictionary

from toolcrib_actors.catalog import overview
from toolcrib_actors.catalog.snapshot import Server, Snapshot
from toolcrib_actors.diagnostics import logger
from toolcrib_actors.log.events import ServerState
from toolcrib_actors.log.sizes import tokens
from toolcrib_actors.ports import Policy, Visibility
from toolcrib_actors.tools.entry import BUILT_IN, Entry
from toolcrib_actors.tools.names import prefix_of
from toolcrib_search.tool import Tool


@dataclass(frozen=True)
class Shown:
    """The tools of one server that no rule hides."""

    state: ServerState
    always: tuple[Entry, ...]
    deferrable: tuple[Entry, ...]
    deferrable_bytes: int
    sketch: overview.Sketch


@dataclass(frozen=True)
class Totals:
    servers: dict[str, Shown]
    """By name. A server whose tools are all denied is absent."""
    unmatched: dict[Hashable, list[str]] = field(default_factory=dict)

    @cached_property
    def deferred_names(self) -> tuple[str, ...]:
        return tuple(tool.alias for shown in self.servers.values() for tool in shown.deferrable)

    @cached_property
    def states(self) -> dict[str, ServerState]:
        return {name: shown.state for name, shown in self.servers.items()}

    @cached_property
    def always(self) -> tuple[Entry, ...]:
        return tuple(tool for shown in self.servers.values() for tool in shown.always)

    @cached_property
    def deferrable_bytes(self) -> int:
        return sum(shown.deferrable_bytes for shown in self.servers.values())

    @cached_property
    def has_resources(self) -> bool:
        return any(state.has_resources for state in self.states.values())

    @cached_property
    def outline(self) -> overview.Outline:
        return overview.Outline([shown.sketch for shown in self.servers.values()])


_REMEMBERED_POLICIES = 256
_shown: WeakKeyDictionary[Server, WeakKeyDictionary[Visibility, Shown | None]] = WeakKeyDictionary()
_totals: WeakKeyDictionary[Snapshot, WeakKeyDictionary[Visibility, Totals]] = WeakKeyDictionary()


@dataclass(frozen=True)
class View:
    snapshot: Snapshot
    visibility: Visibility
    on_demand: tuple[Entry, ...] = ()
    """The built-in tools that may be searched for."""

    @property
    def built_ins(self) -> tuple[Entry, ...]:
        """They all deal in resources, so they exist only while some server has any."""
        offered = self.on_demand if self.totals.has_resources else ()
        return tuple(filter(self.visibility.shows, offered))

    def server_of(self, alias: str) -> Server | None:
        return self.snapshot.servers.get(prefix_of(alias))

    def listed(self, alias: str) -> Entry | None:
        """The tool of that name, even if it is hidden."""
        server = self.server_of(alias)
        if server is None:
            return next((tool for tool in self.built_ins if tool.alias == alias), None)
        return server.listing.tools.get(alias)

    def shows(self, tool: Tool) -> bool:
        if tool.server == BUILT_IN:
            return tool in self.built_ins
        server = self.server_of(tool.alias)
        # A session's own server hides a shared one of the same name.
        hidden = not server or (server.spec.session and self.listed(tool.alias) is not tool)
        return not hidden and isinstance(tool, Entry) and self.visibility.shows(tool)

    @cached_property
    def totals(self) -> Totals:
        known = _totals.setdefault(self.snapshot, WeakKeyDictionary())
        if (totals := known.get(self.visibility)) is None:
            shown = filter(None, map(self._show, self.snapshot.servers.values()))
            totals = known[self.visibility] = Totals({it.state.name: it for it in shown})
        return totals

    @property
    def deferrable(self) -> list[Entry]:
        """Every one, which takes time in proportion to the catalog."""
        servers = self.totals.servers.values()
        return [*self.built_ins, *(tool for shown in servers for tool in shown.deferrable)]

    def unmatched(self, policy: Policy, built_ins: Sequence[Entry]) -> list[str]:
        """Rules that name no tool. A misspelt one would otherwise do nothing, silently."""
        known, key = self.totals.unmatched, (policy.rules, len(built_ins))
        if key not in known:
            if len(known) >= _REMEMBERED_POLICIES:
                known.clear()
            lists = (server.listing.tools.values() for server in self.snapshot.servers.values())
            rules = policy.unmatched([*built_ins, *chain.from_iterable(lists)])
            known[key] = [rule for rule in rules if not self._may_yet_match(rule)]
            if known[key]:
                logger("catalog").warning("these rules match no tool", rules=known[key])
        return known[key]

    def _may_yet_match(self, rule: str) -> bool:
        start = rule.partition("*")[0]
        unlisted = (
            it for it in self.snapshot.servers.values() if it.status in ("pending", "failed")
        )
        stems = (server.spec.prefix.removesuffix("__") for server in unlisted)
        return any(stem.startswith(start) or start.startswith(stem) for stem in stems)

    def _show(self, server: Server) -> Shown | None:
        known = _shown.setdefault(server, WeakKeyDictionary())
        if self.visibility not in known:
            known[self.visibility] = _shown_of(server, self.visibility)
        return known[self.visibility]


def _shown_of(server: Server, visibility: Visibility) -> Shown | None:
    spec, listing = server.spec, server.listing
    tools = [tool for tool in listing.tools.values() if visibility.shows(tool)]
    if not tools and (listing.tools or visibility.covers_server(spec.name)):
        return None
    always = tuple(tool for tool in tools if tool.always_load)
    deferrable = tuple(tool for tool in tools if not tool.always_load)
    size = sum(tool.size for tool in deferrable)
    state = ServerState(
        name=spec.name,
        status=server.status,
        tools=len(tools),
        tokens=tokens(size + sum(tool.size for tool in always)),
        digest=listing.digest,
        error=server.error,
        private=spec.session is not None,
        has_resources=listing.has_resources,
    )
    names = [tool.alias.removeprefix(spec.prefix) for tool in deferrable]
    # Instructions describe a server's tools, so they could give away a hidden one.
    instructions = listing.instructions if len(tools) == len(listing.tools) else ""
    return Shown(
        state, always, deferrable, size, overview.Sketch(state, spec.prefix, names, instructions)
    )
