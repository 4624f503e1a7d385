"""A session's log and the state that it folds to, kept in step."""

from collections.abc import Callable
from datetime import UTC, datetime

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
        """Writes first and folds after, so the state never holds what the log lacks."""
        if events and self._writer.is_quick:
            self._writer.append(stamped := self._stamped(events))
            self._fold(stamped)
        elif events:
            # Once the write has begun, a cancellation must not come between the two.
            with trio.CancelScope(shield=True):
                async with self._turn:
                    stamped = self._stamped(events)
                    await trio.to_thread.run_sync(self._writer.append, stamped)
                    self._fold(stamped)

    async def event(self, seq: int) -> Event:
        return await trio.to_thread.run_sync(
            lambda: next(self._store.read(self.state.session_id, seq - 1))
        )

    def _stamped(self, events: tuple[Event, ...]) -> list[Event]:
        now, numbered = datetime.now(UTC), enumerate(events, self.state.seq + 1)
        return [msgspec.structs.replace(event, seq=seq, at=now) for seq, event in numbered]

    def _fold(self, events: list[Event]) -> None:
        for event in events:
            self.state = apply(self.state, event)
            if self.listener:
                self.listener(event)
