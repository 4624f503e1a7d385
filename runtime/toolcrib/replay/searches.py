"""A log's searches and what came of them: as labelled queries, or set against today's results."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from toolcrib.replay.steps import blamed_on, steps
from toolcrib_actors.log import events as e


@dataclass(eq=False, slots=True)
class Search:
    event: e.Searched
    turn: int
    loaded: Sequence[str] = ()
    called: list[e.Ranked] = field(default_factory=list)
    """The hits that the model called before the next prompt, in order."""
    instead: e.Ranked | None = None
    """The next tool called, if it took a later turn's search to find it."""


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
    for _, event, state in steps(events):
        match event:
            case e.Prompted():
                offers.clear()
                since_last_call = len(found)
            case e.Searched():
                found.append(Search(event, turn))
                for hit in event.hits:
                    offers[hit.alias].append((found[-1], hit))
            case e.ToolsLoaded() if found and found[-1].event.call_id == event.call_id:
                found[-1].loaded = [tool.name for tool in event.tools]
            case e.ModelReplied():
                turn += 1
                with blamed_on(event):
                    taken = [it for call in state.round.calls for it in offers.pop(call.name, ())]
                for search, hit in taken:
                    search.called.append(hit)
                if taken:
                    _credit_retries(found[since_last_call:], *max(taken, key=lambda it: it[0].turn))
                    since_last_call = len(found)
    return found


def _credit_retries(recent: list[Search], finder: Search, hit: e.Ranked) -> None:
    """When one turn has several misses, nothing says which of them was tried again."""
    misses = [search for search in recent if not search.called and search.turn < finder.turn]
    in_turn = Counter(search.turn for search in misses)
    for search in misses:
        search.instead = hit if in_turn[search.turn] == 1 else None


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
