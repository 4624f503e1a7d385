"""`toolcrib eval`: scores the search on labelled queries."""

import json
from argparse import Namespace
from dataclasses import asdict
from pathlib import Path
from typing import Any

from toolcrib.cli import exits
from toolcrib.cli.catalog import build_index, embedder_if_available, servers_of
from toolcrib.cli.screen import Screen
from toolcrib.cli.tables import print_table
from toolcrib.cli.terminal import counted, one_line, print_json
from toolcrib_actors.errors import ConfigError
from toolcrib_search.evaluation import Outcome, Report, Scores, evaluate
from toolcrib_search.files import BadFileError, read_queries

_MISSES_SHOWN = 5


def run(args: Namespace) -> int:
    folder = Path(args.folder)
    source = Path(args.queries or folder / "queries.jsonl")
    if not (queries := read_queries(source)):
        raise BadFileError(f'{source} holds no queries. Each line needs "query" and "relevant".')
    if args.rankings:
        _check_writable(Path(args.rankings), source, Path(args.catalog or folder / "tools.jsonl"))
    with Screen(verbose=args.verbose) as screen:
        servers = servers_of(args, screen, default=folder / "tools.jsonl")
        index = build_index(servers, embedder_if_available(args, screen), screen)
        screen.busy("searching")
        report = evaluate(index, queries)
        if unknown := report.unknown_labels:
            screen.warn(
                f"The catalog lacks {counted(len(unknown), 'tool')} that the labels name, "
                f"such as {'/'.join(unknown[0])}."
            )
    if args.rankings:
        lines = (json.dumps({"id": it.query.id, "top": it.top}) + "\n" for it in report.outcomes)
        Path(args.rankings).write_text("".join(lines), encoding="utf-8")
    if args.json:
        print_json(_as_json(report))
    else:
        _show(report)
    return exits.OK


def _check_writable(output: Path, *inputs: Path) -> None:
    """Before the slow part."""
    if output.is_dir() or not output.parent.is_dir():
        raise ConfigError(f"--rankings is {output}. Name a file in a folder that exists.")
    if output.resolve() in map(Path.resolve, inputs):
        raise ConfigError(f"--rankings would overwrite the input {output}. Name another file.")


def _as_json(report: Report) -> dict[str, Any]:
    return {
        "ranking": report.ranking,
        "overall": asdict(report.overall),
        "by_kind": {kind: asdict(scores) for kind, scores in report.by_kind.items()},
        "absent": report.absent,
        "abstention": report.abstention,
        "median_ms": report.median_ms,
        "p95_ms": report.p95_ms,
        "misses": [asdict(it.query) | {"rank": it.rank, "top": it.top[:5]} for it in report.misses],
        "unknown_labels": report.unknown_labels,
    }


def _show(report: Report) -> None:
    if report.overall.queries:
        rows = [_row(*item) for item in [("all", report.overall), *report.by_kind.items()]]
        headers = ("Kind", "Queries", "hit@1", "hit@5", "hit@20", "MRR", "hit loaded")
        print_table(headers, rows, names=1)
        print()
    if report.abstention is not None:
        print(f"No tool fits {report.absent:,}, and {report.abstention:.1%} of them load nothing.")
    print(
        f"Ranking: {report.ranking}. A search takes {report.median_ms:.1f} ms at the median, "
        f"and {report.p95_ms:.1f} ms at p95."
    )
    if report.misses:
        print(f"\nWorst misses, of {len(report.misses):,} (--json has them all)")
    for miss in report.misses[:_MISSES_SHOWN]:
        _show_miss(miss)


def _row(kind: str, scores: Scores) -> list[object]:
    hits = (f"{share:.1%}" for share in (scores.hit_at_1, scores.hit_at_5, scores.hit_at_20))
    return [kind, scores.queries, *hits, f"{scores.mrr:.3f}", f"{scores.loaded_hit:.1%}"]


def _show_miss(miss: Outcome) -> None:
    place = f"rank {miss.rank}" if miss.rank else "not ranked"
    wanted, got = (", ".join(map("/".join, pairs)) for pairs in (miss.query.relevant, miss.top))
    print(f"  {one_line(f'{miss.query.id}: {miss.query.query}', 78)}")
    print(f"    wanted {one_line(wanted, 56)} ({place})")
    print(f"    found  {one_line(got or 'nothing', 69)}")
