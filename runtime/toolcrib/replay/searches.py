"""A log's searches and what came of them: as labelled queries, or set against today's results."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from toolcrib_actors.log import events as e


@dataclass(eq=False, slots=True)
class Search:
    event: e.Searched
    turn: int
    loaded: Sequence[str] = ()
    called: list[e.Ranked] = field(default_factory=list)
    """The hits that ran before the next prompt, in order."""
    instead: e.Ranked | None = None
    """The next tool to run, if it took a later turn's search to find it."""


@dataclass(frozen=True, slots=True)
class Loss:
    """A tool that a search loaded then, and would not load now."""

    alias: str
    rank_then: int
    rank_now: int | None
    was_called: bool


def searches(events: Iterable[e.Event]) -> list[Search]:
    found: list[Search] = []
    offers: defaultdict[str, list[tuple[Search, e.Ranked]]] = defaultdict(list)
    turn = since_last_call = 0
    for event in events:
        match event:
            case e.Prompted():
                offers.clear()
                since_last_call = len(found)
            case e.ModelReplied():
                turn += 1
            case e.Searched():
                found.append(Search(event, turn))
                for hit in event.hits:
                    offers[hit.alias].append((found[-1], hit))
            case e.ToolsLoaded() if found and found[-1].event.call_id == event.call_id:
                found[-1].loaded = [tool.name for tool in event.tools]
            case e.CallStarted() if offered := offers.pop(event.name, None):
                for search, hit in offered:
                    search.called.append(hit)
                finder, hit = offered[-1]
                for earlier in found[since_last_call:]:
                    earlier.instead = hit if earlier.turn < finder.turn else None
                since_last_call = len(found)
    return found


def labelled(source: str, found: Iterable[Search]) -> Iterator[e.Json]:
    """Rows for `toolcrib eval`. Picking by name and listing a server involve no ranking."""
    for search in found:
        label = search.called[0] if search.called else search.instead
        if label and search.event.ranking not in ("select", "server"):
            yield {
                "id": f"{source}:{search.event.seq}",
                "query": search.event.query,
                "relevant": [[label.server, label.name]],
                "kind": "found" if search.called else "retried",
            }


def losses(search: Search, ranking_now: Sequence[str], loaded_now: Sequence[str]) -> list[Loss]:
    now = {alias: rank for rank, alias in enumerate(ranking_now, 1)}
    return [
        Loss(hit.alias, rank, now.get(hit.alias), hit in search.called)
        for rank, hit in enumerate(search.event.hits, 1)
        if hit.alias in search.loaded and hit.alias not in loaded_now
    ]
