"""How closely one tensor follows another, summed over samples."""

import math
from dataclasses import dataclass, field

import numpy as np

from npuflow.ir.graph import Array
from npuflow.ir.runtime import Feed

EXACT_DB = 150.0  # stands for no error at all, which JSON cannot write as infinity
_BLOCK = 2**15


@dataclass
class Agreement:
    signal: float = 0
    noise: float = 0
    other: float = 0
    per_sample: list[tuple[float, float]] = field(default_factory=list)
    """The signal and the noise of each."""

    def add(self, exact: Array, approximate: Array) -> None:
        left, right = np.ravel(exact), np.ravel(approximate)
        if left.shape != right.shape:  # a selection that depends on the values picked differently
            right = np.zeros_like(left)
        signal, other, noise = _squares(left, right)
        if not math.isfinite(signal + other + noise):
            usable = np.isfinite(left)
            signal, other, noise = _squares(left[usable], np.nan_to_num(right[usable], posinf=0, neginf=0))
        self.per_sample.append((signal, noise))
        self.signal += signal
        self.noise += noise
        self.other += other

    @property
    def snr_db(self) -> float | None:
        if not self.signal:
            return None
        return min(EXACT_DB, 10 * math.log10(self.signal / self.noise)) if self.noise else EXACT_DB

    @property
    def margin_db(self) -> float | None:
        """Two standard errors of the SNR, from how much the samples differ."""
        count = len(self.per_sample)
        if count < 2 or not self.signal or not self.noise:
            return None
        spread = sum((noise / self.noise - signal / self.signal) ** 2 for signal, noise in self.per_sample)
        return 2 * 10 / math.log(10) * math.sqrt(spread * count / (count - 1))

    @property
    def cosine(self) -> float | None:
        product = (self.signal + self.other - self.noise) / 2
        return min(1.0, product / math.sqrt(self.signal * self.other)) if self.signal and self.other else None


@np.errstate(invalid="ignore")
def _squares(left: Array, right: Array) -> list[float]:
    """The sum of the squares of each, and of their difference. Blocks in double precision stay in the cache."""
    sums = np.zeros(3)
    for start in range(0, left.size, _BLOCK):
        first, second = (values[start : start + _BLOCK].astype(np.float64) for values in (left, right))
        # Not np.dot: its threads would keep spinning on the cores that onnxruntime needs.
        sums += [np.einsum("i,i", values, values) for values in (first, second, first - second)]
    return list(map(float, sums))


def add_outputs(agreements: dict[str, Agreement], exact: Feed, approximate: Feed) -> None:
    """Add one sample to the agreement of each output that is an array."""
    for name, values in exact.items():
        if isinstance(values, np.ndarray):
            agreements[name].add(values, approximate[name])
