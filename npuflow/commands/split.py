"""`split`: pipeline stages for several devices."""

import math
from pathlib import Path
from typing import Any

from npuflow.basics.errors import InputError
from npuflow.basics.progress import Progress, silent
from npuflow.chips import find_chip
from npuflow.commands.read_report import read_report
from npuflow.partition.goal import MAX_LAYERS, SplitGoal
from npuflow.partition.profile import split_profile
from npuflow.readers.files import has_more_layers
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
    runtime: str | None = None,
    progress: Progress = silent,
    **options: Any,
) -> Split:
    """Cut a profile, or a model timed by the simulator, so that the slowest stage is as fast as it can be."""
    return split_with_report(source, devices, target, link_gbps, out, progress, options, runtime)[0]


def split_with_report(
    source: str | Path,
    devices: int,
    target: str | int | None,
    link_gbps: float,
    out: str | Path | None,
    progress: Progress,
    options: dict[str, Any],
    runtime: str | None = None,
) -> tuple[Split, Report]:
    if not 1 <= devices <= MAX_DEVICES:
        raise InputError(f"--devices must be between 1 and {MAX_DEVICES}, not {devices}.")
    if not 1e-9 < link_gbps < math.inf:
        raise InputError(f"--link-gbps must be a finite number above 0, not {link_gbps:g}.")
    goal = SplitGoal(devices, link_gbps, find_chip(target) if target else None)
    if Path(source).suffix.lower() in _MODEL_SUFFIXES:
        if runtime is not None:
            raise InputError("--runtime picks a runtime of an SNPE profile, and this is a model. Leave it out.")
        from npuflow.partition.model import split_model  # a profile needs no onnx

        return _marked(*split_model(source, goal, out, progress, options))
    if Path(source).is_file() and has_more_layers(Path(source), MAX_LAYERS):
        raise InputError(f"{source} has too many layers to split; the limit is {MAX_LAYERS:,}. Profile larger blocks.")
    report = read_report(source, runtime=runtime)
    return _marked(split_profile(report, goal), report)


def _marked(split: Split, report: Report) -> tuple[Split, Report]:
    split.estimated = report.source == "simulator"
    return split, report
