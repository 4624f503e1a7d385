"""Fits search/toolcrib_search/weights.json, and reports how well the fit carries over.

Each folder holds tools.jsonl, and any of more_queries.jsonl (fitted on), queries.jsonl and
absent_queries.jsonl (only scored).
"""

import argparse
import json
import random
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from toolcrib_search import combiner
from toolcrib_search.candidates import CANDIDATES, gather
from toolcrib_search.combiner import Network, gate_inputs
from toolcrib_search.corpus import Corpus
from toolcrib_search.embedder import Embedder
from toolcrib_search.encoder import DEFAULT_ENCODER
from toolcrib_search.files import read_catalog, read_queries
from toolcrib_search.index import ToolIndex
from toolcrib_search.tool import Tool

FITTED_PER_SET, UNANSWERABLE_PER_SET = 800, 250
HIDDEN, STEPS, BATCH, RATE = 24, 800, 192, 0.02
DECAY = {"hybrid": (0.1, 0.04), "words": (0.1, 0.1)}  # of the direct and the hidden weights
# The shares of queries whose hit may be given up. Words alone tell poorly that nothing fits.
GATE_COST, MARGIN_COST = {"hybrid": 0.007, "words": 0.002}, 0.002
SURE_SHARE = 0.6


@dataclass
class Example:
    signals: dict
    relevant: np.ndarray
    catalog_size: int

    @property
    def rows(self):
        return np.array(list(self.signals.values()), float).T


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
    return Example(found.signals, np.array(relevant, bool), corpus.size)


def examples(folder, embedder):
    corpus = Corpus([build_index(folder, embedder)])
    fitted, scored, absent = (
        read_queries(path) if (path := folder / f"{name}.jsonl").exists() else []
        for name in ("more_queries", "queries", "absent_queries")
    )
    random.Random(0).shuffle(fitted)
    return {
        "fitted": [example(corpus, query) for query in fitted[:FITTED_PER_SET]],
        "unanswerable": [example(corpus, query, True) for query in fitted[:UNANSWERABLE_PER_SET]],
        "scored": [example(corpus, query) for query in scored],
        "absent": [example(corpus, query) for query in absent],
    }


def pooled(sets, part, power=1.0):
    """Examples, with weights that keep a large set from drowning a small one."""
    chosen = [each for parts in sets for each in parts[part]]
    weights = np.array([len(parts[part]) ** -power for parts in sets for _ in parts[part]])
    return chosen, weights / weights.sum()


def fit_network(sets, decay):
    """Adam on a listwise loss: put the softmax's mass on any relevant candidate."""
    chosen, weights = pooled(sets, "fitted", 0.7)
    weights = weights * [each.relevant.any() for each in chosen]
    width = max(len(each.signals) for each in chosen)
    rows = np.zeros((len(chosen), CANDIDATES, width), np.float32)
    real, relevant = np.zeros((2, len(chosen), CANDIDATES), bool)
    for i in np.flatnonzero(weights):
        count = len(chosen[i].relevant)
        rows[i, :count], real[i, :count] = chosen[i].rows, True
        relevant[i, :count] = chosen[i].relevant
    centre, scale = rows[real].mean(axis=0), rows[real].std(axis=0) + 1e-6
    rows = (rows - centre) / scale

    rng = np.random.default_rng(0)
    hidden, output = rng.normal(0, 0.2, (width, HIDDEN)), rng.normal(0, 0.1, HIDDEN)
    values = [v.astype(np.float32) for v in (np.zeros(width), hidden, np.zeros(HIDDEN), output)]
    direct, hidden, bias, output = values
    means, squares = [0 * v for v in values], [0 * v for v in values]
    for step in range(1, STEPS + 1):
        batch = rng.choice(len(rows), BATCH, p=weights / weights.sum())
        x = rows[batch].reshape(-1, width)
        active = np.maximum(x @ hidden + bias, 0)
        scores = (x @ direct + active @ output).reshape(BATCH, -1)
        mass = (np.exp(scores - scores.max(axis=1, keepdims=True)) + 1e-20) * real[batch]
        right = mass * relevant[batch]
        error = (mass / mass.sum(1)[:, None] - right / right.sum(1)[:, None]).ravel() / BATCH
        back = error[:, None] * output * (active > 0)
        slopes = (
            error @ x + decay[0] * direct,
            x.T @ back + decay[1] * hidden,
            back.sum(axis=0),
            error @ active + decay[1] * output,
        )
        for value, slope, mean, square in zip(values, slopes, means, squares, strict=True):
            mean += 0.1 * (slope - mean)
            square += 0.01 * (slope**2 - square)
            size = np.sqrt(square / (1 - 0.99**step)) + 1e-8
            value -= RATE * (1 - step / STEPS) * mean / (1 - 0.9**step) / size
    used = np.abs(output) > 0.01
    hidden = hidden[:, used] / scale[:, None]
    return Network(direct / scale, hidden, bias[used] - centre @ hidden, output[used])


def study(network, each):
    """The rank of the first relevant tool, how far it trails the best, and the gate's inputs."""
    if not each.signals:
        return np.inf, np.inf, None
    scores = network.scores(each.rows)
    inputs = gate_inputs(each.signals, scores, each.catalog_size)
    if not each.relevant.any():
        return np.inf, np.inf, inputs
    rank = each.relevant[np.argsort(-scores, kind="stable")].argmax() + 1
    return rank, scores.max() - scores[each.relevant].max(), inputs


def fit_gate(sets, network, cost):
    """Logistic regression between queries that were answered and those that can't be."""
    chosen, weights = pooled(sets, "fitted")
    studied = zip((study(network, each) for each in chosen), weights, strict=True)
    hits = [(trail, inputs, weight) for (rank, trail, inputs), weight in studied if rank <= 5]
    trails, good, good_weights = map(np.array, zip(*hits, strict=True))
    pairs = zip(*pooled(sets, "unanswerable"), strict=True)
    misses = [(study(network, each)[2], weight) for each, weight in pairs if each.signals]
    bad, bad_weights = map(np.array, zip(*misses, strict=True))

    x, y = np.concatenate([good, bad]), np.arange(len(good) + len(bad)) < len(good)
    weights = np.concatenate([good_weights, bad_weights])
    ridge, gate = np.diag(0.01 * x.var(axis=0) + 1e-9), np.zeros(x.shape[1])
    for _ in range(20):
        p = 1 / (1 + np.exp(-x @ gate))
        curvature = (x.T * weights * p * (1 - p)) @ x + ridge
        gate -= np.linalg.solve(curvature, (weights * (p - y)) @ x + ridge @ gate)

    def lowest(values, share):
        order = np.argsort(values)
        return values[order][np.searchsorted(good_weights[order].cumsum(), share)]

    return {
        "gate": gate,
        "load": lowest(good @ gate, cost),
        "sure": lowest(good @ gate, (1 - SURE_SHARE) * good_weights.sum()),
        "margin": -lowest(-trails, MARGIN_COST),
    }


def hit_rates(network, parts):
    ranks = np.array([study(network, each)[0] for each in parts["scored"]])
    return 100 * np.array([np.mean(ranks <= 1), np.mean(ranks <= 5)])


def fit(mode, sets):
    network = fit_network(list(sets.values()), DECAY[mode])
    print(f"{mode}: hit@1 and hit@5, then the same with the set left out of the fit")
    table = []
    for name, parts in sets.items():
        others = [other for other in sets.values() if other is not parts]
        blind = fit_network(others, DECAY[mode]) if parts["fitted"] else network
        table.append([*hit_rates(network, parts), *hit_rates(blind, parts)])
        print(f"  {name:16}", np.round(table[-1], 1))
    print(f"  {'mean':16}", np.mean(table, axis=0).round(1))
    signals = next(e.signals for parts in sets.values() for e in parts["fitted"] if e.signals)
    gate = fit_gate(list(sets.values()), network, GATE_COST[mode])
    return {"signals": list(signals), "network": asdict(network), **gate}


def save(weights):
    text = json.dumps(weights, default=lambda array: array.astype(float).round(5).tolist())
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
