"""`toolcrib search`: what the model would find, and why."""

from argparse import Namespace
from typing import Any

from toolcrib import ToolSearch
from toolcrib.cli import exits
from toolcrib.cli.catalog import build_index, embedder_if_available, servers_of, warm_runtime
from toolcrib.cli.progress import warn_of_trouble
from toolcrib.cli.screen import Screen
from toolcrib.cli.signals import run_until_signalled
from toolcrib.cli.terminal import counted, print_json, print_wrapped
from toolcrib_search.find import Found, Hit, find

_REASONS = 4


def run(args: Namespace) -> int:
    query = " ".join(args.query)
    settings = ToolSearch(max_results=args.max_results)

    async def ask_the_runtime(screen: Screen) -> Found:
        encoder = None if args.words_only else settings.encoder
        async with warm_runtime(args.mcp_config, encoder, screen) as runtime:
            warn_of_trouble(screen, await runtime.status())
            return await runtime.search(query, settings.max_results)

    with Screen(verbose=args.verbose) as screen:
        if args.mcp_config is not None:
            found = run_until_signalled(ask_the_runtime(screen))
        else:
            servers = servers_of(args, screen)
            index = build_index(servers, embedder_if_available(args, screen), screen)
            found = find([index], query, limit=settings.max_results)
    if args.json:
        print_json(_as_json(query, found))
    else:
        _show(found, explain_all=args.verbose)
    return exits.OK


def _as_json(query: str, found: Found) -> dict[str, Any]:
    hits = [
        {
            "server": hit.tool.server,
            "name": hit.tool.name,
            "alias": hit.tool.alias,
            "description": hit.tool.description,
            "loaded": position < len(found.load),
            "score": float(hit.score),
            "why": {signal: float(weight) for signal, weight in hit.why.items()},
        }
        for position, hit in enumerate(found.load + found.more)
    ]
    return {"query": query, "ranking": found.ranking, "hits": hits, "remarks": found.remarks}


def _show(found: Found, *, explain_all: bool) -> None:
    print(f"Would load {counted(len(found.load), 'tool')} (ranking: {found.ranking})")
    for rank, hit in enumerate(found.load, 1):
        _show_hit(rank, hit, explain=True)
    if found.more:
        print(f"\nWould name {len(found.more)}, without loading")
    for rank, hit in enumerate(found.more, len(found.load) + 1):
        _show_hit(rank, hit, explain=explain_all)
    for remark in found.remarks:
        print_wrapped(remark)


def _show_hit(rank: int, hit: Hit, *, explain: bool) -> None:
    print(f"{rank:>3} {hit.score:>6.2f}  {hit.tool.alias}")
    if explain:
        for detail in filter(None, (hit.tool.description, _why(hit))):
            print_wrapped(detail, indent=12, max_lines=2)


def _why(hit: Hit) -> str:
    strongest = sorted(hit.why.items(), key=lambda item: -abs(item[1]))[:_REASONS]
    reasons = ", ".join(f"{signal} {weight:+.1f}" for signal, weight in strongest)
    return reasons and f"why: {reasons}"
