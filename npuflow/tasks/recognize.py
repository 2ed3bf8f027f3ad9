"""Tell a model's task and head from its metadata, and from the shapes and values of one sample's outputs."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, get_args

import numpy as np

from npuflow.errors import InputError
from npuflow.findings.accuracy import TASK_NOT_COVERED, UNKNOWN_TASK
from npuflow.options import TaskOptions
from npuflow.report import Finding, ModelTask
from npuflow.report.accuracy import TaskName
from npuflow.runtime.heads import HEAD_NAMES, head_named
from npuflow.runtime.heads.base import Evidence, Layout
from npuflow.text import dimensions, listing

_BOXES_ONLY = {
    "pose": "Only its boxes are scored, not its keypoints.",
    "segment": "Only its boxes are scored, not its masks.",
}


@dataclass(frozen=True)
class Recognition:
    task: ModelTask | None
    layout: Layout = field(default_factory=dict)
    """Which outputs and columns hold what, for the decoder."""
    why_not: Finding | None = None
    feeding: Mapping[str, Any] = field(default_factory=dict)
    """How the model's family is fed, as far as its head knows."""


def recognize(evidence: Evidence, options: TaskOptions) -> Recognition:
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
    evidence = replace(evidence, task=asked or stated)
    for name in [options.decode] if options.decode else HEAD_NAMES:
        head: Any = head_named(name)
        wanted = head.task in get_args(TaskName) and asked in (None, head.task)
        if wanted and (match := head.recognize(evidence, bool(options.decode))):
            decoder = None if name == head.task else name
            note = _BOXES_ONLY.get(stated or "", "Only its boxes are scored." if match.partial else None)
            task = ModelTask(
                name=head.task,
                decoder=decoder,
                classes=match.layout.get("classes") or len(evidence.labels) or None,
                origin=origin,
                note=decoder and note,
            )
            return Recognition(task, match.layout, feeding=match.feeding)
    shapes = listing((f"{name} is {dimensions(np.shape(value))}" for name, value in evidence.outputs.items()), 4)
    if asked or options.decode:
        flag = f"--decode {options.decode}" if options.decode else f"--task {asked}"
        raise InputError(
            f"{flag} does not fit the model's outputs: {shapes}. Write a decoder, "
            "and name it with --decode FILE.py:FUNCTION."
        )
    return Recognition(None, why_not=UNKNOWN_TASK.finding(cause=shapes))
