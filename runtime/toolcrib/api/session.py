"""One conversation, as its caller holds it."""

import contextvars
from collections.abc import Callable
from functools import partial
from typing import Self

from toolcrib.api.status import ContextUsage, ServerStatus, context_usage, server_statuses
from toolcrib.api.stream import MessageStream, finish
from toolcrib.bridge import Host
from toolcrib.engine import runs
from toolcrib.engine.hosted import Hosted
from toolcrib.engine.sessions import Sessions
from toolcrib.options import SessionOptions
from toolcrib.permissions import PermissionMode
from toolcrib_actors.channels import ActorGoneError
from toolcrib_actors.conversation.feed import Feed
from toolcrib_actors.errors import ClaudeSDKError


class Session:
    """Comes from `Runtime.session()`. While it is open, it is its log's only writer."""

    def __init__(self, sessions: Sessions, overrides: SessionOptions) -> None:
        self._sessions = sessions
        self._host = sessions.core.host
        self._overrides = overrides
        self._opened: Hosted | None = None

    async def __aenter__(self) -> Self:
        async def start() -> None:
            self._sessions.check_open()
            self._opened = await self._sessions.start(self._overrides)
            self._sessions.check_open()

        try:
            await self._host.visit(start)
        except BaseException:
            await self.__aexit__()  # a cancellation may arrive just as it opens
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._opened and not self._opened.closed.is_set():
            try:
                await self._host.visit(self._opened.close)
            except ActorGoneError:
                return

    @property
    def id(self) -> str:
        return self._hosted.session.state.session_id

    def query(self, prompt: runs.Prompt = None) -> MessageStream:
        """With no prompt, carries on a run that a crash or an interruption left unfinished."""
        hosted = self._hosted

        def begin(feed: Feed) -> None:
            self._sessions.check_open()
            hosted.occupy(feed)
            self._sessions.launch(partial(runs.in_session, self._host, hosted, prompt), feed)

        return stream_in(self._sessions, begin, raises=False)

    async def interrupt(self) -> None:
        """Stops the run, if there is one. Its stream ends with an error result."""

        async def interrupt() -> None:
            self._hosted.interrupt()

        await self._host.visit(interrupt)

    async def compact(self) -> bool:
        """Summarises the older messages now. False when there are too few."""
        return await self._host.visit(self._hosted.compact)

    async def servers(self) -> list[ServerStatus]:
        """The shared servers and this session's own, less what its rules hide."""
        return server_statuses(await self._host.visit(self._hosted.session.look))

    def context(self) -> ContextUsage:
        return context_usage(self._hosted.session.state)

    def set_model(self, model: str | None) -> None:
        self._hosted.session.settings = self._hosted.settings_for(model)

    def set_permission_mode(self, mode: PermissionMode) -> None:
        self._hosted.permissions.set_mode(mode)

    @property
    def _hosted(self) -> Hosted:
        if self._opened is None:
            raise ClaudeSDKError(
                "Open the session first: `async with runtime.session() as session`."
            )
        return self._opened


def stream_in(sessions: Sessions, begin: Callable[[Feed], None], *, raises: bool) -> MessageStream:
    """`begin` runs on Trio at the stream's first use, with the context variables of this call."""
    host, context = sessions.core.host, contextvars.copy_context()

    async def launch(feed: Feed) -> Host:
        async def visit() -> None:
            try:
                context.run(begin, feed)
            except Exception:
                feed.end()
                raise

        sessions.core.model.check()
        try:
            await host.visit(visit)
        except BaseException:
            await finish(host, feed)  # a cancellation may arrive just as it starts
            raise
        return host

    return MessageStream(launch, raises=raises)
