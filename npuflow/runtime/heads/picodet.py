"""PicoDet: scores and distances for each of four strides."""

from __future__ import annotations

from .base import Evidence, Head, Match
from .grids import decode_distributions, distributions

_FEEDING = {
    "resize": "stretch",
    "norm": "yolo",
    "color": "rgb",
    "mean": [0.485, 0.456, 0.406],
    "std": [0.229, 0.224, 0.225],
}


def _recognize(evidence: Evidence, asked: bool) -> Match | None:
    layout = distributions(evidence, 8, boxes_first=False)
    if not layout or not (asked or (len(layout["scores"]) == 4 and layout["scores"] != layout["boxes"])):
        return None
    return Match({**layout, "least_score": 0.5, "centre": 0.5}, _FEEDING)


HEAD = Head("detect", _recognize, decode_distributions)
