"""Shows what a runtime is busy with, and what has gone wrong in the background."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

from toolcrib import Runtime, RuntimeStatus, ServerStatus
from toolcrib.cli.screen import Screen

_POLL_SECONDS = 0.15
_ENCODER_STATES = ("off", "loading", "ready")


@asynccontextmanager
async def showing_progress(runtime: Runtime, screen: Screen, doing: str) -> AsyncIterator[None]:
    async def watch() -> None:
        while True:
            screen.busy(" · ".join([doing, *background_work(await runtime.status())]))
            await asyncio.sleep(_POLL_SECONDS)

    watching = asyncio.create_task(watch()) if screen.is_terminal else None
    try:
        yield
    finally:
        if watching:
            watching.cancel()
            await asyncio.wait([watching])
        screen.settle()


def background_work(status: RuntimeStatus) -> list[str]:
    work, search = [], status.search
    if pending := [server.name for server in status.servers if server.status == "pending"]:
        work.append(f"connecting to {', '.join(pending)}")
    if search.encoder == "loading" and search.tools:
        work.append("fetching the embedding model")
    elif search.encoder == "ready" and search.embedded < search.tools:
        work.append(f"indexing {search.embedded:,} of {search.tools:,} tools")
    return work


def encoder_failure(status: RuntimeStatus) -> str:
    return "" if status.search.encoder in _ENCODER_STATES else status.search.encoder


def warn_of_trouble(screen: Screen, status: RuntimeStatus) -> None:
    warn_of_servers(screen, status.servers)
    if failure := encoder_failure(status):
        warn_of_encoder(screen, failure)


def warn_of_servers(screen: Screen, servers: Iterable[ServerStatus]) -> None:
    for server in servers:
        warn_of_server(screen, server.name, server.error)


def warn_of_server(screen: Screen, name: str, error: str | None) -> None:
    if error:
        screen.warn(f"The server {name} is unavailable. {error}")


def warn_of_encoder(screen: Screen, failure: str) -> None:
    screen.warn(f"Searching by words alone. {failure}")
