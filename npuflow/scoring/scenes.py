"""Tell copies from new samples. A hundred copies of one picture are the evidence of one."""

import hashlib

import numpy as np

from npuflow.calibration.source import Sample
from npuflow.ir.graph import Array

_BLOCKS = 16
_SAME = 0.006  # of the picture's range: more than saving it again changes, and less than anything that moves


class Scenes:
    def __init__(self) -> None:
        self._arrays: dict[bytes, int] = {}
        self._by_brightness: dict[int, list[tuple[int, Array]]] = {}

    def first_like(self, row: int, sample: Sample) -> int:
        """The first row that showed the same, which may be this one."""
        if sample.path is None or len(sample.feed) > 1:
            digest = hashlib.sha256(b"".join(np.ascontiguousarray(array).data for array in sample.feed.values()))
            return self._arrays.setdefault(digest.digest(), row)
        (picture,) = sample.feed.values()
        small = _thumbnail(picture[0])
        level = int(small.mean(dtype=float) / _SAME)
        for near in (level - 1, level, level + 1):
            for other, seen in self._by_brightness.get(near, ()):
                if abs(seen[0] - small[0]) < _SAME and np.abs(seen - small).max() < _SAME:
                    return other
        self._by_brightness.setdefault(level, []).append((row, small))
        return row


def _thumbnail(picture: Array) -> Array:
    """Means over blocks, as shares of the picture's largest value."""
    means = picture.astype(np.float32, copy=False)
    for axis, size in enumerate(picture.shape):
        if size > _BLOCKS:
            blocks = np.array_split(means, _BLOCKS, axis)
            means = np.concatenate([block.mean(axis, keepdims=True) for block in blocks], axis)
    largest = max(float(picture.max()), -float(picture.min())) or 1
    return np.append(means.ravel() / largest, np.log(largest)).astype(np.float16)
