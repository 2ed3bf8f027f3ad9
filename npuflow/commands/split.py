"""`split`: pipeline stages for several devices."""

import math
from pathlib import Path
from typing import Any

from npuflow.chips import find_chip
from npuflow.commands.read_report import read_report
from npuflow.errors import InputError
from npuflow.partition.goal import SplitGoal
from npuflow.partition.profile import split_profile
from npuflow.progress import Progress, silent
from npuflow.report import Report
from npuflow.report.split import DEFAULT_LINK_GBPS, Split

MAX_DEVICES = 64

_MODEL_SUFFIXES = (".onnx", ".pt2", ".pt", ".tflite")


def split(
    source: str | Path,
    devices: int,
    *,
    target: str | int | None = None,
    link_gbps: float = DEFAULT_LINK_GBPS,
    out: str | Path | None = None,
    progress: Progress = silent,
    **options: Any,
) -> Split:
    """Cut a profile, or a model timed by the simulator, so that the slowest stage is as fast as it can be."""
    return split_with_report(source, devices, target, link_gbps, out, progress, options)[0]


def split_with_report(
    source: str | Path,
    devices: int,
    target: str | int | None,
    link_gbps: float,
    out: str | Path | None,
    progress: Progress,
    options: dict[str, Any],
) -> tuple[Split, Report]:
    if not 1 <= devices <= MAX_DEVICES:
        raise InputError(f"--devices must be between 1 and {MAX_DEVICES}, not {devices}.")
    if not 1e-9 < link_gbps < math.inf:
        raise InputError(f"--link-gbps must be a finite number above 0, not {link_gbps:g}.")
    goal = SplitGoal(devices, link_gbps, find_chip(target) if target else None)
    if Path(source).suffix.lower() in _MODEL_SUFFIXES:
        from npuflow.partition.model import split_model  # a profile needs no onnx

        return split_model(source, goal, out, progress, options)
    report = read_report(source)
    return split_profile(report, goal), report
