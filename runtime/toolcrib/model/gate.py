"""Remembers which deployments reject tool references, at the cost of one request each."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import trio

from toolcrib.model.endpoint import FIRST_PARTY_HOST, Endpoint
from toolcrib_actors.errors import ReferencesRejectedError

PATIENCE_SECONDS = 5
"""A rejection comes at once, so a first request that is slower than this holds up nobody."""

_rejections: dict[tuple[str, str], tuple[str, int | None]] = {}  # for the life of the process


class Gate:
    """For one model at one endpoint."""

    def __init__(self, endpoint: Endpoint, model: str) -> None:
        self._deployment = endpoint.base_url, model
        self._open = endpoint.host == FIRST_PARTY_HOST
        self._scout: trio.Event | None = None

    @property
    def rejection(self) -> str:
        text, _ = _rejections.get(self._deployment, ("", None))
        return text and f"this deployment rejected tool references ({text})"

    def remember(self, error: ReferencesRejectedError) -> None:
        _rejections[self._deployment] = str(error), error.status

    @asynccontextmanager
    async def passage(self) -> AsyncIterator[None]:
        """Wraps sending a request that defers tools. The first goes alone."""
        with trio.move_on_after(PATIENCE_SECONDS) as patience:
            while self._scout is not None and not self._open:
                await self._scout.wait()
        self._open |= patience.cancelled_caught
        if rejection := _rejections.get(self._deployment):
            raise ReferencesRejectedError(*rejection)
        scout = None
        if not self._open:
            scout = self._scout = trio.Event()
        try:
            yield
            self._open = True
        except ReferencesRejectedError as error:
            self.remember(error)
            raise
        finally:
            if scout is not None:
                self._scout = None
                scout.set()
