"""The second stage of ranking: a weighted sum of the signals, and a gate that may decline.

`scripts/fit_ranking.py` fits `weights.json`. Its inputs measure how a query and a tool match,
never which words they use, so it holds nothing about any catalog.
"""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import numpy as np
from numpy.typing import NDArray

from toolcrib_search.candidates import Candidates

_REASONS = 4
_SURE_WITHIN = 1.0
_COVERED = 0.9
_GATE_SIGNALS = ("query covered", "name and query covered", "phrases in opening")


@dataclass(frozen=True, slots=True, kw_only=True)
class Weights:
    signals: Mapping[str, float]
    gate: Mapping[str, float]
    load: float
    """The least that the gate must give for anything to load."""
    sure: float
    """The same, for loading before anyone has asked."""
    margin: float
    """How far a tool may trail the best, and still load."""


@dataclass(frozen=True, slots=True)
class Verdict:
    scores: list[float]
    reasons: list[dict[str, float]]
    """The signals that did most to set each candidate above or below the average one."""
    load_from: float
    """The least score that is worth loading; infinite when nothing fits."""
    sure_from: float


def judge(candidates: Candidates, catalog_size: int) -> Verdict:
    signals = candidates.signals
    weights = _fitted("words" if candidates.ranking == "words" else "hybrid")
    shares = np.array([weight * signals[name] for name, weight in weights.signals.items()]).T
    scores = shares.sum(axis=1).round(4)
    inputs = gate_inputs(candidates, scores, catalog_size)
    fit = sum(weight * inputs[name] for name, weight in weights.gate.items())
    best = float(scores.max())
    # Words that every tool shares weigh nothing, yet a tool that has them all still fits.
    fits = fit >= weights.load or signals["query covered"][scores == best].max() >= _COVERED
    return Verdict(
        scores.tolist(),
        _reasons(list(weights.signals), shares),
        best - weights.margin if fits else math.inf,
        best - _SURE_WITHIN if fit >= weights.sure else math.inf,
    )


def gate_inputs(
    candidates: Candidates, scores: NDArray[np.float64], catalog_size: int
) -> dict[str, float]:
    """What tells whether anything fits. Given more, the gate learns quirks of its examples."""
    signals, leaders = candidates.signals, np.exp(scores - scores.max())
    leaders /= leaders.sum()
    strength = signals["meaning"] if "meaning" in signals else np.log1p(signals["words"])
    return {
        "best match": float(strength.max()),
        **{name: float(signals[name] @ leaders) for name in _GATE_SIGNALS},
        "query length": math.log1p(candidates.query_terms),
        "catalog size": math.log(max(catalog_size, 100)),  # more tools match better by chance
        "constant": 1.0,
    }


def _reasons(names: list[str], shares: NDArray[np.float64]) -> list[dict[str, float]]:
    shares = (shares - shares.mean(axis=0) if len(shares) > 1 else shares).round(2)
    strongest = np.argsort(-np.abs(shares), kind="stable")[:, :_REASONS]
    rows = zip(shares.tolist(), strongest.tolist(), strict=True)
    return [{names[i]: row[i] for i in chosen if row[i]} for row, chosen in rows]


@cache
def _fitted(mode: str) -> Weights:
    text = files("toolcrib_search").joinpath("weights.json").read_bytes()
    return Weights(**json.loads(text)[mode])
