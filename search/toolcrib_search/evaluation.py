"""Scores the search on labelled queries. Shares run from 0 to 1."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from toolcrib_search.files import LabelledQuery
from toolcrib_search.find import DEPTH, find
from toolcrib_search.index import ToolIndex
from toolcrib_search.ranker import Ranker


@dataclass(frozen=True, slots=True, kw_only=True)
class Outcome:
    query: LabelledQuery
    top: tuple[tuple[str, str], ...]
    """The ranking, 20 deep, as pairs of server and name."""
    loaded: int
    """How many of `top` were loaded."""
    rank: int | None
    """Of the first relevant tool, from 1."""
    milliseconds: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Scores:
    queries: int
    hit_at_1: float
    hit_at_5: float
    hit_at_20: float
    mrr: float
    loaded_hit: float
    """The share for which a relevant tool was really loaded."""
    mean_loaded: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Report:
    overall: Scores
    """Over the queries that some tool fits."""
    by_kind: Mapping[str, Scores]
    absent: int
    """How many queries no tool fits."""
    abstention: float | None
    """The share of those that loaded nothing."""
    median_ms: float
    p95_ms: float
    ranking: str
    misses: tuple[Outcome, ...]
    """Those with no relevant tool in the top five, worst first."""
    outcomes: tuple[Outcome, ...]
    """One for each query, in order."""
    unknown_labels: tuple[tuple[str, str], ...]
    """Tools labelled relevant that the catalog lacks, which usually means a typo."""


def evaluate(
    index: ToolIndex,
    queries: Sequence[LabelledQuery],
    *,
    limit: int = 5,
    ranker: Ranker | None = None,
) -> Report:
    """Finishes embedding first, if the index's embedder is loaded."""
    while index.embed_some():
        pass
    outcomes, rankings = [], set()
    for query in queries:
        start = time.perf_counter()
        found = find([index], query.query, limit=limit, ranker=ranker)
        elapsed = 1000 * (time.perf_counter() - start)
        top = tuple((hit.tool.server, hit.tool.name) for hit in found.load + found.more)[:DEPTH]
        rank = next((rank for rank, pair in enumerate(top, 1) if pair in query.relevant), None)
        outcomes.append(
            Outcome(query=query, top=top, loaded=len(found.load), rank=rank, milliseconds=elapsed)
        )
        rankings.add(found.ranking)

    answerable = [outcome for outcome in outcomes if outcome.query.relevant]
    absent = [outcome for outcome in outcomes if not outcome.query.relevant]
    kinds = sorted({outcome.query.kind for outcome in answerable} - {""})
    times = sorted(outcome.milliseconds for outcome in outcomes) or [0.0]
    tools = {(tool.server, tool.name) for segment in index.segments for tool in segment.tools}
    return Report(
        overall=_scores(answerable),
        by_kind={kind: _scores([o for o in answerable if o.query.kind == kind]) for kind in kinds},
        absent=len(absent),
        abstention=fmean(not outcome.loaded for outcome in absent) if absent else None,
        median_ms=times[len(times) // 2],
        p95_ms=times[int(len(times) * 0.95)],
        ranking=", ".join(sorted(rankings)),
        misses=tuple(sorted((o for o in answerable if _rank(o) > 5), key=_rank, reverse=True)),
        outcomes=tuple(outcomes),
        unknown_labels=tuple(sorted({pair for q in queries for pair in q.relevant} - tools)),
    )


def _rank(outcome: Outcome) -> float:
    return outcome.rank or math.inf


def _scores(outcomes: Sequence[Outcome]) -> Scores:
    ranks, count = [_rank(outcome) for outcome in outcomes], max(len(outcomes), 1)
    return Scores(
        queries=len(outcomes),
        hit_at_1=sum(rank <= 1 for rank in ranks) / count,
        hit_at_5=sum(rank <= 5 for rank in ranks) / count,
        hit_at_20=sum(rank <= 20 for rank in ranks) / count,
        mrr=sum(1 / rank for rank in ranks) / count,
        loaded_hit=sum(_rank(outcome) <= outcome.loaded for outcome in outcomes) / count,
        mean_loaded=sum(outcome.loaded for outcome in outcomes) / count,
    )
