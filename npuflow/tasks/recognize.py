"""Tell a model's task and decoder from its metadata, and from the shapes and values of one sample's outputs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from npuflow.errors import InputError
from npuflow.findings.accuracy import TASK_NOT_COVERED, UNKNOWN_TASK
from npuflow.host.runtime import yolo_grid
from npuflow.ir.graph import Array
from npuflow.ir.runtime import Feed
from npuflow.options import TaskOptions
from npuflow.report import Finding, ModelTask
from npuflow.report.accuracy import TaskName
from npuflow.text import dimensions, listing

_STRIDE_SETS = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (16, 32))
_BOXES_ONLY = {
    "pose": "Only its boxes are scored, not its keypoints.",
    "segment": "Only its boxes are scored, not its masks.",
}
_COARSEST_MASK = 8  # a map with a larger stride is more likely to hold features
_MOST_MASK_CLASSES = 256
_MOST_FINAL_BOXES = 1000
Layout = dict[str, Any]


@dataclass(frozen=True)
class Recognition:
    task: ModelTask | None
    layout: Layout = field(default_factory=dict)
    """Which outputs and columns hold what, for the decoder."""
    why_not: Finding | None = None


@dataclass(frozen=True)
class ModelEvidence:
    outputs: Feed
    size: tuple[int, int] | None
    """The rows and columns of the image input."""
    metadata: Mapping[str, str]
    labels: Sequence[str]


def recognize(evidence: ModelEvidence, options: TaskOptions) -> Recognition:
    if options.task == "none":
        return Recognition(None)
    asked = None if options.task == "auto" else options.task
    stated = evidence.metadata.get("task")
    if options.own_decoder:
        task = ModelTask(
            name=asked or "detect", decoder=options.decode, classes=len(evidence.labels) or None, origin="given"
        )
        return Recognition(task, {"threshold": 0.5})
    if stated == "obb" and not (asked or options.decode):
        return Recognition(None, why_not=TASK_NOT_COVERED.finding(task="of oriented boxes"))
    origin: Any = (
        "given"
        if asked or options.decode
        else "metadata"
        if stated in ("classify", "detect", *_BOXES_ONLY)
        else "shapes"
    )
    if asked in (None, "detect"):
        for name, match in _DETECTORS.items():
            if options.decode in (None, name) and evidence.size and (layout := match(evidence, options.decode == name)):
                note = _BOXES_ONLY.get(stated or "") or (
                    "Only its boxes are scored." if layout.pop("more", False) else None
                )
                classes = layout.get("classes") or len(evidence.labels) or None
                return Recognition(
                    ModelTask(name="detect", decoder=name, classes=classes, origin=origin, note=note), layout
                )
    for task_name, matcher in _OTHER_TASKS.items():
        sure = task_name in (asked, stated)
        if not options.decode and asked in (None, task_name) and (layout := matcher(evidence, sure)):
            return Recognition(ModelTask(name=task_name, classes=layout["classes"], origin=origin), layout)
    shapes = listing((f"{name} is {dimensions(np.shape(value))}" for name, value in evidence.outputs.items()), 4)
    if asked or options.decode:
        flag = f"--decode {options.decode}" if options.decode else f"--task {asked}"
        raise InputError(
            f"{flag} does not fit the model's outputs: {shapes}. Write a decoder, "
            "and name it with --decode FILE.py:FUNCTION."
        )
    return Recognition(None, why_not=UNKNOWN_TASK.finding(cause=shapes))


def _are_scores(values: Array) -> bool:
    return not values.size or bool(values.min() >= -1e-3 and values.max() <= 1 + 1e-3)


def _are_whole(values: Array) -> bool:
    return bool((values == np.rint(values)).all())


def _tables(evidence: ModelEvidence) -> dict[str, Array]:
    tables = {name: value[0] for name, value in evidence.outputs.items() if np.ndim(value) == 3 and value.size}
    return {name: table for name, table in tables.items() if table.dtype.kind == "f"}


def _yolo_table(evidence: ModelEvidence) -> tuple[Array, Layout] | None:
    """The first output with a row for each candidate, where it is the only one but for mask prototypes and raw maps."""
    tables = _tables(evidence)
    if len(tables) != 1:
        return None
    ((name, table),) = tables.items()
    transposed = _strides_of(evidence, len(table)) is None and (
        len(table) < table.shape[1] or bool(_strides_of(evidence, table.shape[1]))
    )
    table = table.T if transposed else table
    if table.shape[1] < 5 or len(table) < 16:
        return None
    return table, {"table": name, "transposed": transposed}


def _strides_of(evidence: ModelEvidence, cells: int) -> tuple[int, ...] | None:
    assert evidence.size
    return next((strides for strides in _STRIDE_SETS if len(yolo_grid(*evidence.size, strides)[0]) == cells), None)


def _scored_columns(evidence: ModelEvidence, table: Array, first: int) -> int:
    """How many columns from `first` on are class scores. Mask coefficients or keypoints may follow them."""
    count = next(
        (index for index, column in enumerate(table.T[first:]) if not _are_scores(column)), table.shape[1] - first
    )
    return min(count, len(evidence.labels) or count)


def _decoded_boxes(evidence: ModelEvidence, table: Array, layout: Layout, first: int) -> Layout | None:
    """For centres and sizes that are ready, in pixels or as shares of the input."""
    assert evidence.size
    classes = _scored_columns(evidence, table, first)
    reach = float(table[:, :2].max())
    relative = 0.5 < reach < 1.5 and table[:, :2].min() > -0.2
    if not classes or np.median(table[:, 2:4]) <= 0 or not (relative or reach > min(evidence.size) / 2):
        return None
    return layout | {"classes": classes, "relative": bool(relative), "more": first + classes < table.shape[1]}


def _has_objectness(evidence: ModelEvidence, table: Array, layout: Layout) -> bool:
    """Beside an objectness, class scores stay high on the background, where they were never trained."""
    if evidence.labels and table.shape[1] - len(evidence.labels) in (4, 5):
        return bool(table.shape[1] - len(evidence.labels) == 5)
    if layout["transposed"] or not _scored_columns(evidence, table, 5):
        return False
    return _strides_of(evidence, len(table)) is None or bool(
        np.median(table[:, 5 : 5 + _scored_columns(evidence, table, 5)].max(axis=1)) > 0.02
    )


def _yolov5(evidence: ModelEvidence, asked: bool) -> Layout | None:
    found = _yolo_table(evidence)
    if not found or not _are_scores(found[0][:, 4]) or not (asked or _has_objectness(evidence, *found)):
        return None
    return _decoded_boxes(evidence, *found, first=5)


def _yolov8(evidence: ModelEvidence, asked: bool) -> Layout | None:
    found = _yolo_table(evidence)
    return _decoded_boxes(evidence, *found, first=4) if found else None


def _yolox(evidence: ModelEvidence, asked: bool) -> Layout | None:
    if not (found := _yolo_table(evidence)):
        return None
    table, layout = found
    strides = _strides_of(evidence, len(table))
    near_their_cells = np.median(np.abs(table[:, :2])) < 4 and table[:, :4].min() < 0
    if not strides or table.shape[1] < 6 or not (asked or (_are_scores(table[:, 4:]) and near_their_cells)):
        return None
    return layout | {"classes": table.shape[1] - 5, "size": list(evidence.size or ()), "strides": list(strides)}


def _nms(evidence: ModelEvidence, asked: bool) -> Layout | None:
    arrays = {name: value for name, value in evidence.outputs.items() if isinstance(value, np.ndarray)}
    name, first = next(iter(arrays.items()), ("", np.zeros(0)))
    table = first[0] if first.ndim == 3 else first
    ends_in_nms = asked or evidence.metadata.get("end2end") == "True"
    if (
        table.ndim == 2
        and table.dtype.kind == "f"
        and len(table) <= _MOST_FINAL_BOXES
        and (first.ndim == 3 or len(table) != 1 or ends_in_nms)
    ):
        if first.ndim == 2 and table.shape[1] == 7 and _are_scores(table[:, 6]) and _are_whole(table[:, [0, 5]]):
            return {"table": name, "box_column": 1, "class_column": 5, "score_column": 6}
        if table.shape[1] >= 6 and _are_scores(table[:, 4]) and _are_whole(table[:, 5]):
            relative = table.size and 0 < np.abs(table[:, :4]).max() < 2
            return {"table": name, "box_column": 0, "score_column": 4, "class_column": 5, "relative": bool(relative)}
    boxes = next((name for name, value in arrays.items() if value.ndim in (2, 3) and value.shape[-1] == 4), None)
    columns = {name: value for name, value in arrays.items() if boxes and value.shape == arrays[boxes].shape[:-1]}
    class_ids = next((name for name, value in columns.items() if value.dtype.kind in "iu"), None)
    scores = next((name for name, value in columns.items() if name != class_ids and _are_scores(value)), None)
    return {"boxes": boxes, "scores": scores, "class_ids": class_ids} if class_ids and scores else None


def _boxes_and_scores(evidence: ModelEvidence) -> tuple[Array, Array, Layout] | None:
    """Two tables with the same rows. With four classes, the scores are told by their sum, and logits by their sign."""
    tables = _tables(evidence)

    def unlike_boxes(name: str) -> bool:
        return bool(np.allclose(tables[name].sum(axis=1), 1, atol=1e-2) or (tables[name] < 0).mean() > 0.5)

    for boxes in sorted(tables, key=unlike_boxes):
        scores = next((name for name in tables if name != boxes and len(tables[name]) == len(tables[boxes])), None)
        if scores and tables[boxes].shape[1] == 4:
            return tables[boxes], tables[scores], {"boxes": boxes, "scores": scores}
    return None


def _ssd(evidence: ModelEvidence, asked: bool) -> Layout | None:
    if not (found := _boxes_and_scores(evidence)):
        return None
    boxes, scores, layout = found
    are_corners = (boxes[:, 2:] >= boxes[:, :2]).all(axis=1).mean() > 0.9  # otherwise anchors are still to apply
    if not asked and not (are_corners and _are_scores(scores)):
        return None
    background = scores.shape[1] > 1 and bool(np.allclose(scores.sum(axis=1), 1, atol=1e-2))
    return layout | {
        "classes": scores.shape[1] - background,
        "background": background,
        "relative": bool(np.median(np.abs(boxes)) < 2),
    }


def _detr(evidence: ModelEvidence, asked: bool) -> Layout | None:
    if not (found := _boxes_and_scores(evidence)):
        return None
    boxes, logits, layout = found
    mostly_nothing = (logits.argmax(axis=1) == logits.shape[1] - 1).mean() > 0.5  # the last class is "no object"
    if not asked and not (_are_scores(boxes) and not _are_scores(logits) and mostly_nothing):
        return None
    return layout | {"classes": logits.shape[1] - 1, "relative": True}


def _classifier(evidence: ModelEvidence, sure: bool) -> Layout | None:
    name, values = next(iter(evidence.outputs.items()))
    if not isinstance(values, np.ndarray) or values.ndim < 2 or values.dtype.kind != "f":
        return None
    scores = values[0].reshape(-1)
    is_embedding = abs(float(np.linalg.norm(scores)) - 1) < 1e-3 and scores.min() < 0
    if (
        len(scores) < 2
        or len(scores) not in values.shape[1:]
        or (not sure and (len(evidence.outputs) > 1 or is_embedding))
    ):
        return None
    return {"output": name, "classes": len(scores), "probabilities": _are_scores(scores) and bool(scores.sum() > 0.5)}


def _segmenter(evidence: ModelEvidence, sure: bool) -> Layout | None:
    name, values = next(iter(evidence.outputs.items()))
    if not evidence.size or not isinstance(values, np.ndarray) or values.ndim not in (3, 4):
        return None
    rows, columns = evidence.size
    for last in (False, True):
        maps = np.moveaxis(values[0], -1, 0) if last and values.ndim == 4 else values[0].reshape(-1, *values.shape[-2:])
        stride = rows / maps.shape[1]
        if abs(columns / stride - maps.shape[2]) > 1 or (not sure and not 1 <= stride <= _COARSEST_MASK):
            continue
        layout = {"output": name, "channels_last": last and values.ndim == 4, "classes": max(2, len(maps))}
        if values.dtype.kind in "iu":
            return layout | {"classes": len(evidence.labels) or None} if len(maps) == 1 else None
        # One or three channels may as well be a depth map or a picture, unless they hold probabilities.
        could_be_a_picture = len(maps) == 3 and not np.allclose(maps.sum(axis=0), 1, atol=1e-2)
        could_be_depth = len(maps) == 1 and not _are_scores(maps)
        alike = all(np.shape(other) == values.shape for other in evidence.outputs.values())
        if sure or (alike and len(maps) <= _MOST_MASK_CLASSES and not could_be_a_picture and not could_be_depth):
            return layout | ({"threshold": 0.0 if could_be_depth else 0.5} if len(maps) == 1 else {})
    return None


Matcher = Callable[[ModelEvidence, bool], Layout | None]
# The more exact a form, the earlier it stands.
_DETECTORS: dict[str, Matcher] = {
    "nms": _nms,
    "yolox": _yolox,
    "yolov5": _yolov5,
    "yolov8": _yolov8,
    "ssd": _ssd,
    "detr": _detr,
}
_OTHER_TASKS: dict[TaskName, Matcher] = {"classify": _classifier, "segment": _segmenter}
