"""A session's log and the state that it folds to, kept in step."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import reduce

import msgspec
import trio

from toolcrib_actors.log.events import Event
from toolcrib_actors.log.state import State, apply
from toolcrib_actors.ports import LogWriter, Store


class Journal:
    def __init__(self, store: Store, writer: LogWriter, state: State) -> None:
        self.state = state
        self.listener: Callable[[Event], None] | None = None
        self._store = store
        self._writer = writer
        self._turn = trio.StrictFIFOLock()

    async def record(self, *events: Event) -> None:
        """The log never holds what can't be folded, nor the state what the log lacks."""
        if events and self._writer.is_quick:
            stamped, state = self._next(events)
            self._writer.append(stamped)
            self._adopt(stamped, state)
        elif events:
            # Once the write has begun, a cancellation must not come between the two.
            with trio.CancelScope(shield=True):
                async with self._turn:
                    stamped, state = self._next(events)
                    await trio.to_thread.run_sync(self._writer.append, stamped)
                    self._adopt(stamped, state)

    async def event(self, seq: int) -> Event:
        return await trio.to_thread.run_sync(
            lambda: next(self._store.read(self.state.session_id, seq - 1))
        )

    def _next(self, events: tuple[Event, ...]) -> tuple[list[Event], State]:
        now, numbered = datetime.now(UTC), enumerate(events, self.state.seq + 1)
        stamped = [msgspec.structs.replace(event, seq=seq, at=now) for seq, event in numbered]
        return stamped, reduce(apply, stamped, self.state)

    def _adopt(self, events: list[Event], state: State) -> None:
        self.state = state
        if self.listener:
            for event in events:
                self.listener(event)
