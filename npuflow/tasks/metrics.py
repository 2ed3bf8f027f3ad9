"""Accuracy in each task's own terms. A tally keeps a few numbers for each sample, so that it can be resampled."""

import math
from array import array
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from npuflow.ir.graph import Array
from npuflow.report.accuracy import TaskName
from npuflow.runtime.boxes import overlaps
from npuflow.runtime.results import Classes, ClassMap, Detections

_IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
_RECALLS = np.linspace(0, 1, 101)
_RESAMPLES = 200
_RESAMPLED_AT_ONCE = 20_000  # resamples × samples
Z_95 = 1.96
_HIT = 1
_IN_A_CROWD = -1  # such a detection counts neither way


@dataclass(frozen=True)
class Truth:
    """One sample's labels, in the form of a result."""

    result: Any
    crowd: Array | None = None


class Tally(Protocol):
    @property
    def metric(self) -> str: ...

    def add(self, result: Any, truth: Truth) -> None: ...

    def __len__(self) -> int: ...

    def points(self, weights: Array) -> Array:
        """The score out of 100 for each row of weights, which say how often each sample counts."""

    def other_metrics(self) -> dict[str, float]: ...

    def per_class(self) -> dict[int, float]: ...


def points_of(tally: Tally) -> float:
    return float(tally.points(np.ones((1, len(tally))))[0])


def paired_margin(first: Tally, second: Tally) -> float:
    """Half the 95% interval of the difference, by a bootstrap in which both see the same samples."""
    count = len(first)
    random = np.random.default_rng(0)
    at_once = max(1, _RESAMPLED_AT_ONCE // count)
    batches = (
        random.multinomial(count, np.full(count, 1 / count), min(at_once, _RESAMPLES - done)).astype(np.float32)
        for done in range(0, _RESAMPLES, at_once)
    )
    differences = np.concatenate([first.points(batch) - second.points(batch) for batch in batches])
    # Samples that all agree give no spread at all, yet the next one might differ.
    return math.hypot(Z_95 * float(differences.std()), 50 / count)


class TopOne:
    metric = "top-1"

    def __init__(self) -> None:
        self._ranks: list[int] = []

    def __len__(self) -> int:
        return len(self._ranks)

    def add(self, result: Classes, truth: Truth) -> None:
        places = np.flatnonzero(result.class_ids == truth.result.class_ids[0])
        self._ranks.append(int(places[0]) if places.size else len(result.class_ids) + 5)

    def points(self, weights: Array) -> Array:
        return np.asarray(100 * (weights * (np.array(self._ranks) == 0)).sum(axis=1) / weights.sum(axis=1))

    def other_metrics(self) -> dict[str, float]:
        return {"top-5": 100 * float(np.mean(np.array(self._ranks) < 5))}

    def per_class(self) -> dict[int, float]:
        return {}


class TopOneAgreement(TopOne):
    """Each choice counts with the float model's own probability for it, so swapping a near tie costs little."""

    metric = "top-1 agreement"
    _TELLING_CONFIDENCE = 0.3  # below this, the scores are no probabilities, and only the same class counts

    def __init__(self) -> None:
        super().__init__()
        self._credits: list[tuple[float, float]] = []

    def add(self, result: Classes, truth: Truth) -> None:
        super().add(result, truth)
        believed = truth.result
        self._credits.append((believed.scores[believed.class_ids == result.class_ids[0]].sum(), believed.scores[0]))

    def points(self, weights: Array) -> Array:
        earned, possible = np.array(self._credits).T
        if possible.mean() < self._TELLING_CONFIDENCE:
            return super().points(weights)
        return np.asarray(100 * (weights * earned).sum(axis=1) / (weights * possible).sum(axis=1))

    def other_metrics(self) -> dict[str, float]:
        return {"same top-1": 100 * float(np.mean(np.array(self._ranks) == 0))}


@dataclass(frozen=True)
class _Ranking:
    """The detections of one class, by falling score. Those that come after the last near one change no precision."""

    samples: Array
    near_places: Array
    near_outcomes: Array
    object_samples: Array


class AveragePrecision:
    """COCO's measure. pycocotools cannot resample and keeps every box, so the tests check this one against it."""

    def __init__(self, metric: str = "mAP", thresholds: Array = _IOU_THRESHOLDS, *, pooled: bool = False) -> None:
        """With `pooled`, all classes share one curve, which is far steadier on a few pictures."""
        self._pooled = pooled
        self.metric = metric
        self._thresholds = thresholds
        self._scores = array("d")
        self._classes = array("i")
        self._detection_counts: list[int] = []
        # Most detections are near no object. Only the others have outcomes, which keeps large sets small in memory.
        self._near = array("q")
        self._near_outcomes = array("b")
        self._objects: list[Array] = []
        self._rankings: dict[int, _Ranking] | None = None

    def __len__(self) -> int:
        return len(self._objects)

    @property
    def object_count(self) -> int:
        return sum(map(len, self._objects))

    def add(self, result: Detections, truth: Truth) -> None:
        objects = truth.result
        crowd = np.zeros(len(objects.class_ids), bool) if truth.crowd is None else truth.crowd
        ious = overlaps(result.boxes.astype(float), objects.boxes.astype(float), crowd)
        ious *= result.class_ids[:, None] == objects.class_ids
        taken = np.zeros((len(self._thresholds), len(crowd)), bool)
        levels = np.arange(len(self._thresholds))
        for index in np.flatnonzero(ious.max(axis=1, initial=0) >= self._thresholds[0]):
            free = np.where(taken | crowd, 0, ious[index])
            best = free.argmax(axis=1)
            hit = free[levels, best] >= self._thresholds
            taken[levels[hit], best[hit]] = True
            in_a_crowd = ious[index][crowd].max(initial=0) >= self._thresholds
            self._near.append(len(self._scores) + int(index))
            self._near_outcomes.extend(np.where(hit, _HIT, np.where(in_a_crowd, _IN_A_CROWD, 0)).tolist())
        apart = not self._pooled
        self._scores.extend(result.scores.tolist())
        self._classes.extend((result.class_ids.astype(int) * apart).tolist())
        self._detection_counts.append(len(result.scores))
        self._objects.append(objects.class_ids[~crowd] * apart)
        self._rankings = None

    def points(self, weights: Array) -> Array:
        return self._mean(self._by_class(weights), len(weights))

    def other_metrics(self) -> dict[str, float]:
        at_half = {key: value[:, :1] for key, value in self._by_class(np.ones((1, len(self)))).items()}
        return {} if len(self._thresholds) == 1 else {"mAP50": float(self._mean(at_half, 1)[0])}

    def per_class(self) -> dict[int, float]:
        by_class = self._by_class(np.ones((1, len(self))))
        return {class_id: 100 * float(values.mean()) for class_id, values in by_class.items()}

    @staticmethod
    def _mean(by_class: dict[int, Array], rows: int) -> Array:
        table = np.array([values.mean(axis=1) for values in by_class.values()]).reshape(-1, rows)
        return np.asarray(100 * np.nansum(table, axis=0) / np.maximum(1, np.isfinite(table).sum(axis=0)))

    def _by_class(self, weights: Array) -> dict[int, Array]:
        """For each class, the precision for each row of weights and each threshold; NaN where a row has no object."""
        if self._rankings is None:
            self._rankings = self._rank()
        by_class = {}
        for class_id, ranking in self._rankings.items():
            objects = weights[:, ranking.object_samples].sum(axis=1, keepdims=True, dtype=float)
            by_class[class_id] = np.where(objects > 0, _precisions(weights, ranking, np.maximum(objects, 1)), np.nan)
        return by_class

    def _rank(self) -> dict[int, _Ranking]:
        scores = np.asarray(self._scores)
        classes = np.asarray(self._classes)
        near = np.asarray(self._near)
        outcomes = np.asarray(self._near_outcomes).reshape(-1, len(self._thresholds))
        samples = np.repeat(np.arange(len(self), dtype=np.int32), self._detection_counts)
        is_near = np.zeros(len(scores), bool)
        is_near[near] = True
        object_classes = np.concatenate(self._objects)
        object_samples = np.repeat(np.arange(len(self)), list(map(len, self._objects)))
        rankings = {}
        for class_id in np.unique(object_classes):
            own = np.flatnonzero(classes == class_id).astype(np.int32)
            own = own[np.argsort(-scores[own], kind="stable")]
            places = np.flatnonzero(is_near[own])
            rankings[int(class_id)] = _Ranking(
                samples=samples[own[: places.max(initial=-1) + 1]],
                near_places=places,
                near_outcomes=outcomes[np.searchsorted(near, own[places])],
                object_samples=object_samples[object_classes == class_id],
            )
        return rankings


def _precisions(sample_weights: Array, ranking: _Ranking, objects: Array) -> Array:
    """The mean, over 101 recalls, of the best precision at that recall or beyond. Only hits can be the best."""
    seen = np.array([np.cumsum(row[ranking.samples], dtype=float)[ranking.near_places] for row in sample_weights])
    weights = sample_weights[:, ranking.samples[ranking.near_places]]
    precisions = np.zeros((len(weights), ranking.near_outcomes.shape[1]))
    for level, column in enumerate(ranking.near_outcomes.T):
        hits = np.flatnonzero(column == _HIT)
        if not hits.size:
            continue
        counted = seen[:, hits] - np.cumsum(weights * (column == _IN_A_CROWD), axis=1)[:, hits]
        right = np.cumsum(weights[:, hits], axis=1, dtype=float)
        best = np.maximum.accumulate((right / np.maximum(counted, 1))[:, ::-1], axis=1)[:, ::-1]
        reached = np.searchsorted(_RECALLS, right / objects, side="right")
        precisions[:, level] = (best * np.diff(reached, axis=1, prepend=0)).sum(axis=1) / len(_RECALLS)
    return precisions


class MeanIou:
    """A negative class in the truth marks a pixel that does not count."""

    def __init__(self, metric: str = "mIoU", least_share: float = 0) -> None:
        """Classes with less than `least_share` of the pixels are left out of the mean."""
        self.metric = metric
        self._least_share = least_share
        self._counts: list[Array] = []

    def __len__(self) -> int:
        return len(self._counts)

    def add(self, result: ClassMap, truth: Truth) -> None:
        counted = (truth.result.mask >= 0) & (result.mask >= 0)
        true = truth.result.mask[counted]
        given = result.mask[counted]
        size = int(max(true.max(initial=0), given.max(initial=0))) + 1
        self._counts.append(
            np.array([np.bincount(part, minlength=size) for part in (true[true == given], true, given)], np.int32)
        )

    def points(self, weights: Array) -> Array:
        ious = self._ious(weights)
        return np.asarray(100 * np.nansum(ious, axis=1) / np.maximum(1, np.isfinite(ious).sum(axis=1)))

    def other_metrics(self) -> dict[str, float]:
        right, true, _ = sum(counts.sum(axis=1, dtype=float) for counts in self._counts)  # type: ignore[misc]
        return {"pixel accuracy": 100 * float(right / max(true, 1))}

    def per_class(self) -> dict[int, float]:
        return {
            index: 100 * float(iou)
            for index, iou in enumerate(self._ious(np.ones((1, len(self))))[0])
            if np.isfinite(iou)
        }

    def _ious(self, weights: Array) -> Array:
        size = max(counts.shape[1] for counts in self._counts)
        table = np.array([np.pad(counts, ((0, 0), (0, size - counts.shape[1]))) for counts in self._counts], float)
        right, true, given = np.einsum("ws,spc->pwc", weights, table)
        union = true + given - right
        present = union > self._least_share * true.sum(axis=1, keepdims=True)
        return np.where(present, right / np.maximum(union, 1), np.nan)


def new_tally(task: TaskName, *, labelled: bool) -> Tally:
    if task == "classify":
        return TopOne() if labelled else TopOneAgreement()
    if task == "detect":
        return AveragePrecision() if labelled else AveragePrecision("box agreement", _IOU_THRESHOLDS[:1], pooled=True)
    return MeanIou() if labelled else MeanIou("mask agreement", least_share=0.005)
