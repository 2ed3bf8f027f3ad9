"""How far other samples could move a measured loss."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from npuflow.ir.graph import Array
from npuflow.tasks.tallies import Tally

_RESAMPLES = 200
_RESAMPLED_AT_ONCE = 20_000  # resamples × samples
_Z_95 = 1.96
_USUAL_ACCURACY = 0.5  # what is taken to be at stake in a sample, where no labels say
_MOST_SAMPLES = 1_000_000


@dataclass(frozen=True)
class Estimate:
    """A loss, and what its 95% interval is made of."""

    drop: float
    noise: float
    """From resampling the scenes, with both models' results paired."""
    scenes: int
    telling: int
    """The scenes that could have shown a loss."""
    reference: float
    """The float model's score."""
    per_point: float
    labelled: bool

    def margin(self, growth: float = 1) -> float:
        """With `growth` times as many samples."""
        return math.hypot(self.noise / math.sqrt(growth), self._unseen(self.telling * growth))

    def high(self, growth: float = 1) -> float:
        if self.labelled:
            return min(100.0, self.drop + self.margin(growth))
        # Agreement allows more points than accuracy, but a sample that is wholly lost costs as much in both.
        lost_samples = self._unseen(self.scenes * growth) * self.per_point * _USUAL_ACCURACY
        measured = self.drop + self.noise / math.sqrt(growth)
        return min(100.0, max(measured, self._unseen(self.telling * growth), lost_samples))

    def _unseen(self, count: float) -> float:
        """What samples may lose that fail wholly, though none of `count` did."""
        share = 1 - 0.05 ** (1 / count) if count else 1
        return float(share * abs(self.reference) * min(1, self.per_point))

    @property
    def low(self) -> float:
        """A loss of agreement cannot be negative, so its interval is even in ratio and not in points."""
        return self.drop - self.margin() if self.labelled else self.drop**2 / (abs(self.drop) + self.margin() or 1)

    def scenes_to_rule_out(self, limit: float) -> int | None:
        """How many scenes like these would bring the interval under the limit."""
        count = self.scenes
        while count < _MOST_SAMPLES and self.telling:
            if self.high(count / self.scenes) < limit:
                return count
            count += max(1, count // 50)
        return None


def estimate_loss(tally: Tally, exact: Tally | None, scenes: Sequence[int], per_point: float = 1) -> Estimate:
    """`exact` has the float model's results on labels. Samples of one scene are drawn together."""
    _, scene_of = np.unique(scenes[: len(tally)], return_inverse=True)
    telling = len(np.unique(scene_of[tally.telling()]))
    reference = exact.score() if exact else 100.0
    drops = [(exact.points(weights) if exact else 100) - tally.points(weights) for weights in _resamples(scene_of)]
    return Estimate(
        drop=reference - tally.score() if telling else 0,
        noise=_Z_95 * float(np.concatenate(drops).std()),
        scenes=int(scene_of.max()) + 1,
        telling=telling,
        reference=reference,
        per_point=per_point,
        labelled=exact is not None,
    )


def _resamples(scene_of: Array) -> Iterator[Array]:
    count = int(scene_of.max()) + 1
    random = np.random.default_rng(0)
    at_once = max(1, _RESAMPLED_AT_ONCE // len(scene_of))
    for done in range(0, _RESAMPLES, at_once):
        drawn = random.multinomial(count, np.full(count, 1 / count), min(at_once, _RESAMPLES - done))
        yield drawn.astype(np.float32)[:, scene_of]
