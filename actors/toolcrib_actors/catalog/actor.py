"""The catalog: knows every server's tools and status, and keeps the searcher's index in step."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias
from weakref import WeakKeyDictionary

import trio

from toolcrib_actors.catalog.snapshot import Server, Snapshot
from toolcrib_actors.channels import Address, Inbox, Reply, answer, ask
from toolcrib_actors.diagnostics import logger
from toolcrib_actors.log.events import Status
from toolcrib_actors.messages import ServerDown, ServerListed, ServerReport, ServerSpec
from toolcrib_actors.searcher import Index, ToSearcher
from toolcrib_actors.tools.entry import BUILT_IN
from toolcrib_actors.tools.runtime_tools import ON_DEMAND
from toolcrib_search.tool import Tool


@dataclass(frozen=True, slots=True)
class ServerAdded:
    server: Server


@dataclass(frozen=True, slots=True)
class ServerRemoved:
    server: ServerSpec
    reply: Reply[None]


@dataclass(frozen=True, slots=True)
class Look:
    """Answered once none of the servers in `after` is still starting."""

    session: str | None
    after: frozenset[ServerSpec]
    reply: Reply[Snapshot]


ToCatalog: TypeAlias = ServerAdded | ServerRemoved | ServerReport | Look


class _Servers:
    """The shared servers, under None, and each session's own."""

    def __init__(self) -> None:
        self.starting: set[ServerSpec] = set()
        self._scopes: dict[str | None, dict[str, Server]] = {None: {}}
        self._snapshots: dict[str | None, Snapshot] = {}
        self._version = 0

    def get(self, spec: ServerSpec) -> Server | None:
        server = self._scopes.get(spec.session, {}).get(spec.prefix)
        return server if server and server.spec is spec else None

    def set(self, spec: ServerSpec, server: Server | None) -> None:
        scope = self._scopes.setdefault(spec.session, {})
        self.starting.discard(spec)
        if server is None:
            del scope[spec.prefix]
        else:
            scope[spec.prefix] = server
            self.starting |= {spec} if server.status == "pending" else set()
        self._version += 1
        if spec.session is None:
            self._snapshots.clear()
        else:
            self._snapshots.pop(spec.session, None)
            if not scope:
                del self._scopes[spec.session]

    def snapshot(self, session: str | None) -> Snapshot:
        key = session if session in self._scopes else None
        if key not in self._snapshots:
            servers = dict(sorted((self._scopes[None] | self._scopes[key]).items()))
            starting = tuple(it for it in servers.values() if it.status == "pending")
            self._snapshots[key] = Snapshot(self._version, servers, starting)
        return self._snapshots[key]


async def catalog(inbox: Inbox[ToCatalog], searcher: Address[ToSearcher]) -> None:
    log = logger("catalog")
    servers = _Servers()
    looking: list[Look] = []
    in_order: WeakKeyDictionary[ServerSpec, trio.StrictFIFOLock] = WeakKeyDictionary()

    def publish(spec: ServerSpec, server: Server | None) -> None:
        servers.set(spec, server)
        for look in [look for look in looking if servers.starting.isdisjoint(look.after)]:
            looking.remove(look)
            answer(look.reply, servers.snapshot(look.session))

    async def index(session: str | None, name: str, tools: Sequence[Tool]) -> Exception | None:
        return await ask(searcher, partial(Index, session, name, tools))

    async def reported(report: ServerReport) -> None:
        # A server may drop, or list again, while its last list is still being indexed.
        async with in_order.setdefault(report.server, trio.StrictFIFOLock()):
            if isinstance(report, ServerListed):
                await listed(report)
            elif known := servers.get(report.server):
                status: Status = "reconnecting" if known.listing.tools else "failed"
                publish(report.server, replace(known, status=status, error=report.error))

    async def listed(report: ServerListed) -> None:
        """A list is published only once it can be searched."""
        spec, listing, failure = report.server, report.listing, None
        if before := servers.get(spec):
            if before.listing.digest == listing.digest and before.listing.tools:
                listing = replace(listing, tools=before.listing.tools)
            else:
                failure = await index(spec.session, spec.name, list(listing.tools.values()))
        if (server := servers.get(spec)) and failure:
            log.error("indexing failed", server=spec.name, exc_info=failure)
            publish(spec, replace(server, status="failed", error=f"not indexed: {failure}"))
        elif server:
            publish(spec, replace(server, status="connected", listing=listing, error=""))
        answer(report.reply, None)

    async def removed(message: ServerRemoved) -> None:
        await index(message.server.session, message.server.name, ())
        answer(message.reply, None)

    def receive(message: ToCatalog) -> None:
        match message:
            case ServerAdded(server):
                publish(server.spec, server)
            case ServerListed() | ServerDown():
                tasks.start_soon(reported, message)
            case ServerRemoved(spec):
                publish(spec, None)
                tasks.start_soon(removed, message)
            case Look(session, after, reply) if servers.starting.isdisjoint(after):
                answer(reply, servers.snapshot(session))
            case Look():
                looking.append(message)

    with inbox:
        await index(None, BUILT_IN, ON_DEMAND)
        async with trio.open_nursery() as tasks:
            async for message in inbox:
                receive(message)
                del message  # it may hold an ended session's credentials


async def look(
    catalog: Address[ToCatalog], session: str | None, patience: float | None = 0
) -> Snapshot:
    """The catalog, once each expected server has settled or had `patience` seconds to start.

    With None it waits for every server. Their own deadlines bound that wait.
    """
    snapshot: Snapshot = await ask(catalog, partial(Look, session, frozenset()))
    now = trio.current_time()
    deadlines = {
        server.spec: math.inf if patience is None else (server.expected_since or 0) + patience
        for server in snapshot.starting
        if patience is None or server.expected_since is not None
    }
    if awaited := frozenset(spec for spec, deadline in deadlines.items() if deadline > now):
        with trio.move_on_at(max(deadlines.values())):
            return await ask(catalog, partial(Look, session, awaited))
        return await look(catalog, session)
    return snapshot
