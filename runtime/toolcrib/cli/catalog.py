"""Tools for the commands that inspect them: from running servers, or from a file."""

from argparse import Namespace
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, NoReturn

import platformdirs

from toolcrib import ClaudeAgentOptions, Encoder, Runtime, ServerStatus, ToolSearch
from toolcrib.cli.progress import showing_progress, warn_of_encoder, warn_of_servers
from toolcrib.cli.screen import Screen
from toolcrib.cli.signals import run_until_signalled
from toolcrib_actors.log.sizes import tokens
from toolcrib_actors.messages import ServerSpec
from toolcrib_actors.tools.listing import build_listing
from toolcrib_actors.tools.names import server_prefix
from toolcrib_search.embedder import Embedder
from toolcrib_search.encoder import DEFAULT_ENCODER, EncoderUnavailableError
from toolcrib_search.files import BadFileError, read_catalog
from toolcrib_search.index import ToolIndex


def servers_of(args: Namespace, screen: Screen, default: Path | None = None) -> list[ServerStatus]:
    """From --mcp-config or --catalog, or else from the catalog file `default`."""

    async def ask_them() -> list[ServerStatus]:
        async with warm_runtime(args.mcp_config, None, screen) as runtime:
            return (await runtime.status()).servers

    if args.mcp_config is not None:
        return run_until_signalled(ask_them())
    path = default if args.catalog is None else Path(args.catalog)
    return _read(path) if path else []


@asynccontextmanager
async def warm_runtime(
    config: str, encoder: Encoder | None, screen: Screen
) -> AsyncIterator[Runtime]:
    options = ClaudeAgentOptions(mcp_servers=config, tool_search=ToolSearch(encoder=encoder))
    async with Runtime(options) as runtime:
        async with showing_progress(runtime, screen, "getting ready"):
            await runtime.warm()
        yield runtime


def load_embedder(screen: Screen) -> Embedder:
    screen.busy("fetching the embedding model")
    embedder = Embedder(DEFAULT_ENCODER, platformdirs.user_cache_path("toolcrib"))
    embedder.load()
    return embedder


def embedder_if_available(args: Namespace, screen: Screen) -> Embedder | None:
    try:
        return None if args.words_only else load_embedder(screen)
    except EncoderUnavailableError as error:
        warn_of_encoder(screen, str(error))
        return None


def build_index(
    servers: Sequence[ServerStatus], embedder: Embedder | None, screen: Screen
) -> ToolIndex:
    """Returns once every tool is embedded."""
    warn_of_servers(screen, servers)
    if set_aside := sum(len(server.set_aside) for server in servers):
        screen.warn(f"Tools set aside: {set_aside:,}. `toolcrib tools` says why.")
    screen.busy("indexing")
    index = ToolIndex(embedder, platformdirs.user_cache_path("toolcrib"))
    index.update({server.name: server.tools for server in servers})
    while index.embed_some():
        screen.busy("indexing {:,} of {:,} tools".format(*index.progress))
    screen.settle()
    return index


def _read(path: Path) -> list[ServerStatus]:
    rows: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for row in read_catalog(path):
        rows[row["server"]].append(row)
    if not rows:
        raise BadFileError(f"{path} holds no tools. Give a JSON object with a name on each line.")
    return [_server(name, server_prefix(name, rows), rows[name]) for name in sorted(rows)]


def _server(name: str, prefix: str, rows: list[dict[str, Any]]) -> ServerStatus:
    """As if a server had listed these rows, so that names and limits are the real ones."""
    spec = ServerSpec(name=name, prefix=prefix, dial=_never, redact=str)
    about = next(filter(None, (row["serverDescription"] for row in rows)), "")
    listing = build_listing(spec, rows, about, has_resources=False)
    tools = tuple(listing.tools.values())
    cost = tokens(sum(tool.size for tool in tools))
    return ServerStatus(name, "connected", "", tools, cost, listing.set_aside)


def _never() -> NoReturn:
    raise AssertionError("A catalog file has no server to reach.")
