"""One table of centre, size, objectness and class scores: YOLOv5, YOLOv7 and decoded YOLOX."""

from __future__ import annotations

import numpy as np

from ..arrays import Array, Feed
from ..boxes import Candidates, corners
from .base import Evidence, Head, Layout, Match, Reading, are_scores
from .tables import (
    YOLO_FEEDING,
    decoded_boxes,
    read_table,
    scored_columns,
    strides_of,
    yolo_table,
)


def _has_objectness(evidence: Evidence, table: Array, layout: Layout) -> bool:
    """Beside an objectness, class scores stay high on the background, where they were never trained."""
    if evidence.labels and table.shape[1] - len(evidence.labels) in (4, 5):
        return bool(table.shape[1] - len(evidence.labels) == 5)
    if layout["transposed"] or not scored_columns(evidence, table, 5):
        return False
    return strides_of(evidence, len(table)) is None or bool(
        np.median(table[:, 5 : 5 + scored_columns(evidence, table, 5)].max(axis=1)) > 0.02
    )


def _recognize(evidence: Evidence, asked: bool) -> Match | None:
    found = yolo_table(evidence)
    if not found or not are_scores(found[0][:, 4]) or not (asked or _has_objectness(evidence, *found)):
        return None
    # With one row for each cell it may be YOLOX or YOLOv6, which are scaled differently.
    has_anchors = len(found[0]) % 3 == 0 and strides_of(evidence, len(found[0]) // 3)
    return decoded_boxes(evidence, *found, first=5, feeding=YOLO_FEEDING if has_anchors else {"resize": "letterbox"})


def _decode(outputs: Feed, reading: Reading) -> Candidates:
    table = read_table(outputs, reading.layout)
    table = table[table[:, 4] > reading.least]
    return Candidates(corners(table), table[:, 5 : 5 + reading.layout["classes"]] * table[:, 4:5])


HEAD = Head("detect", _recognize, _decode)
