"""The searcher: owns the shared index, each session's private one, and their embeddings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TypeAlias, TypeVar

import trio

from toolcrib_actors.channels import Inbox, Reply, answer
from toolcrib_actors.diagnostics import logger
from toolcrib_search.embedder import Embedder
from toolcrib_search.encoder import EncoderUnavailableError
from toolcrib_search.find import Found, find
from toolcrib_search.index import ToolIndex
from toolcrib_search.ranker import Ranker
from toolcrib_search.tool import Tool

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Index:
    """Replaces a server's tools. None at all removes it."""

    session: str | None
    server: str
    tools: Sequence[Tool]
    reply: Reply[Exception | None]


@dataclass(frozen=True, slots=True)
class Search:
    session: str | None
    query: str
    limit: int
    budget: int
    visible: Callable[[Tool], bool]
    reply: Reply[Found | Exception]


@dataclass(frozen=True, slots=True)
class Warm:
    """Loads the encoder. Answered once the shared tools are embedded, or never will be."""

    reply: Reply[None]


@dataclass(frozen=True, slots=True)
class SearchStatus:
    embedded: int
    tools: int
    encoder: str
    """`off`, `loading`, `ready`, or why it is unavailable."""


@dataclass(frozen=True, slots=True)
class Report:
    reply: Reply[SearchStatus]


ToSearcher: TypeAlias = Index | Search | Warm | Report


@dataclass(eq=False)
class _Shelf:
    index: ToolIndex
    servers: set[str] = field(default_factory=set)
    waiting: list[Index] = field(default_factory=list)
    updating: trio.StrictFIFOLock = field(default_factory=trio.StrictFIFOLock)


async def searcher(
    inbox: Inbox[ToSearcher],
    embedder: Embedder | None,
    ranker: Ranker | None,
    cache_dir: Path | None,
) -> None:
    log = logger("searcher")
    shelves: dict[str | None, _Shelf] = {None: _Shelf(ToolIndex(embedder, cache_dir))}
    encoder = "loading" if embedder else "off"
    loading = trio.Lock()
    search_threads, embedding_thread = trio.CapacityLimiter(4), trio.CapacityLimiter(1)

    async def update(shelf: _Shelf) -> None:
        # Lists that arrive during an update go in together, as the next one.
        async with shelf.updating:
            batch, shelf.waiting = shelf.waiting, []
            if not batch:
                return
            changes = {message.server: message.tools for message in batch}
            failure = await _in_thread(partial(shelf.index.update, changes))
            for message in batch:
                answer(message.reply, failure)
        await embed(shelf)

    async def embed(shelf: _Shelf) -> None:
        more: bool | Exception = encoder == "ready"
        while more is True:
            more = await _in_thread(shelf.index.embed_some, embedding_thread)
        if isinstance(more, Exception):
            log.error("embedding failed", exc_info=more)

    async def warm(reply: Reply[None]) -> None:
        nonlocal encoder
        async with loading:
            if embedder and encoder == "loading":
                # A download can't be cancelled, so it is left behind rather than waited for.
                # Loading is not: a thread inside onnxruntime aborts the interpreter as it exits.
                files = await _in_thread(embedder.fetch, abandon=True)
                failure = files if isinstance(files, Exception) else await _in_thread(embedder.load)
                encoder = str(failure or "ready")
                if failure:
                    trace = None if isinstance(failure, EncoderUnavailableError) else failure
                    log.warning("searching by words alone", reason=encoder, exc_info=trace)
                for session in shelves.keys() - {None}:
                    tasks.start_soon(embed, shelves[session])
        await embed(shelves[None])
        answer(reply, None)

    async def search(asked: Search) -> None:
        indexes = [
            shelves[key].index for key in dict.fromkeys([None, asked.session]) if key in shelves
        ]
        job = partial(
            find,
            indexes,
            asked.query,
            limit=asked.limit,
            budget=asked.budget,
            visible=asked.visible,
            ranker=ranker,
        )
        answer(asked.reply, await _in_thread(job, search_threads))

    with inbox:
        async with trio.open_nursery() as tasks:
            async for message in inbox:
                match message:
                    case Index(session=session, server=server, tools=tools):
                        if session not in shelves:
                            shelves[session] = _Shelf(ToolIndex(embedder))
                        shelf = shelves[session]
                        shelf.waiting.append(message)
                        tasks.start_soon(update, shelf)
                        (shelf.servers.add if tools else shelf.servers.discard)(server)
                        if session is not None and not shelf.servers:
                            del shelves[session]
                    case Search():
                        tasks.start_soon(search, message)
                    case Warm(reply):
                        tasks.start_soon(warm, reply)
                    case Report(reply):
                        answer(reply, SearchStatus(*shelves[None].index.progress, encoder))


async def _in_thread(
    job: Callable[[], T], limiter: trio.CapacityLimiter | None = None, *, abandon: bool = False
) -> T | Exception:
    """A failure, such as in the caller's own ranker, is an answer and not the searcher's end."""
    try:
        return await trio.to_thread.run_sync(job, limiter=limiter, abandon_on_cancel=abandon)
    except Exception as error:
        return error
