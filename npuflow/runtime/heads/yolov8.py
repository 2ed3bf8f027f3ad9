"""One table of centre, size and class scores: YOLOv8, YOLO11 and RT-DETR."""

from __future__ import annotations

from ..arrays import Feed
from ..boxes import Candidates, corners
from .base import Evidence, Head, Match, Reading
from .tables import (
    YOLO_FEEDING,
    decoded_boxes,
    read_table,
    strides_of,
    yolo_table,
)


def _recognize(evidence: Evidence, asked: bool) -> Match | None:
    found = yolo_table(evidence)
    if not found:
        return None
    return decoded_boxes(evidence, *found, first=4, feeding=YOLO_FEEDING if strides_of(evidence, len(found[0])) else {})


def _decode(outputs: Feed, reading: Reading) -> Candidates:
    table = read_table(outputs, reading.layout)
    scores = table[:, 4 : 4 + reading.layout["classes"]]
    kept = scores.max(axis=1) > reading.least
    return Candidates(corners(table[kept, :4]), scores[kept])


HEAD = Head("detect", _recognize, _decode)
