"""A smooth measure of how far a result has moved. Unlike accuracy, it tells small changes apart on a few samples."""

from collections.abc import Callable

import numpy as np

from npuflow.ir.runtime import Feed
from npuflow.runtime.boxes import overlaps
from npuflow.runtime.processing import Processing

_BOX_WEIGHT = 4.0  # a box that moves to an IoU of 0.5 is as lost as one whose score falls to 0


def task_distance(processing: Processing) -> Callable[[Feed, Feed, Feed], float] | None:
    """For a detector, whose outputs are mostly background that no result depends on. None for the other tasks."""
    if processing.task != "detect" or processing.description["decoder"] == "nms" or processing.head:
        return None

    def distance(feed: Feed, exact: Feed, rounded: Feed) -> float:
        found, moved = (processing.candidates(processing.after_npu(feed, outputs), -1) for outputs in (exact, rounded))
        boxes, scores, moved_boxes, moved_scores = found.boxes, found.scores, moved.boxes, moved.scores
        if scores.shape != moved_scores.shape:  # the user's decoder selects rows, so they cannot be paired
            return abs(float(np.square(scores).sum() - np.square(moved_scores).sum()))
        best = scores.max(axis=1, initial=0)
        rows = np.argsort(-best)[:200]
        misplaced = 1 - overlaps(boxes[rows], moved_boxes[rows]).diagonal()
        return float(
            np.square(scores - moved_scores).sum() + _BOX_WEIGHT * np.nansum(np.square(best[rows] * misplaced))
        )

    return distance
