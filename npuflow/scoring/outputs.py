"""The task-free measure: the error of each value, against how much that value varies from sample to sample in float.

An output is a table with a column for each kind of value, such as a channel. Each column is judged by itself, so
that large values cannot hide the loss of small ones.
"""

from collections.abc import Iterable

import numpy as np

from npuflow.basics.text import the_output
from npuflow.ir.graph import Array
from npuflow.ir.runtime import Feed
from npuflow.tasks.tallies import Tally, Truth

_FEW_COLUMNS = 16
_QUIET_SCORE = 0.05  # a score that moves by less than this does not matter to any threshold
_HIGH_SCORE = 0.25
_PEAKS = 8
_SILENT_SCORE = 0.01
_CONSTANT = 1e-3  # the spread, as a share of its size, under which a value does not vary
_LOST_CONSTANT = 0.2  # the error, as a share of its size, at which a constant is lost


def as_tables(outputs: Feed, most_values: int) -> Feed:
    """Each output of numbers as rows × columns. Of a large one, evenly spaced rows stand for all."""
    tables = {}
    for name, values in outputs.items():
        if isinstance(values, np.ndarray) and values.dtype.kind in "fiub" and values.size:
            table = _as_table(values)
            step = min(len(table), -(-table.size // most_values)) | 1  # odd, so that it does not follow a map's edge
            rows = table[::step].copy()
            rows[~np.isfinite(rows)] = 0
            tables[name] = rows
    return tables


def _as_table(values: Array) -> Array:
    long = np.squeeze(values)
    if long.ndim < 2:
        return long.reshape(1, -1)
    if long.ndim == 2:
        short, tall = sorted(long.shape)
        is_a_map = short > _FEW_COLUMNS and (tall < 3 * short or (values.ndim == 4 and values.shape[1] == 1))
        return long.reshape(-1, 1) if is_a_map else long if long.shape[1] == short else long.T
    channels_last = long.ndim > 3 or long.shape[0] == long.shape[1] != long.shape[2] or long.shape[2] <= 4
    return long.reshape(-1, long.shape[-1]) if channels_last else long.reshape(len(long), -1).T


class Spread:
    """How much each column of one output varies in the float model."""

    def __init__(self, first: Array) -> None:
        self.shape = first.shape
        self.steady_shape = True
        self._first = first.astype(np.float32)
        self._sums = np.zeros((2, *first.shape), np.float32)  # of the distances from the first, which keeps digits
        self._count = 0
        self._lowest, self._highest = self._first.min(axis=0), self._first.max(axis=0)

    def add(self, table: Array) -> None:
        self.steady_shape &= table.shape == self.shape
        if self.steady_shape:
            self._sums[0] += (moved := table.astype(np.float32) - self._first)
            self._sums[1] += moved * moved
            self._count += 1
            self._lowest = np.minimum(self._lowest, table.min(axis=0))
            self._highest = np.maximum(self._highest, table.max(axis=0))

    @property
    def holds_scores(self) -> bool:
        return bool(self._lowest.min() >= 0 and self._highest.max() <= 1)

    @property
    def is_silent(self) -> bool:
        return self.holds_scores and bool(self._highest.max() < _SILENT_SCORE)

    @property
    def is_constant(self) -> bool:
        variance, size = self._moments()
        return self.steady_shape and bool((variance <= (_CONSTANT / 100) ** 2 * size).all())

    def _moments(self) -> tuple[Array, Array]:
        mean, square = self._sums / max(1, self._count)
        return (square - mean * mean).mean(axis=0, dtype=float), np.square(self._first + mean).mean(axis=0, dtype=float)

    @property
    def score_columns(self) -> Array:
        """Those that stay between 0 and 1. In a short table that may be chance, unless all of them do."""
        within = (self._lowest >= 0) & (self._highest <= 1)
        return np.asarray(within & (self.holds_scores or self.shape[0] > _FEW_COLUMNS))

    def ruinous_error(self) -> Array:
        """For each column, the mean squared error at which nothing of it is left."""
        variance, size = self._moments()
        ruinous = np.where(variance > _CONSTANT**2 * size, variance, _LOST_CONSTANT**2 * size)
        quiet = self.score_columns & (self._highest - self._lowest < _QUIET_SCORE) & (self._highest.max() > _HIGH_SCORE)
        # A column of nothing but zeros is held to the size of the others.
        return np.where(quiet, _QUIET_SCORE**2, np.where(ruinous > 0, ruinous, max(ruinous.mean(), 1e-30)))


def spreads_of(samples: Iterable[Feed]) -> dict[str, Spread]:
    """From the tables of each sample."""
    spreads: dict[str, Spread] = {}
    for tables in samples:
        for name, table in tables.items():
            if name not in spreads:
                spreads[name] = Spread(table)
            spreads[name].add(table)
    return spreads


class OutputAgreement(Tally):
    """100 means no error, and 0 an error as large as the variation. The worst columns weigh most."""

    def __init__(self, name: str, spread: Spread) -> None:
        self.metric = the_output(name)
        self._ruinous = spread.ruinous_error()
        self._scores = spread.score_columns
        self._errors: list[Array] = []
        self._peaks: list[tuple[float, float]] = []

    def __len__(self) -> int:
        return len(self._errors)

    def add(self, result: Array, truth: Truth) -> None:
        self._errors.append(self.errors(result, truth.result))
        self._peaks.append(self._peak_error(result, truth.result))

    def _peak_error(self, table: Array, exact: Array) -> tuple[float, float]:
        """The squared error of the highest scores, and their square. They are too few to show in any column's mean."""
        if table.shape != exact.shape or exact.dtype.kind != "f" or not self._scores.any():
            return 0, 0
        wanted, given = exact[:, self._scores].ravel(), table[:, self._scores].ravel()
        highest = np.argpartition(wanted, -min(_PEAKS, len(wanted)))[-_PEAKS:]
        highest = highest[wanted[highest] > _QUIET_SCORE]
        return float(np.square(given[highest] - wanted[highest]).sum()), float(np.square(wanted[highest]).sum())

    def errors(self, table: Array, exact: Array) -> Array:
        """For each column, as a share of the error that ruins it. Whole numbers are right or wrong."""
        if table.shape != exact.shape:
            return np.ones(exact.shape[1])
        if exact.dtype.kind != "f":
            return np.asarray((np.rint(table.astype(float)) != exact).mean(axis=0))
        return np.asarray(np.square(table - exact, dtype=np.float32).mean(axis=0) / self._ruinous)

    def points(self, weights: Array) -> Array:
        lost = np.minimum(weights @ np.array(self._errors) / weights.sum(axis=1, keepdims=True), 1)
        error, size = (weights @ np.array(self._peaks)).T
        of_peaks = np.minimum(error / np.maximum(size, 1e-12), 1)
        return np.asarray(100 * (1 - np.maximum(np.sqrt(np.square(lost).mean(axis=1)), of_peaks)))
