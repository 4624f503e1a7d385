"""The runtime: one per process, shared by all its sessions."""

import contextvars
from collections.abc import AsyncIterator, Callable, Mapping
from functools import partial
from itertools import islice
from typing import Any, Self, TypeVar, Unpack

import trio

from toolcrib.api.session import Session, stream_in
from toolcrib.api.status import RuntimeStatus, ServerStatus, server_statuses
from toolcrib.api.stream import MessageStream
from toolcrib.bridge import Host, Job, current_host
from toolcrib.engine import runs
from toolcrib.engine.core import Core
from toolcrib.engine.hosted import Hosted
from toolcrib.engine.logs import check_owner, until_released
from toolcrib.engine.sessions import Sessions, ending, serving
from toolcrib.options import ClaudeAgentOptions, SessionOptions
from toolcrib_actors.catalog.actor import look
from toolcrib_actors.catalog.view import View
from toolcrib_actors.channels import ask
from toolcrib_actors.conversation.feed import Feed
from toolcrib_actors.conversation.search import find_in
from toolcrib_actors.errors import ClaudeSDKError
from toolcrib_actors.log.events import Event
from toolcrib_actors.ports import SessionInfo
from toolcrib_actors.searcher import Report, Warm
from toolcrib_search.find import Found

T = TypeVar("T")

_POLL_SECONDS = 0.1
_PAGE = 5000


class Runtime:
    def __init__(self, options: ClaudeAgentOptions | None = None) -> None:
        self._options = options or ClaudeAgentOptions()
        self._serving: Sessions | None = None

    async def __aenter__(self) -> Self:
        if self._serving and not self._serving.closing:
            raise ClaudeSDKError("This runtime is running already. Enter it once, and share it.")
        host = current_host()
        core = Core(self._options, host)
        # Refuses bad options now. It also keeps alive what sessions with these rules share.
        self._defaults = Hosted(core, {})
        started, self._stopping = trio.Event(), trio.Event()

        async def main() -> None:
            try:
                async with serving(core) as self._serving:
                    started.set()
                    await self._stopping.wait()
                    await self._serving.close()
            finally:
                started.set()

        self._host = host
        host.start(main, self._stopping.set)
        try:
            await host.visit(started.wait)
            self._sessions.check_open()
        except BaseException:
            await self._stop()  # which raises the cause, if it failed to start
            raise
        return self

    async def __aexit__(self, failure: type[BaseException] | None, *_: object) -> None:
        """Lets runs finish for `drain_seconds`, unless the block fails or is cancelled."""
        try:
            if not failure and not self._sessions.closing:
                await self._visit(partial(self._sessions.drain, self._options.drain_seconds))
        finally:
            await self._stop()

    def query(
        self, prompt: runs.Prompt = None, **overrides: Unpack[SessionOptions]
    ) -> MessageStream:
        """One run in a session of its own. An error result is yielded, and then raised."""
        job = partial(runs.in_new_session, self._sessions, overrides, prompt)
        return stream_in(self._sessions, partial(self._sessions.launch, job), raises=True)

    def session(self, **overrides: Unpack[SessionOptions]) -> Session:
        return Session(self._sessions, overrides)

    async def add_server(self, name: str, config: Mapping[str, Any]) -> ServerStatus | None:
        """Returns once it is searchable or has first failed. None if the rules hide it."""
        await self._visit(partial(self._sessions.core.add_server, name, config))
        return next((it for it in (await self.status()).servers if it.name == name), None)

    async def remove_server(self, name: str) -> None:
        await self._visit(partial(self._sessions.core.remove_server, name))

    async def search(self, query: str, max_results: int | None = None) -> Found:
        """What the model would find, once every server has listed or failed."""

        async def search() -> Found:
            limit = max_results or self._options.tool_search.max_results
            return await find_in(self._sessions.core.searcher, await self._view(None), query, limit)

        return await self._visit(search)

    async def warm(self) -> None:
        """Waits for the servers, the model client, the index and the embeddings."""

        async def warm() -> None:
            await self._sessions.core.prepare_model()
            await self._view(patience=None)
            await ask(self._sessions.core.searcher, Warm)

        await self._visit(warm)

    async def status(self) -> RuntimeStatus:
        async def status() -> RuntimeStatus:
            servers = server_statuses(await self._view(0))
            search = await ask(self._sessions.core.searcher, Report)
            return RuntimeStatus(servers, len(self._sessions.open), search)

        return await self._visit(status)

    async def events(
        self, session_id: str, *, after: int = 0, owner: str | None = None, follow: bool = False
    ) -> AsyncIterator[Event]:
        """The events whose `seq` is above `after`, from any process. It never slows a run."""
        store = self._sessions.core.store
        await self._in_thread(partial(check_owner, store, session_id, owner))
        while True:
            page = await self._in_thread(lambda: list(islice(store.read(session_id, after), _PAGE)))  # noqa: B023
            for event in page:
                after = event.seq
                yield event
            if not page and not follow:
                return
            if not page:
                await self._visit(partial(trio.sleep, _POLL_SECONDS))

    async def list_sessions(self, *, owner: str | None = None) -> list[SessionInfo]:
        """That owner's sessions, newest first. None means those without one, as everywhere."""
        found = await self._in_thread(partial(self._sessions.core.store.sessions, owner))
        return [session for session in found if session.owner == owner]

    async def delete_session(self, session_id: str, *, owner: str | None = None) -> None:
        store = self._sessions.core.store
        await self._in_thread(partial(check_owner, store, session_id, owner))
        await self._visit(partial(until_released, session_id))
        await self._in_thread(partial(store.delete, session_id))

    @property
    def _sessions(self) -> Sessions:
        if self._serving is None:
            raise ClaudeSDKError(
                "Start the runtime first: `async with Runtime(options) as runtime`."
            )
        return self._serving

    async def _stop(self) -> None:
        self._host.post(self._stopping.set)
        await self._host.join()

    async def _visit(self, job: Job[T]) -> T:
        self._sessions.check_open()
        return await self._host.visit(job)

    async def _in_thread(self, job: Callable[[], T]) -> T:
        return await self._visit(partial(trio.to_thread.run_sync, job))

    async def _view(self, patience: float | None) -> View:
        snapshot = await look(self._sessions.core.catalog, None, patience)
        return View(snapshot, self._defaults.permissions.visibility)


def query(*, prompt: runs.Prompt, options: ClaudeAgentOptions | None = None) -> MessageStream:
    """One run, in a runtime of its own. An error result is yielded, and then raised."""
    context = contextvars.copy_context()

    async def start(feed: Feed) -> Host:
        host = current_host()
        core = Core(options or ClaudeAgentOptions(), host)
        core.model.check()

        async def main() -> None:
            with ending(feed):
                async with serving(core) as sessions:
                    await runs.in_new_session(sessions, {}, prompt, feed)

        context.run(host.start, main, partial(feed.stop, "shutdown"))
        return host

    return MessageStream(start, raises=True, owns_host=True)
