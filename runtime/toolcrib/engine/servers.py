"""Takes a server from its configuration to a running connection that the catalog knows of."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import NoReturn

import trio

from toolcrib.bridge import Host
from toolcrib.servers.config import Broken, ServerConfig
from toolcrib.servers.dial import dial
from toolcrib_actors.catalog.actor import ServerAdded, ServerRemoved, ToCatalog
from toolcrib_actors.catalog.snapshot import Server
from toolcrib_actors.channels import Address, Inbox, ask
from toolcrib_actors.connection import connection
from toolcrib_actors.errors import ConfigError
from toolcrib_actors.messages import ServerSpec, ToConnection
from toolcrib_actors.redaction import Redactor
from toolcrib_actors.tools.names import server_prefix


@dataclass(frozen=True)
class _Running:
    spec: ServerSpec
    scope: trio.CancelScope = field(default_factory=trio.CancelScope)
    stopped: trio.Event = field(default_factory=trio.Event)


@dataclass
class Connections:
    """The runtime's shared servers, or one session's own."""

    nursery: trio.Nursery
    catalog: Address[ToCatalog]
    host: Host
    env: Mapping[str, str]
    redactor: Redactor
    session: str | None = None
    running: dict[str, _Running] = field(default_factory=dict)

    async def add(
        self,
        configs: Mapping[str, ServerConfig | Broken],
        *,
        expected: bool,
        beside: Iterable[str] = (),
    ) -> list[ServerSpec]:
        """`beside` names other servers whose prefixes these must not take."""
        names = {*configs, *self.running, *beside}
        self.redactor.add(secrets_of(configs))
        specs = [self._spec(name, config, names) for name, config in configs.items()]
        since = trio.current_time() if expected else None
        with trio.CancelScope(shield=True):  # each server is in both places or neither
            self.running |= {spec.name: _Running(spec) for spec in specs}
            for spec in specs:
                address, inbox = trio.open_memory_channel[ToConnection](0)
                await self.catalog.send(ServerAdded(Server(spec, address, since)))
                self.nursery.start_soon(self._serve, self.running[spec.name], inbox)
        return specs

    async def remove(self, names: Iterable[str]) -> None:
        leaving = [self.running.pop(name) for name in list(names)]
        with trio.CancelScope(shield=True):
            for server in leaving:
                server.scope.cancel()
                await ask(self.catalog, partial(ServerRemoved, server.spec))
            for server in leaving:
                await server.stopped.wait()

    async def _serve(self, server: _Running, inbox: Inbox[ToConnection]) -> None:
        try:
            with inbox, server.scope:
                await connection(server.spec, inbox, self.catalog)
        finally:
            server.stopped.set()

    def _spec(self, name: str, config: ServerConfig | Broken, names: set[str]) -> ServerSpec:
        spec = partial(
            ServerSpec,
            name=name,
            prefix=server_prefix(name, names - {name}),
            redact=self.redactor,
            session=self.session,
        )
        if isinstance(config, Broken):
            return spec(dial=partial(_refuse, config.error))
        return spec(
            dial=dial(config, self.host, self.env, self.redactor.add_passing),
            always_load=config.always_load,
            hints=config.hints,
            disabled_tools=config.disabled_tools,
            connect_timeout=config.connect_timeout,
            call_timeout=config.call_timeout,
        )


def secrets_of(configs: Mapping[str, ServerConfig | Broken]) -> list[str]:
    usable = (config for config in configs.values() if not isinstance(config, Broken))
    return [secret for config in usable for secret in config.secrets]


def _refuse(error: str) -> NoReturn:
    raise ConfigError(error)
