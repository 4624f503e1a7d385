"""The second stage of ranking: a small network weighs the signals, and a gate may decline.

`scripts/fit_ranking.py` fits `weights.json`. Its inputs measure how a query and a tool match,
never which words they use, so it holds nothing about any catalog.
"""

import json
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toolcrib_search.signals import Signals

Array = NDArray[Any]

_REASONS = 4
_SURE_WITHIN = 1.0
_COVERED = 0.9
# Few on purpose: given more, the gate learnt quirks of how its negative examples are made.
_GATE_SIGNALS = ("query covered", "query length")


@dataclass(frozen=True, slots=True)
class Network:
    """A linear score plus one hidden layer."""

    direct: Array
    hidden: Array
    bias: Array
    output: Array

    def scores(self, rows: Array) -> Array:
        active = np.maximum(rows @ self.hidden + self.bias, 0)
        return np.asarray(rows @ self.direct + active @ self.output)

    def slopes(self, rows: Array) -> Array:
        active = rows @ self.hidden + self.bias > 0
        return np.asarray(self.direct + (active * self.output) @ self.hidden.T)


@dataclass(frozen=True, slots=True)
class Verdict:
    scores: list[float]
    load_from: float
    """The least score that is worth loading; infinite when nothing fits."""
    sure_from: float
    _names: list[str]
    _shares: Array

    def why(self, i: int) -> dict[str, float]:
        """The signals that did most to set this candidate above or below the average one."""
        shares = self._shares[i].tolist()
        strongest = np.argsort(-np.abs(self._shares[i]), kind="stable")[:_REASONS]
        return {self._names[j]: round(shares[j], 2) for j in strongest if shares[j]}


def judge(signals: Signals, catalog_size: int) -> Verdict:
    network, fitted = _fitted("hybrid" if "meaning" in signals else "words")
    names = fitted["signals"]
    rows = np.array([signals[name] for name in names], float).T
    scores = network.scores(rows).round(4)
    fit = gate_inputs(signals, scores, catalog_size) @ fitted["gate"]
    best = float(scores.max())
    # Words that every tool shares weigh nothing, yet a tool that has them all still fits.
    fits = fit >= fitted["load"] or signals["query covered"][scores.argmax()] >= _COVERED
    return Verdict(
        scores.tolist(),
        best - fitted["margin"] if fits else np.inf,
        best - _SURE_WITHIN if fit >= fitted["sure"] else np.inf,
        names,
        network.slopes(rows) * (rows - (rows.mean(axis=0) if len(rows) > 1 else 0)),
    )


def gate_inputs(signals: Signals, scores: Array, catalog_size: int) -> Array:
    """What tells whether anything fits. A large catalog has better matches by chance alone."""
    leaders = np.exp(scores - scores.max())
    leaders /= leaders.sum()
    strength = signals["meaning"].max() if "meaning" in signals else signals["words"].max()
    evidence = [signals[name] @ leaders for name in _GATE_SIGNALS]
    return np.array([strength, *evidence, np.log(max(catalog_size, 100)), 1])


@cache
def _fitted(mode: str) -> tuple[Network, dict[str, Any]]:
    fitted = json.loads(files("toolcrib_search").joinpath("weights.json").read_bytes())[mode]
    return Network(**{name: np.array(value) for name, value in fitted["network"].items()}), fitted
