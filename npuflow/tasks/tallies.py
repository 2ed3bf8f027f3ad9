"""A tally keeps a few numbers for each sample, so that a score can be worked out again on resampled samples."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from npuflow.ir.graph import Array

_FEWEST_SAMPLES_OF_A_CLASS = 3


@dataclass(frozen=True)
class Truth:
    """What one sample's result is judged against: its labels, or the float model's result."""

    result: Any
    crowd: Array | None = None
    ignored: Array | None = None
    """Objects that count neither way. Unlike a crowd, each excuses one detection only."""
    areas: Array | None = None
    """Of the objects, where the labels give them."""


class Tally:
    metric: str

    def add(self, result: Any, truth: Truth) -> None:
        raise NotImplementedError

    def __len__(self) -> int:
        raise NotImplementedError

    def points(self, weights: Array) -> Array:
        """The score for each row of weights, which say how often each sample counts."""
        raise NotImplementedError

    def score(self) -> float:
        return float(self.points(np.ones((1, len(self))))[0])

    def telling(self) -> Array:
        """For each sample, whether it could have shown a loss."""
        return np.ones(len(self), bool)

    def compare_with(self, exact: Any) -> None:
        """For a tally that needs the float model's, on the same labels."""

    def other_metrics(self) -> dict[str, float]:
        return {}

    def per_class(self) -> dict[int, float]:
        return {}


class Share(Tally):
    """The credit that all samples earned, out of what they could have. `credit` gives both for one sample."""

    def __init__(self, metric: str, credit: Callable[[Any, Any], tuple[float, float]]) -> None:
        self.metric = metric
        self._credit = credit
        self._credits: list[tuple[float, float]] = []

    def __len__(self) -> int:
        return len(self._credits)

    def add(self, result: Any, truth: Truth) -> None:
        self._credits.append(self._credit(result, truth.result))

    def points(self, weights: Array) -> Array:
        return percent(weights, np.array(self._credits))

    def telling(self) -> Array:
        return np.asarray(np.array(self._credits)[:, 1] > 0)


class WeakestClass(Tally):
    """As `Share`, for the class that fares worst. A mean over all would hide the loss of a rare one."""

    def __init__(
        self, label: Callable[[int], str], credits: Callable[[Any, Any], Mapping[int, tuple[float, float]]]
    ) -> None:
        self.metric = "the weakest class"
        self._label = label
        self._credits_of = credits
        self._by_class: dict[int, dict[int, tuple[float, float]]] = {}
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def add(self, result: Any, truth: Truth) -> None:
        for class_id, credit in self._credits_of(result, truth.result).items():
            self._by_class.setdefault(class_id, {})[self._count] = credit
        self._count += 1

    def points(self, weights: Array) -> Array:
        return percent(weights, self._weakest())

    def telling(self) -> Array:
        return np.asarray(self._weakest()[:, 1] > 0)

    def _weakest(self) -> Array:
        def surely_lost(class_id: int) -> float:
            """A loss in few samples may be chance, so it counts for less."""
            earned, possible = np.sum(list(self._by_class[class_id].values()), axis=0)
            return float(1 - earned / possible - 0.7 / np.sqrt(len(self._by_class[class_id])))

        credits = np.zeros((self._count, 2))
        if seen := [key for key, own in self._by_class.items() if len(own) >= _FEWEST_SAMPLES_OF_A_CLASS]:
            weakest = max(seen, key=surely_lost)
            self.metric = f"the class {self._label(weakest)}"
            credits[list(self._by_class[weakest])] = list(self._by_class[weakest].values())
        return credits


def percent(weights: Array, credits: Array) -> Array:
    earned, possible = (weights @ credits).T
    return np.asarray(100 * np.where(possible > 0, earned / np.maximum(possible, 1e-12), 1))
