"""Measures of which vectors lie next to which."""

from typing import Any

import numpy as np

from npuflow.ir.graph import Array
from npuflow.runtime.results import Embedding
from npuflow.tasks.tallies import Tally, Truth, percent

_STILL_NEAR = 5  # the float model's nearest must be among so many
_MOST_PAIRED = 4000


def _unit(result: Embedding) -> Array:
    return np.asarray(result.vector / max(float(np.linalg.norm(result.vector)), 1e-30), np.float32)


def cosine_credit(result: Embedding, exact: Embedding) -> tuple[float, float]:
    return max(0.0, min(1.0, float(_unit(result) @ _unit(exact)))), 1


def _cosines_of(row: int, vectors: Array) -> Array:
    cosines = vectors @ vectors[row]
    cosines[row] = -np.inf
    return np.asarray(cosines)


class _OverAll(Tally):
    """Each sample's credit depends on all the others, so it is worked out when it is asked for."""

    def __init__(self) -> None:
        self.vectors: list[Array] = []
        self._credits = np.zeros((0, 2))

    def __len__(self) -> int:
        return len(self.vectors)

    def _work_out(self, vectors: Array) -> list[tuple[bool, bool]]:
        raise NotImplementedError

    def credits(self) -> Array:
        if len(self._credits) != len(self):
            self._credits = np.array(self._work_out(np.array(self.vectors)), float)
        return self._credits

    def points(self, weights: Array) -> Array:
        return percent(weights, self.credits())

    def telling(self) -> Array:
        return np.asarray(self.credits()[:, 1] > 0)


class Neighbours(_OverAll):
    """Vectors with much in common keep a high cosine to float, even when all that told them apart is lost."""

    metric = "the nearest neighbours"

    def __init__(self) -> None:
        super().__init__()
        self._exact: list[Array] = []

    def add(self, result: Embedding, truth: Truth) -> None:
        self.vectors.append(_unit(result))
        self._exact.append(_unit(truth.result))

    def _work_out(self, vectors: Array) -> list[tuple[bool, bool]]:
        exact = np.array(self._exact)

        def stays(row: int) -> bool:
            before, after = _cosines_of(row, exact), _cosines_of(row, vectors)
            copies = np.count_nonzero(before >= before.max() - 1e-6)
            return bool(np.count_nonzero(after >= after[before.argmax()]) < _STILL_NEAR + copies)

        return [(stays(row), True) for row in range(len(vectors))]


class RankOne(_OverAll):
    """Whether the nearest other picture shows the same identity."""

    metric = "rank-1"

    def __init__(self) -> None:
        super().__init__()
        self._identities: list[int] = []
        self._exact = self

    def add(self, result: Embedding, truth: Truth) -> None:
        self.vectors.append(_unit(result))
        self._identities.append(truth.result)

    def compare_with(self, exact: Any) -> None:
        self._exact = exact

    def _work_out(self, vectors: Array) -> list[tuple[bool, bool]]:
        identities = np.array(self._identities)
        has_a_mate = np.bincount(identities)[identities] > 1
        nearest = [_cosines_of(row, vectors).argmax() for row in range(len(vectors))]
        return list(zip((identities[nearest] == identities) & has_a_mate, has_a_mate, strict=True))

    def _pairs(self) -> tuple[Array, Array]:
        """The cosines of pairs of one identity, and of two, both sorted."""
        vectors, identities = np.array(self.vectors[:_MOST_PAIRED]), np.array(self._identities[:_MOST_PAIRED])
        cosines, same = vectors @ vectors.T, identities[:, None] == identities
        return np.sort(cosines[np.triu(same, 1)]), np.sort(cosines[np.triu(~same, 1)])

    def other_metrics(self) -> dict[str, float]:
        """At the threshold where the float model makes the two kinds of error equally often."""
        same, others = self._exact._pairs()
        if not len(same) or not len(others):
            return {}
        accepted = 1 - np.searchsorted(others, same) / len(others)
        threshold = same[np.abs(np.arange(len(same)) / len(same) - accepted).argmin()]
        same, others = self._pairs()
        return {
            "false accepts in %": 100 * float(np.mean(others >= threshold)),
            "false rejects in %": 100 * float(np.mean(same < threshold)),
        }
