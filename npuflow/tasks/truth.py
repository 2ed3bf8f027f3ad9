"""What a sample's result is judged against: its labels, or what the float model is sure of."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from npuflow.datasets import Example
from npuflow.errors import InputError, one_line
from npuflow.ir.graph import Array
from npuflow.runtime.boxes import overlaps
from npuflow.runtime.feed import Framing
from npuflow.runtime.results import Classes, ClassMap, Detections, Result
from npuflow.store.input_log import InputLog
from npuflow.tasks.metrics import Truth

SURE_SCORE = 0.35
_IGNORED_IN_MASKS = 255


def labelled_truth(example: Example, framing: Framing, classes: int | None, inputs: InputLog) -> Truth:
    if example.mask:
        return Truth(ClassMap(_read_mask(example.mask, framing, classes, inputs)))
    if example.class_id is not None:
        return Truth(Classes(np.ones(1), np.array([example.class_id])))
    boxes = np.array([box.corners for box in example.boxes]).reshape(-1, 4) * (framing.size * 2)
    class_ids = np.array([box.class_id for box in example.boxes], int)
    return Truth(
        Detections(np.ones(len(boxes)), class_ids, boxes), np.array([box.crowd for box in example.boxes], bool)
    )


def float_as_truth(result: Result) -> Truth:
    return Truth(result.above(SURE_SCORE))


def sure_objects(result: Result) -> int:
    return len(result.above(SURE_SCORE).scores) if isinstance(result, Detections) else 0


def _read_mask(path: Path, framing: Framing, classes: int | None, inputs: InputLog) -> Array:
    try:
        with Image.open(io.BytesIO(inputs.read_bytes(path))) as picture:
            mask = np.asarray(picture.resize(framing.size, Image.Resampling.NEAREST)).astype(np.int32)
    except Exception as error:  # Pillow's decoders raise many types
        raise InputError(f"The mask {path} cannot be read ({one_line(error, 80)}). Mend or remove it.") from error
    if mask.ndim == 3:
        if (mask[..., :3] != mask[..., :1]).any():
            raise InputError(f"The mask {path} is in colour. Save it as a palette or grey PNG of class numbers.")
        mask = mask[..., 0]
    if classes == 2 and not (mask == 1).any():  # black and white
        return (mask > 127).astype(np.int32) if mask.max() == _IGNORED_IN_MASKS else _checked(mask, path, classes)
    return _checked(np.where(mask == _IGNORED_IN_MASKS, -1, mask), path, classes)


def _checked(mask: Array, path: Path, classes: int | None) -> Array:
    if classes and mask.max() >= classes:
        raise InputError(
            f"The mask {path} holds class {mask.max()}, and the model has {classes} classes. "
            "Use masks in the model's numbering."
        )
    return mask


def difference(exact: Any, quantized: Any) -> float:
    """How much two results for one picture differ, for picking the pictures to show."""
    if isinstance(exact, ClassMap):
        return float((exact.mask != quantized.mask).mean())
    if isinstance(exact, Classes):
        return float(exact.scores[0] - exact.scores[exact.class_ids == quantized.class_ids[0]].sum())
    left = exact.above(SURE_SCORE)
    right = quantized.above(SURE_SCORE)
    same = (overlaps(left.boxes, right.boxes) > 0.5) & (left.class_ids[:, None] == right.class_ids)
    return float(left.scores[~same.any(axis=1)].sum() + right.scores[~same.any(axis=0)].sum())
