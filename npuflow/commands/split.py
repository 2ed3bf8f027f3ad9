"""`split`: pipeline stages for several devices."""

from pathlib import Path
from typing import Any

from npuflow.basics.errors import InputError
from npuflow.basics.progress import Progress, silent
from npuflow.commands.read_report import read_report
from npuflow.partition.goal import MAX_LAYERS, SplitGoal
from npuflow.partition.profile import split_profile
from npuflow.readers.files import has_more_layers
from npuflow.report import Report
from npuflow.report.split import DEFAULT_LINK_GBPS, Split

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
    goal = SplitGoal.checked(devices, link_gbps, target)
    return split_with_report(source, goal, out, runtime, progress, options)[0]


def split_with_report(
    source: str | Path, goal: SplitGoal, out: str | Path | None, runtime: str | None, progress: Progress, options: Any
) -> tuple[Split, Report]:
    if Path(source).suffix.lower() in _MODEL_SUFFIXES:
        if runtime is not None:
            raise InputError("--runtime picks a runtime of an SNPE profile, and this is a model. Leave it out.")
        from npuflow.partition.model import split_model  # a profile needs no onnx

        return split_model(source, goal, out, progress, options)
    if Path(source).is_file() and has_more_layers(Path(source), MAX_LAYERS):
        raise InputError(f"{source} has too many layers to split; the limit is {MAX_LAYERS:,}. Profile larger blocks.")
    report = read_report(source, runtime=runtime)
    return split_profile(report, goal), report
