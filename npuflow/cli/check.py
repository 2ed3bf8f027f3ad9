from pathlib import Path
from typing import Annotated, Any

import npuflow
from npuflow.cli.flags import Json, Model, Verbose, option, with_formats, with_gates, with_settings
from npuflow.cli.output import finish_report, progress_display, write_report_formats
from npuflow.judge.gates import Gates, apply_gates
from npuflow.options import TOOLCHAIN_SETTINGS, CheckOptions, RunOptions


@with_formats("html", "markdown", "csv", "pipedream")
@with_gates
@with_settings(RunOptions, only=(*TOOLCHAIN_SETTINGS, "pull"))
@with_settings(CheckOptions)
def command(
    gates: Gates,
    formats: dict[str, Path],
    model: Model,
    target: Annotated[
        str, option("CHIP", "The chip: kdp520, kdp720, kdp530, kdp630, kdp730, or all.", "--target", "-t")
    ],
    backend: Annotated[
        str, option("simulator|toolchain", "Who answers: npuflow's estimates, or Kneron's toolchain.")
    ] = "simulator",
    as_json: Json = False,
    verbose: Verbose = False,
    **flags: Any,
) -> None:
    """Predict how fast a model would run, and which nodes the NPU would leave to the slow CPU."""
    with progress_display(quiet=backend == "simulator") as progress:
        report = apply_gates(npuflow.check(model, target, progress=progress, backend=backend, **flags), gates)
    piped = write_report_formats(report, formats, [model], as_json)
    finish_report(report, as_json, verbose, report.passed, piped=piped)
