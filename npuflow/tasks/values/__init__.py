"""Numbers that each stand alone: regression, or several labels at once."""

import numpy as np

from npuflow.basics.errors import InputError
from npuflow.basics.text import plural
from npuflow.ir.graph import Array
from npuflow.runtime.results import Values
from npuflow.tasks.record import Measure, Task
from npuflow.tasks.tallies import Tally, Truth


class _EachValue(Tally):
    """Labels of 0 and 1 alone get each one's average precision. Any others get the error, against their spread."""

    def __init__(self) -> None:
        self.metric = "value accuracy"
        self._given: list[Array] = []
        self._true: list[Array] = []
        self._all_flags = True

    def __len__(self) -> int:
        return len(self._true)

    def add(self, result: Values, truth: Truth) -> None:
        if len(result.values) != len(truth.result):
            count = plural(len(truth.result), "number")
            raise InputError(f"The labels have {count} for each image, and the model gives {len(result.values)}.")
        self._given.append(result.values)
        self._true.append(np.array(truth.result))
        self._all_flags &= set(truth.result) <= {0, 1}
        self.metric = "label AP" if self._all_flags else "value accuracy"

    def points(self, weights: Array) -> Array:
        table = self._by_value(weights)
        return np.asarray(np.nansum(table, axis=0) / np.maximum(1, np.isfinite(table).sum(axis=0)))

    def per_class(self) -> dict[int, float]:
        return {at: float(own) for at, (own,) in enumerate(self._by_value(np.ones((1, len(self))))) if np.isfinite(own)}

    def other_metrics(self) -> dict[str, float]:
        return {} if self._all_flags else {"mean error": float(np.abs(np.subtract(self._given, self._true)).mean())}

    def _by_value(self, weights: Array) -> Array:
        measure = _average_precision if self._all_flags else _error_against_spread
        columns = zip(np.transpose(self._given), np.transpose(self._true), strict=True)
        return np.array([100 * measure(given, true, weights) for given, true in columns])


def _average_precision(scores: Array, true: Array, weights: Array) -> Array:
    """Samples with equal scores are taken together, so that a tie earns nothing by its order."""
    order = np.argsort(-scores)
    ends = np.flatnonzero(np.r_[np.diff(scores[order]) != 0, True])
    seen, right = ((weights * own)[:, order].cumsum(axis=1)[:, ends] for own in (1, true))
    earned = (np.diff(right, axis=1, prepend=0) * right / np.maximum(seen, 1)).sum(axis=1)
    return np.where(right[:, -1] > 0, earned / np.maximum(right[:, -1], 1), np.nan)


def _error_against_spread(given: Array, true: Array, weights: Array) -> Array:
    """1 for no error, and 0 for that of always giving the mean."""
    spread = np.abs(true - true.mean()).mean()
    errors = weights @ np.abs(given - true) / weights.sum(axis=1)
    return np.maximum(0, 1 - errors / spread) if spread else np.full(len(weights), np.nan)


TASK = Task(
    labels=["numbers"],
    unit="a point of AP, or an error of 1% of a value's spread",
    labelled=Measure(lambda _: _EachValue()),
    truth=lambda example, *_: Truth(example.numbers),
    counted="value",
    # An error of 7% of the spread. It adds a point to that of a model whose own is a quarter of the spread.
    outputs_per_point=0.5,
    samples_to_tell=16,
)
