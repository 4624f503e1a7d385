"""Fits search/toolcrib_search/weights.json, and reports how well the fit carries over.

Each folder holds tools.jsonl, queries.jsonl (only scored) and perhaps more_queries.jsonl
(fitted on).
"""

import argparse
import json
import random
from dataclasses import asdict, dataclass
from itertools import compress
from pathlib import Path

import numpy as np

from toolcrib_search import combiner
from toolcrib_search.candidates import CANDIDATES, Candidates, gather
from toolcrib_search.combiner import Weights, gate_inputs
from toolcrib_search.corpus import Corpus
from toolcrib_search.embedder import Embedder
from toolcrib_search.encoder import DEFAULT_ENCODER
from toolcrib_search.files import read_catalog, read_queries
from toolcrib_search.index import ToolIndex
from toolcrib_search.tool import Tool

FITTED_PER_SET, UNANSWERABLE_PER_SET = 1200, 250
SIGNAL_RIDGE, GATE_RIDGE, STEPS = 0.1, 0.01, 20
# The shares of queries whose hit may be given up, to load nothing or to load fewer.
GATE_COST, MARGIN_COST = {"hybrid": 0.005, "words": 0.003}, 0.002
SURE_SHARE = 0.6


@dataclass
class Example:
    candidates: Candidates
    relevant: np.ndarray
    catalog_size: int


@dataclass
class Study:
    rank: float
    """Of the first relevant tool."""
    trail: float
    """How far its score is behind the best."""
    gate_inputs: dict


def build_index(folder, embedder):
    servers = {}
    for row in read_catalog(folder / "tools.jsonl"):
        tool = Tool(
            server=row["server"],
            name=row["name"],
            alias=f"mcp__{row['server']}__{row['name']}",
            description=row["description"],
            schema=json.dumps(row["inputSchema"], separators=(",", ":")).encode(),
            server_description=row["serverDescription"],
        )
        servers.setdefault(tool.server, []).append(tool)
    index = ToolIndex(embedder)
    index.update(servers)
    while index.embed_some():
        pass
    return index


def example(corpus, query, unanswerable=False):
    """An unanswerable query is made by hiding the servers, or the tools, that answer it."""
    hidden = {server for server, _ in query.relevant} if len(corpus.servers()) > 1 else set()

    def visible(tool):
        answers = tool.server in hidden or (tool.server, tool.name) in query.relevant
        return not (unanswerable and answers)

    found = gather(corpus, query.query, np.ones(corpus.size, bool), visible)
    relevant = [(t.server, t.name) in query.relevant for t in map(corpus.tool, found.docs)]
    return Example(found, np.array(relevant, bool), corpus.size)


def examples(folder, embedder):
    corpus = Corpus([build_index(folder, embedder)])
    fitted, scored = (
        read_queries(path) if (path := folder / f"{name}.jsonl").exists() else []
        for name in ("more_queries", "queries")
    )
    random.Random(0).shuffle(fitted)
    return {
        "fitted": [example(corpus, query) for query in fitted[:FITTED_PER_SET]],
        "unanswerable": [example(corpus, query, True) for query in fitted[:UNANSWERABLE_PER_SET]],
        "scored": [example(corpus, query) for query in scored],
    }


def pooled(sets, part, power=1.0):
    """Examples, with weights that keep a large set from drowning a small one."""
    chosen = [each for parts in sets for each in parts[part]]
    weights = np.array([len(parts[part]) ** -power for parts in sets for _ in parts[part]])
    return chosen, weights / weights.sum()


def fit_signals(sets):
    """Newton's method on a listwise loss: put the softmax's mass on any relevant candidate."""
    chosen, weights = pooled(sets, "fitted", 0.7)
    useful = np.array([each.relevant.any() for each in chosen])
    chosen, weights = list(compress(chosen, useful)), weights[useful] / weights[useful].sum()
    names = list(chosen[0].candidates.signals)
    x = np.zeros((len(chosen), CANDIDATES, len(names)))
    real, relevant = np.zeros((2, len(chosen), CANDIDATES), bool)
    for i, each in enumerate(chosen):
        rows = np.array(list(each.candidates.signals.values())).T
        x[i, : len(rows)], real[i, : len(rows)] = rows - rows.mean(axis=0), True
        relevant[i, : len(rows)] = each.relevant

    ridge, fitted = np.diag(SIGNAL_RIDGE * x[real].var(axis=0) + 1e-9), np.zeros(len(names))
    for _ in range(STEPS):
        mass = np.exp(x @ fitted) * real
        p, right = (m / m.sum(axis=1, keepdims=True) for m in (mass, mass * relevant))
        slope = np.tensordot((p - right) * weights[:, None], x) + ridge @ fitted
        spread = (x - p[:, None] @ x).reshape(-1, len(names))
        curvature = (spread.T * (p * weights[:, None]).ravel()) @ spread + ridge
        fitted -= np.linalg.solve(curvature, slope) / 2
    return dict(zip(names, fitted, strict=True))


def study(signals, each):
    found = each.candidates
    if not found.docs:
        return Study(np.inf, np.inf, {})
    scores = sum(weight * found.signals[name] for name, weight in signals.items())
    inputs = gate_inputs(found, scores, each.catalog_size)
    if not each.relevant.any():
        return Study(np.inf, np.inf, inputs)
    rank = each.relevant[np.argsort(-scores, kind="stable")].argmax() + 1
    return Study(rank, scores.max() - scores[each.relevant].max(), inputs)


def fit_gate(sets, signals, cost):
    """Logistic regression between queries that were answered and those that can't be."""

    def studied(part, keep):
        chosen, weights = pooled(sets, part)
        studies = [study(signals, each) for each in chosen]
        kept = [bool(keep(each)) for each in studies]
        return list(compress(studies, kept)), weights[kept]

    hits, hit_weights = studied("fitted", lambda each: each.rank <= 5)
    misses, miss_weights = studied("unanswerable", lambda each: each.gate_inputs)
    x = np.array([list(each.gate_inputs.values()) for each in hits + misses])
    answered, weights = np.arange(len(x)) < len(hits), np.concatenate([hit_weights, miss_weights])
    ridge, gate = np.diag(GATE_RIDGE * x.var(axis=0) + 1e-9), np.zeros(x.shape[1])
    for _ in range(STEPS):
        p = 1 / (1 + np.exp(-x @ gate))
        curvature = (x.T * weights * p * (1 - p)) @ x + ridge
        gate -= np.linalg.solve(curvature, (weights * (p - answered)) @ x + ridge @ gate)

    def lowest(values, share):
        order = np.argsort(values)
        return values[order][np.searchsorted(hit_weights[order].cumsum(), share)]

    fits = x[answered] @ gate
    return Weights(
        signals=signals,
        gate=dict(zip(hits[0].gate_inputs, gate, strict=True)),
        load=lowest(fits, cost),
        sure=lowest(fits, (1 - SURE_SHARE) * hit_weights.sum()),
        margin=-lowest(np.array([-each.trail for each in hits]), MARGIN_COST),
    )


def hit_rates(signals, parts):
    ranks = np.array([study(signals, each).rank for each in parts["scored"]])
    return 100 * np.array([np.mean(ranks <= 1), np.mean(ranks <= 5)])


def fit(mode, sets):
    signals = fit_signals(list(sets.values()))
    print(f"{mode}: hit@1 and hit@5, then the same with the set left out of the fit")
    table = []
    for name, parts in sets.items():
        blind = fit_signals([other for other in sets.values() if other is not parts])
        table.append([*hit_rates(signals, parts), *hit_rates(blind, parts)])
        print(f"  {name:16}", np.round(table[-1], 1))
    print(f"  {'mean':16}", np.mean(table, axis=0).round(1))
    return asdict(fit_gate(list(sets.values()), signals, GATE_COST[mode]))


def save(weights):
    rounded = json.loads(json.dumps(weights), parse_float=lambda text: round(float(text), 4))
    text = json.dumps(rounded, indent=2)
    Path(combiner.__file__).with_name("weights.json").write_text(text + "\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--cache-dir", type=Path, help="where to keep vectors between runs")
    args = parser.parse_args()
    embedder = Embedder(DEFAULT_ENCODER, args.cache_dir)
    embedder.load()
    save(
        {
            mode: fit(mode, {folder.name: examples(folder, using) for folder in args.folders})
            for mode, using in (("hybrid", embedder), ("words", None))
        }
    )


if __name__ == "__main__":
    main()
