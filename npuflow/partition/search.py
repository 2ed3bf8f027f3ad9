"""Cut a sequence of layers into contiguous stages so that the slowest is as fast as it can be."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Span = tuple[int, int]


@dataclass(frozen=True)
class Tensor:
    producer: int
    readers: Sequence[int]
    """In ascending order."""
    size: float


@dataclass(frozen=True)
class Chain:
    """A stage takes its layers' time, plus receiving each tensor from earlier stages and sending each to later ones."""

    times_ms: Sequence[float]
    tensors: Sequence[Tensor]
    bytes_per_ms: float

    def crossing(self, span: Span) -> tuple[float, float]:
        """Bytes in and bytes out."""
        start, end = span
        received = (
            item for item in self.tensors if item.producer < start and any(start <= at < end for at in item.readers)
        )
        sent = (item for item in self.tensors if start <= item.producer < end <= item.readers[-1])
        return sum(item.size for item in received), sum(item.size for item in sent)

    def crossing_steps(self) -> tuple[Floats, dict[int, list[tuple[int, float]]]]:
        """How a stage's crossing bytes change at each end when it starts at 0, and what each later start alters."""
        steps = np.zeros(len(self.times_ms) + 1)
        changes: dict[int, list[tuple[int, float]]] = defaultdict(list)
        for tensor in self.tensors:
            steps[tensor.producer + 1] += tensor.size
            steps[tensor.readers[-1] + 1] -= tensor.size
            # A stage that starts after the producer does not send the tensor, but receives it for its next reader.
            changes[tensor.producer + 1] += [(tensor.producer + 1, -tensor.size), (tensor.readers[-1] + 1, tensor.size)]
            for passed, reader in pairwise((tensor.producer, *tensor.readers)):
                changes[passed + 1].append((reader + 1, tensor.size))
        return steps, dict(changes)


# Given a start, some later ends and the crossing bytes for each, says which of those stages may be used.
Allowed = Callable[[int, slice, Floats], NDArray[np.bool_]]

_ROUNDING = 1 + 1e-9


def best_spans(chain: Chain, devices: int, allowed: Allowed | None = None) -> list[Span] | None:
    """Exact, by dynamic programming. It uses no more devices than help; None when no split is allowed.

    A ceiling on the slowest stage leaves few places for each cut. It starts low, and rises until a split is under it.
    """
    search = _Search(chain, min(devices, len(chain.times_ms)), allowed)
    total = search.elapsed[-1]
    highest = total + sum(tensor.size for tensor in chain.tensors) / chain.bytes_per_ms
    margin = total / len(chain.times_ms)
    while margin > 0 and search.floor + margin < highest:
        if spans := search.under(search.floor + margin):
            return spans
        margin *= 4
    return search.under(highest + 1)


class _Search:
    def __init__(self, chain: Chain, devices: int, allowed: Allowed | None) -> None:
        self.chain = chain
        self.devices = devices
        self.allowed = allowed
        self.elapsed = np.concatenate([[0], np.cumsum(chain.times_ms)])
        self.floor = max(float(self.elapsed[-1]) / devices, *chain.times_ms) / _ROUNDING  # no split is faster
        self.steps, self.changes = chain.crossing_steps()

    def under(self, ceiling: float) -> list[Span] | None:
        """The best split, if its slowest stage is within the ceiling."""
        elapsed = self.elapsed.tolist()
        count = len(elapsed) - 1
        bound = ceiling * _ROUNDING
        # For each number of devices used: the first end from which the other devices can do the rest.
        first_end = [bisect_left(elapsed, elapsed[-1] - left * bound) for left in range(self.devices, -1, -1)]
        best = np.full((self.devices + 1, count + 1), np.inf)
        previous = np.zeros((self.devices + 1, count + 1), int)
        best[0, 0] = 0
        steps = self.steps.copy()
        reached = 0
        for start in range(count):
            if start > reached:
                break
            for end, size in self.changes.get(start, ()):
                steps[end] += size
            counts = self._useful_counts(best[:-1, start], bound)
            if not counts:
                continue
            ends = slice(start + 1, bisect_right(elapsed, elapsed[start] + bound))
            crossing = steps[ends].cumsum()
            times = self.elapsed[ends] - elapsed[start] + crossing / self.chain.bytes_per_ms
            if self.allowed:
                times[~self.allowed(start, ends, crossing)] = np.inf
            reached = max(reached, ends.stop - 1)
            for used in counts:
                window = slice(max(ends.start, first_end[used + 1]), ends.stop)
                offered = np.maximum(best[used, start], times[window.start - ends.start :])
                better = offered < best[used + 1, window]
                np.copyto(best[used + 1, window], offered, where=better)
                np.copyto(previous[used + 1, window], start, where=better)
        slowest = best[:, count].min()
        if slowest > ceiling:
            return None
        bounds = [count]
        for used in range(int(np.argmax(best[:, count] <= slowest * (1 + 1e-12))), 0, -1):
            bounds.append(int(previous[used, bounds[-1]]))
        return list(pairwise(reversed(bounds)))

    def _useful_counts(self, slowest: Floats, bound: float) -> list[int]:
        """The numbers of devices worth going on from. More devices must be faster, in a way that can still matter."""
        counts = []
        to_beat = math.inf
        for used in (slowest <= bound).nonzero()[0].tolist():
            if (time := max(slowest[used], self.floor)) < to_beat:
                counts.append(used)
                to_beat = time
        return counts
