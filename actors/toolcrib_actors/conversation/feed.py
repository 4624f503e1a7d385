"""Carries one run's output to its owner, and the owner's pace and wishes back."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import trio

from toolcrib_actors.log.events import CallStarted, Event, Json, Prompted
from toolcrib_actors.log.state import State


@dataclass(frozen=True, slots=True)
class Begun:
    session_id: str


@dataclass(frozen=True, slots=True)
class Ready:
    """The run is about to make its first request."""

    state: State
    deferred: Sequence[str]
    unmatched_rules: Sequence[str]
    permission_mode: str
    cwd: str


@dataclass(frozen=True, slots=True)
class Delta:
    """A raw event of the model's stream. It is not logged, since the turn may yet be retried."""

    event: Json


Item: TypeAlias = Event | Begun | Ready | Delta
StopReason: TypeAlias = Literal["interrupted", "shutdown"]


class Feed:
    def __init__(self) -> None:
        self.stopped: StopReason | None = None
        """Any thread may set this, and `stop` must then follow on Trio."""
        self._scope = trio.CancelScope()
        self.ended = trio.Event()
        self.error: Exception | None = None
        self._items: list[Item] = []
        self._news = trio.Event()
        self._wanted = trio.Event()

    def put(self, item: Item) -> None:
        self._items.append(item)
        # Waking an owner on another thread is costly, and these can ride with what follows.
        if not isinstance(item, Begun | Prompted | CallStarted):
            self._news.set()

    async def caught_up(self) -> None:
        """Waits until the owner has seen everything and asks for more."""
        while self._items or not self._wanted.is_set():
            self._wanted = trio.Event()
            await self._wanted.wait()

    @contextlib.contextmanager
    def cancellable(self) -> Iterator[None]:
        with trio.CancelScope() as self._scope:
            if self.stopped:
                self._scope.cancel()
            yield

    def end(self) -> None:
        self.ended.set()
        self._news.set()

    async def take(self) -> list[Item]:
        """Everything not yet taken. Nothing means that the run has ended."""
        if not self._items and not self.ended.is_set():
            self._news = trio.Event()
            self._wanted.set()
            await self._news.wait()
        if self._wanted.is_set():
            self._wanted = trio.Event()
        return self.rest()

    def rest(self) -> list[Item]:
        items, self._items = self._items, []
        return items

    @property
    def exhausted(self) -> bool:
        return self.ended.is_set() and not self._items

    def stop(self, reason: StopReason = "interrupted") -> None:
        self.stopped = self.stopped or reason
        self._scope.cancel()
