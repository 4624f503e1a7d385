"""The shared half of a runtime: its actors, servers, model client and store."""

import contextlib
import os
from collections.abc import AsyncIterator, Mapping
from functools import partial
from typing import Any

import platformdirs
import trio

from toolcrib.bridge import Host
from toolcrib.engine import environment
from toolcrib.engine.servers import Connections, secrets_of
from toolcrib.model.client import SECRET_VARIABLES, Claude, secrets
from toolcrib.options import ClaudeAgentOptions
from toolcrib.servers.config import Broken, ServerConfig, read_server, read_servers
from toolcrib.stores.files import FileStore
from toolcrib_actors.catalog.actor import Look, ToCatalog, catalog
from toolcrib_actors.catalog.snapshot import Snapshot
from toolcrib_actors.channels import ask
from toolcrib_actors.compaction.actor import Summarise, compactor
from toolcrib_actors.errors import ClaudeSDKError, ConfigError
from toolcrib_actors.redaction import Redactor
from toolcrib_actors.searcher import ToSearcher, Warm, searcher
from toolcrib_search.embedder import Embedder

# The encoder loads while the model thinks, rather than compete with sending it the first request.
_FIRST_REQUEST_SECONDS = 0.25


class Core:
    """Made on the caller's thread, so that bad options fail there, and then run on Trio."""

    servers: Connections

    def __init__(self, options: ClaudeAgentOptions, host: Host) -> None:
        self.options, self.host = options, host
        self.env = {**os.environ, **options.env}
        managed = environment.managed_env()
        no_betas = environment.betas_disabled(self.env | managed)
        self.model = Claude(self.env, () if no_betas else options.betas)
        self.rules = environment.mode_rules(
            self.env,
            managed,
            provider=self.model.provider,
            proxied=self.model.proxied,
            fallback=options.tool_search.fallback,
        )
        self.store = options.store or FileStore()
        self.redactor = Redactor([*secrets(self.env), *getattr(self.store, "secrets", ())])
        self.shell_env = {k: v for k, v in self.env.items() if k not in SECRET_VARIABLES}
        self._configs = read_servers(options.mcp_servers, self.env, expand=True)
        self._keep_from_shell(self._configs)
        self.catalog, self._catalog_inbox = trio.open_memory_channel[ToCatalog](0)
        self.searcher, self._searcher_inbox = trio.open_memory_channel[ToSearcher](0)
        self.compactor, self._compactor_inbox = trio.open_memory_channel[Summarise](0)
        self.has_tools = trio.Event()

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """The nesting is the order of shutdown: servers, then actors, then the model client."""
        search = self.options.tool_search
        cache = platformdirs.user_cache_path("toolcrib")
        embedder = Embedder(search.encoder, cache) if search.encoder else None
        try:
            async with trio.open_nursery() as actors:
                actors.start_soon(searcher, self._searcher_inbox, embedder, search.ranker, cache)
                actors.start_soon(catalog, self._catalog_inbox, self.searcher)
                actors.start_soon(compactor, self._compactor_inbox, self.model)
                async with trio.open_nursery() as connections:
                    self.servers = Connections(
                        connections, self.catalog, self.host, self.env, self.redactor
                    )
                    if await self.servers.add(self._configs, expected=True):
                        self.has_tools.set()
                    actors.start_soon(self._get_ready)
                    yield
                    connections.cancel_scope.cancel()
                actors.cancel_scope.cancel()
        finally:
            with trio.CancelScope(shield=True):
                await self.model.aclose()

    async def add_server(self, name: str, raw: Mapping[str, Any]) -> None:
        config = read_server(name, raw, self.env, expand=True)
        if isinstance(config, Broken):
            raise ConfigError(config.error)
        if name in self.servers.running:
            raise ConfigError(f"There is a server named {name!r} already. Remove it first.")
        self._keep_from_shell({name: config})
        [spec] = await self.servers.add({name: config}, expected=False)
        self.has_tools.set()
        settled: Snapshot = await ask(self.catalog, partial(Look, None, frozenset([spec])))
        if spec.prefix not in settled.servers:
            raise ClaudeSDKError(f"The server {name!r} was removed while it was starting.")

    async def remove_server(self, name: str) -> None:
        if name not in self.servers.running:
            known = ", ".join(self.servers.running) or "none"
            raise ConfigError(f"There is no server named {name!r}. There are: {known}.")
        await self.servers.remove([name])

    async def prepare_model(self) -> None:
        with contextlib.suppress(ConfigError):  # searching needs no key, and a run will say so
            await self.model.prepare()

    async def _get_ready(self) -> None:
        """While servers start. The encoder comes last, since no request waits for it."""
        await self.prepare_model()
        await self.has_tools.wait()
        if not self.rules.off:
            await trio.sleep(_FIRST_REQUEST_SECONDS)
            await ask(self.searcher, Warm)

    def _keep_from_shell(self, configs: Mapping[str, ServerConfig | Broken]) -> None:
        self.redactor.add(secrets_of(configs))
        for name in [
            name for name, value in self.shell_env.items() if self.redactor(value) != value
        ]:
            del self.shell_env[name]
