"""A score for each class and point, one score for each point, or the classes themselves."""

from __future__ import annotations

import numpy as np

from ..arrays import Feed
from ..errors import HostError
from ..results import ClassMap
from .base import Evidence, Head, Match, Reading, are_scores

_COARSEST_MASK = 8  # a map with a larger stride is more likely to hold features
_MOST_MASK_CLASSES = 256


def _recognize(evidence: Evidence, asked: bool) -> Match | None:
    sure = asked or evidence.task == "segment"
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
            return Match({**layout, "classes": len(evidence.labels) or None}) if len(maps) == 1 else None
        # One or three channels may as well be a depth map or a picture, unless they hold probabilities.
        could_be_a_picture = len(maps) == 3 and not np.allclose(maps.sum(axis=0), 1, atol=1e-2)
        could_be_depth = len(maps) == 1 and not are_scores(maps)
        alike = all(np.shape(other) == values.shape for other in evidence.outputs.values())
        if sure or (alike and len(maps) <= _MOST_MASK_CLASSES and not could_be_a_picture and not could_be_depth):
            return Match({**layout, "threshold": 0.0 if could_be_depth else 0.5} if len(maps) == 1 else layout)
    return None


def _decode(outputs: Feed, reading: Reading) -> ClassMap:
    layout = reading.layout
    values = np.nan_to_num(outputs[layout["output"]][0])
    values = np.moveaxis(values, -1, 0) if layout.get("channels_last") else values
    if values.ndim not in (2, 3):
        raise HostError(f"A mask needs classes x rows x columns, or rows x columns, and this is {values.shape}.")
    if values.ndim == 3 and len(values) > 1:
        mask = values.argmax(axis=0)
    elif values.dtype.kind == "f" and "threshold" in layout:
        mask = values > layout["threshold"]
    else:
        mask = np.rint(values)
    return ClassMap(mask.reshape(values.shape[-2:]).astype(np.int16))


HEAD = Head("segment", _recognize, _decode)
