"""One open session: its log, its own servers and its conversation actor."""

import contextlib
import contextvars
from collections.abc import AsyncIterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import trio

from toolcrib.builtins import core_tools
from toolcrib.engine.core import Core
from toolcrib.engine.logs import open_log, until_released
from toolcrib.engine.servers import Connections
from toolcrib.engine.settings import built_in_names, settings_of, with_overrides
from toolcrib.options import ClaudeAgentOptions, SessionOptions
from toolcrib.permissions import PermissionResult, Permissions, ToolPermissionContext
from toolcrib.servers.config import Broken, ServerConfig, read_servers
from toolcrib_actors.channels import ask
from toolcrib_actors.conversation.actor import Compact, Query, ToConversation, conversation
from toolcrib_actors.conversation.calls import abandoned
from toolcrib_actors.conversation.feed import Feed
from toolcrib_actors.conversation.session import Session, Settings
from toolcrib_actors.errors import ClaudeSDKError, ConfigError, SessionBusyError
from toolcrib_actors.log.events import Json, RunFinished
from toolcrib_actors.log.journal import Journal
from toolcrib_actors.log.state import State
from toolcrib_actors.redaction import Redactor
from toolcrib_actors.tools.runtime_tools import ON_DEMAND


class Hosted:
    """The handle on one open session."""

    session: Session

    def __init__(self, core: Core, overrides: SessionOptions) -> None:
        self._core = core
        self._options = with_overrides(core.options, overrides)
        self._own_servers = _own_servers(core, overrides)
        self.permissions = _permissions(core, self._options)
        self._settings = self.settings_for(self._options.model)
        self._built_ins = built_in_names(self._options.tools)
        self._address, self._inbox = trio.open_memory_channel[ToConversation](0)
        self._compaction = trio.CancelScope()
        self._feed: Feed | None = None
        self.closed = trio.Event()

    def settings_for(self, model: str | None) -> Settings:
        core, rules = self._core, self._core.rules
        if self.permissions.denies_search:
            rules = replace(rules, off="ToolSearch is denied")
        return settings_of(replace(self._options, model=model), core.env, rules, core.model)

    @contextlib.asynccontextmanager
    async def opened(self) -> AsyncIterator[str]:
        core = self._core
        await until_released(self._options.resume)
        with trio.CancelScope(shield=True):  # or the log could be left locked
            writer, state = await trio.to_thread.run_sync(open_log, core.store, self._options)
        try:
            self.session = session = self._session(Journal(core.store, writer, state))
            if self._options.fork_session:  # its source may still approve and run them
                await session.journal.record(*abandoned(session, state.round.unanswered))
            async with trio.open_nursery() as connections:
                own = Connections(
                    connections,
                    core.catalog,
                    core.host,
                    core.env,
                    session.redactor,
                    state.session_id,
                )
                try:
                    if configs := _missing_servers(state) | self._own_servers:
                        core.has_tools.set()
                        await own.add(configs, expected=True, beside=core.servers.running)
                    yield state.session_id
                finally:
                    await own.remove(own.running)
        finally:
            with trio.CancelScope(shield=True):
                await trio.to_thread.run_sync(writer.close)

    async def converse(self) -> None:
        await conversation(self._inbox, self.session)

    def occupy(self, feed: Feed) -> None:
        """The session is this stream's until it ends or is stopped."""
        self._check_idle()
        self._feed = feed

    async def run(self, prompt: tuple[Json, ...], feed: Feed) -> RunFinished:
        return await ask(self._address, partial(Query, prompt, feed, contextvars.copy_context()))

    async def compact(self) -> bool:
        self._core.model.check()
        self._check_idle()
        scope = self._compaction = trio.CancelScope()
        try:
            done: bool | ClaudeSDKError = await ask(self._address, partial(Compact, scope))
        finally:
            scope.cancel()
        if isinstance(done, ClaudeSDKError):
            raise done
        return done

    def interrupt(self) -> None:
        self._compaction.cancel()
        if self._feed:
            self._feed.stop()

    async def close(self) -> None:
        self.interrupt()
        self._address.close()
        with trio.CancelScope(shield=True):
            await self.closed.wait()

    def _check_idle(self) -> None:
        if self._feed and not (self._feed.stopped or self._feed.ended.is_set()):
            raise SessionBusyError(
                "This session is running already. Read its stream to the end, or interrupt it."
            )

    def _session(self, journal: Journal) -> Session:
        core, chosen = self._core, self._built_ins
        tools = core_tools(Path(self._settings.cwd), core.shell_env, self.permissions)
        return Session(
            journal=journal,
            settings=self._settings,
            model=core.model,
            policy=self.permissions,
            redactor=Redactor(parent=core.redactor),
            core_tools={name: tool for name, tool in tools.items() if name in chosen},
            on_demand=[tool for tool in ON_DEMAND if tool.alias in chosen],
            catalog=core.catalog,
            searcher=core.searcher,
            compactor=core.compactor,
        )


def _own_servers(core: Core, overrides: SessionOptions) -> dict[str, ServerConfig | Broken]:
    source = overrides.get("mcp_servers", {})
    if not isinstance(source, Mapping):
        raise ConfigError("A session's mcp_servers is a dict of servers by name, not a file.")
    configs = read_servers(source, core.env, expand=False)
    for name, config in configs.items():
        starts_process = not isinstance(config, Broken) and config.starts_process
        if starts_process and not core.options.allow_session_processes:
            raise ConfigError(
                f"The session's server {name!r} would start a process. "
                "If you trust its author, give the Runtime allow_session_processes=True."
            )
    return configs


def _missing_servers(state: State) -> dict[str, ServerConfig | Broken]:
    """Stand-ins, so that a shared server of the same name never gets this session's calls."""
    error = "It is this session's own, and was not given again in mcp_servers on resuming."
    return {name: Broken(name, error) for name, server in state.servers.items() if server.private}


def _permissions(core: Core, options: ClaudeAgentOptions) -> Permissions:
    async def on_callers_loop(
        name: str, given: dict[str, Any], context: ToolPermissionContext
    ) -> PermissionResult:
        assert options.can_use_tool
        return await core.host.call(partial(options.can_use_tool, name, given, context))

    if options.cwd and not Path(options.cwd).is_dir():
        raise ConfigError(f"cwd is {options.cwd}, which is not a folder.")
    private = (core.options.mcp_servers, getattr(core.store, "directory", None))
    return Permissions(
        allowed=options.allowed_tools,
        disallowed=options.disallowed_tools,
        mode=options.permission_mode,
        can_use_tool=on_callers_loop if options.can_use_tool else None,
        cwd=Path(options.cwd or "."),
        named_dirs=[Path(folder) for folder in (options.cwd, *options.add_dirs) if folder],
        protected=[Path(path).expanduser() for path in private if isinstance(path, str | Path)],
    )
