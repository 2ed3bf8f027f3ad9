"""How often the first class is the right one, or the float model's."""

import numpy as np

from npuflow.ir.graph import Array
from npuflow.runtime.results import Classes
from npuflow.tasks.tallies import Share, Tally, Truth

_TELLING_CONFIDENCE = 0.3  # below this, the scores are no probabilities, and only the same class counts


class TopOne(Tally):
    metric = "top-1"

    def __init__(self) -> None:
        self._ranks: list[int] = []

    def __len__(self) -> int:
        return len(self._ranks)

    def add(self, result: Classes, truth: Truth) -> None:
        places = np.flatnonzero(result.class_ids == truth.result.class_ids[0])
        self._ranks.append(int(places[0]) if places.size else len(result.class_ids) + 5)

    def points(self, weights: Array) -> Array:
        return np.asarray(100 * (weights @ (np.array(self._ranks) == 0)) / weights.sum(axis=1))

    def other_metrics(self) -> dict[str, float]:
        return {"top-5": 100 * float(np.mean(np.array(self._ranks) < 5))}


def _credit(result: Classes, believed: Classes) -> tuple[float, float]:
    """A choice counts with the float model's own probability for it, so swapping a near tie costs little."""
    return float(believed.scores[believed.class_ids == result.class_ids[0]].sum()), float(believed.scores[0])


def class_credit(result: Classes, believed: Classes) -> dict[int, tuple[float, float]]:
    return {int(believed.class_ids[0]): _credit(result, believed)} if believed.scores[0] > 0 else {}


class TopOneAgreement(Share):
    def __init__(self) -> None:
        super().__init__("top-1 agreement", _credit)
        self._same = TopOne()

    def add(self, result: Classes, truth: Truth) -> None:
        super().add(result, truth)
        self._same.add(result, truth)

    def points(self, weights: Array) -> Array:
        confidence = np.mean([possible for _, possible in self._credits])
        return super().points(weights) if confidence >= _TELLING_CONFIDENCE else self._same.points(weights)

    def other_metrics(self) -> dict[str, float]:
        return {"same top-1": self._same.score()}
