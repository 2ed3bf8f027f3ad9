"""One row with a score for each class."""

from __future__ import annotations

import numpy as np

from ..arrays import Feed, softmax
from ..results import Classes
from .base import Evidence, Head, Match, Reading, are_scores

_CLASSES_KEPT = 20


def _recognize(evidence: Evidence, asked: bool) -> Match | None:
    sure = asked or evidence.task == "classify"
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
    return Match(
        {"output": name, "classes": len(scores), "probabilities": are_scores(scores) and bool(scores.sum() > 0.5)}
    )


def _decode(outputs: Feed, reading: Reading) -> Classes:
    values = np.nan_to_num(outputs[reading.layout["output"]][0]).reshape(-1).astype(np.float32)
    are_shares = reading.layout.get("probabilities", values.min() >= 0 and abs(values.sum() - 1) < 0.05)
    best = np.argsort(-values, kind="stable")[:_CLASSES_KEPT]
    return Classes((values if are_shares else softmax(values))[best], best)


HEAD = Head("classify", _recognize, _decode)
