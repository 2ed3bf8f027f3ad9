"""YOLO with turned boxes: the last column is the angle."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..arrays import Feed
from ..candidates import Candidates
from .base import Evidence, Head, Match, Reading, are_scores
from .yolo_rest import detect, with_rest


def _recognize(evidence: Evidence, asked: bool) -> Match | None:
    matched = with_rest(evidence, 1)
    if not matched:
        return None
    match, found = matched
    angles = found.columns["rest"]
    named = asked or evidence.task == "oriented" or evidence.metadata.get("task") == "obb"
    if not named and (are_scores(angles) or np.abs(angles).max() > np.pi + 1e-3):
        return None
    return replace(match, layout={**match.layout, "centred": True})


def _decode(outputs: Feed, reading: Reading) -> Candidates:
    found = detect(outputs, reading)
    return replace(found, columns={"angles": found.columns["rest"][:, 0]})


HEAD = Head("oriented", _recognize, _decode)
