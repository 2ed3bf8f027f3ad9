"""Cut a sequence of layers into contiguous stages so that the slowest is as fast as it can be."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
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

    def rows(self) -> Iterator[tuple[Floats, Floats]]:
        """For each start, the time and the crossing bytes of the stage that ends at each later position."""
        count = len(self.times_ms)
        elapsed = np.concatenate([[0], np.cumsum(self.times_ms)])
        sent = np.zeros(count + 1)
        made = defaultdict(list)
        for tensor in self.tensors:
            sent[tensor.producer + 1 : tensor.readers[-1] + 1] += tensor.size
            made[tensor.producer].append(tensor)
        live: list[Tensor] = []
        for start in range(count):
            received = np.zeros(count + 1)
            for tensor in live:
                received[tensor.readers[bisect_left(tensor.readers, start)] + 1] += tensor.size
            crossing = (np.cumsum(received) + sent)[start + 1 :]
            yield elapsed[start + 1 :] - elapsed[start] + crossing / self.bytes_per_ms, crossing
            for tensor in made[start]:
                sent[start + 1 : tensor.readers[-1] + 1] -= tensor.size
            live = [tensor for tensor in (*live, *made[start]) if tensor.readers[-1] > start]


# Given a start and the crossing bytes for each later end, says which of those stages may be used.
Allowed = Callable[[int, Floats], NDArray[np.bool_]]


def best_spans(chain: Chain, devices: int, allowed: Allowed | None = None) -> list[Span] | None:
    """Exact, by dynamic programming. It uses no more devices than help; None when no split is allowed."""
    count = len(chain.times_ms)
    devices = min(devices, count)
    best = np.full((devices + 1, count + 1), np.inf)
    previous = np.zeros((devices + 1, count + 1), int)
    best[0, 0] = 0
    for start, (times, crossing) in enumerate(chain.rows()):
        usable = np.where(allowed(start, crossing), times, np.inf) if allowed else times
        offered = np.maximum(best[:-1, start, None], usable)
        better = offered < best[1:, start + 1 :]
        best[1:, start + 1 :][better] = offered[better]
        previous[1:, start + 1 :][better] = start
    slowest = best[:, count].min()
    if not np.isfinite(slowest):
        return None
    bounds = [count]
    for used in range(int(np.argmax(best[:, count] <= slowest * (1 + 1e-12))), 0, -1):
        bounds.append(int(previous[used, bounds[-1]]))
    return list(pairwise(reversed(bounds)))
