"""`toolcrib replay --rerun-searches`: yesterday's queries against today's catalog and ranker."""

from argparse import Namespace
from collections.abc import Sequence

from toolcrib.cli import exits
from toolcrib.cli.catalog import build_index, embedder_if_available, servers_of
from toolcrib.cli.screen import Screen
from toolcrib.cli.terminal import one_line
from toolcrib.replay.searches import Loss, Search, losses
from toolcrib_search.find import find


def rerun(logs: Sequence[tuple[str, list[Search]]], args: Namespace) -> int:
    with Screen(verbose=False) as screen:
        index = build_index(servers_of(args, screen), embedder_if_available(args, screen), screen)
    present = {tool.alias for segment in index.segments for tool in segment.tools}
    total = changed = broken = 0
    for name, searches in logs:
        for search in searches:
            event = search.event
            found = find([index], event.query, limit=event.limit)
            loaded = found.load if event.call_id else found.sure
            lost = losses(
                search,
                [hit.tool.alias for hit in found.load + found.more],
                [hit.tool.alias for hit in loaded],
            )
            total += 1
            changed += bool(lost)
            broken += any(loss.was_called for loss in lost)
            if lost:
                rankings = f"{event.ranking} then, {found.ranking} now"
                print(one_line(f'{name}, event {event.seq}: "{event.query}" ({rankings})'))
            for loss in lost:
                print(f"  {one_line(_described(loss, listed=loss.alias in present))}")
    print(
        f"Searches rerun: {total:,}. Would no longer load some tool: {changed:,}. "
        f"Would lose one that was called: {broken:,}."
    )
    return exits.FAILED if broken else exits.OK


def _described(loss: Loss, *, listed: bool) -> str:
    if not listed:
        now = "no longer in the catalog"
    else:
        now = f"now rank {loss.rank_now} and only named" if loss.rank_now else "now not found"
    return f"{loss.alias}{' (called)' if loss.was_called else ''}: was rank {loss.rank_then}, {now}"
