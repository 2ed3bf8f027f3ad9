"""From a detector's candidates to its results: one threshold, one NMS, and one way back to the picture."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from .arrays import Array, Feed
from .feed import Framing
from .results import Detections

MOST_DETECTIONS = 100
NMS_IOU = 0.6
_MOST_CANDIDATES = 5000


@dataclass
class Candidates:
    boxes: Array
    """N x 4 corners in the input's pixels."""
    scores: Array
    """N x classes."""
    columns: Feed = field(default_factory=dict)
    """Further arrays with a row for each box."""
    overlap: float = NMS_IOU
    """The IoU over which a box repeats another. It is 1 for a model that gives no duplicates."""


def corners(centred: Array) -> Array:
    return np.concatenate([centred[:, :2] - centred[:, 2:4] / 2, centred[:, :2] + centred[:, 2:4] / 2], axis=1)


def overlaps(boxes: Array, others: Array, crowd: Array = False) -> Array:
    """The IoU of every pair. For a crowd, it is the share of the box that lies inside it."""
    sides = np.minimum(boxes[:, None, 2:], others[None, :, 2:]) - np.maximum(boxes[:, None, :2], others[None, :, :2])
    shared = np.maximum(sides[..., 0], 0) * np.maximum(sides[..., 1], 0)
    own = _areas(boxes)[:, None]
    return shared / np.maximum(np.where(crowd, own, own + _areas(others)[None] - shared), 1e-12)


def _areas(boxes: Array) -> Array:
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


def _suppress(boxes: Array, class_ids: Array, overlap: float) -> list[int]:
    """Non-maximum suppression within each class, for boxes that are sorted by score."""
    if overlap >= 1:
        return list(range(len(boxes)))[:MOST_DETECTIONS]
    alive = np.ones(len(boxes), bool)
    kept: list[int] = []
    while len(kept) < MOST_DETECTIONS and alive.any():
        best = int(alive.argmax())
        kept.append(best)
        alive[best] = False
        rivals = np.flatnonzero(alive & (class_ids == class_ids[best]))
        alive[rivals] = overlaps(boxes[best : best + 1], boxes[rivals])[0] <= overlap
    return kept


def select(found: Candidates, kind: type[Detections], framing: Framing, least: float) -> Detections:
    rows, class_ids = np.divmod(np.flatnonzero(found.scores > least), found.scores.shape[1])
    scores = found.scores[rows, class_ids].astype(np.float32)
    order = np.argsort(-scores, kind="stable")[:_MOST_CANDIDATES]
    boxes = np.nan_to_num(found.boxes[rows[order]].astype(np.float32), posinf=0, neginf=0)
    kept = _suppress(boxes, class_ids[order], found.overlap)
    columns = {name: values[rows[order[kept]]] for name, values in found.columns.items()}
    return kind(scores[order[kept]], class_ids[order[kept]], framing.boxes_in_picture(boxes[kept]), **columns)
