"""The overlap of two masks, for each class. A negative class marks a pixel that does not count."""

import numpy as np

from npuflow.ir.graph import Array
from npuflow.runtime.results import ClassMap
from npuflow.tasks.tallies import Tally, Truth

_LEAST_SHARE_OF_PIXELS = 0.005
_LEAST_SHARE_OF_SAMPLES = 0.25


def _counts(result: ClassMap, truth: ClassMap) -> Array:
    """For each class: the pixels that are right, that are true, and that were given."""
    counted = (truth.mask >= 0) & (result.mask >= 0)
    true, given = truth.mask[counted], result.mask[counted]
    size = int(max(true.max(initial=0), given.max(initial=0))) + 1
    return np.array([np.bincount(part, minlength=size) for part in (true[true == given], true, given)], np.int32)


def class_credits(result: ClassMap, truth: ClassMap) -> dict[int, tuple[float, float]]:
    right, true, _ = _counts(result, truth)
    return {int(class_id): (right[class_id], true[class_id]) for class_id in np.flatnonzero(true)}


class MeanIou(Tally):
    metric = "mIoU"

    def __init__(self) -> None:
        self._counts: list[Array] = []

    def __len__(self) -> int:
        return len(self._counts)

    def add(self, result: ClassMap, truth: Truth) -> None:
        self._counts.append(_counts(result, truth.result))

    def points(self, weights: Array) -> Array:
        ious = self._ious(weights)
        return np.asarray(100 * np.nansum(ious, axis=1) / np.maximum(1, np.isfinite(ious).sum(axis=1)))

    def other_metrics(self) -> dict[str, float]:
        right, true, _ = self._table().sum(axis=(0, 2))
        return {"pixel accuracy": 100 * float(right / max(true, 1))}

    def per_class(self) -> dict[int, float]:
        ious = self._ious(np.ones((1, len(self))))[0]
        return {index: 100 * float(iou) for index, iou in enumerate(ious) if np.isfinite(iou)}

    def _table(self) -> Array:
        size = max(counts.shape[1] for counts in self._counts)
        return np.array([np.pad(counts, ((0, 0), (0, size - counts.shape[1]))) for counts in self._counts], float)

    def _ious(self, weights: Array) -> Array:
        right, true, given = np.einsum("ws,spc->pwc", weights, self._table())
        union = true + given - right
        return np.where(union > 0, right / np.maximum(union, 1), np.nan)


class MaskAgreement(MeanIou):
    """Stray specks of the float model are left out. A class that is small, but keeps turning up, counts in full."""

    metric = "mask agreement"

    def _ious(self, weights: Array) -> Array:
        _, true, given = self._table().transpose(1, 0, 2)
        large = np.maximum(true, given).sum(axis=0) > _LEAST_SHARE_OF_PIXELS * true.sum()
        frequent = (true > 0).mean(axis=0) >= _LEAST_SHARE_OF_SAMPLES
        return super()._ious(weights)[:, large | frequent]

    def per_class(self) -> dict[int, float]:
        return {}
