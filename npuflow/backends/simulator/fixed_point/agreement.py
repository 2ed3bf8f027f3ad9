"""How closely one tensor follows another, summed over samples."""

import math
from dataclasses import dataclass, field

import numpy as np

from npuflow.ir.graph import Array
from npuflow.ir.runtime import Feed

EXACT_DB = 150.0  # stands for no error at all, which JSON cannot write as infinity


@dataclass
class Agreement:
    signal: float = 0
    noise: float = 0
    other: float = 0
    product: float = 0
    per_sample: list[tuple[float, float]] = field(default_factory=list)
    """The signal and the noise of each."""

    def add(self, exact: Array, approximate: Array) -> None:
        left, right = (np.asarray(values, np.float64).ravel() for values in (exact, approximate))
        if left.shape != right.shape:  # a selection that depends on the values picked differently
            right = np.zeros_like(left)
        if not (np.isfinite(left).all() and np.isfinite(right).all()):
            usable = np.isfinite(left)
            left = left[usable]
            right = np.nan_to_num(right[usable], posinf=0, neginf=0)
        error = left - right
        # Not np.dot: its threads would keep spinning on the cores that onnxruntime needs.
        self.per_sample.append((float(np.einsum("i,i", left, left)), float(np.einsum("i,i", error, error))))
        self.signal += self.per_sample[-1][0]
        self.noise += self.per_sample[-1][1]
        self.other += float(np.einsum("i,i", right, right))
        self.product += float(np.einsum("i,i", left, right))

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
        return min(1.0, self.product / math.sqrt(self.signal * self.other)) if self.signal and self.other else None


def add_outputs(agreements: dict[str, Agreement], exact: Feed, approximate: Feed) -> None:
    """Add one sample to the agreement of each output that is an array."""
    for name, values in exact.items():
        if isinstance(values, np.ndarray):
            agreements[name].add(values, approximate[name])
