"""The second stage of ranking: weighs the signals."""

from dataclasses import dataclass

from toolcrib_search.signals import Signals


@dataclass(frozen=True, slots=True)
class Verdict:
    scores: list[float]
    signals: Signals

    def why(self, i: int) -> dict[str, float]:
        return {name: float(self.signals[name][i]) for name in ("words", "name covered")}

    def worth_loading(self, i: int) -> bool:
        return self.scores[i] > max(max(self.scores) / 2, 3)

    def sure(self, i: int) -> bool:
        return self.scores[i] == max(self.scores) and self.worth_loading(i)


def judge(signals: Signals) -> Verdict:
    words = 4 * signals["words against best"] + signals["name covered"]
    return Verdict((words + 12 * signals.get("meaning", 0)).tolist(), signals)
