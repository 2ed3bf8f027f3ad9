from typing import Any

from npuflow.cli.flags import Json, Model, Out, Target, Verbose, with_gates, with_settings
from npuflow.cli.output import finish_report, progress_display
from npuflow.judge.gates import Gates
from npuflow.options import CheckOptions


@with_gates
@with_settings(CheckOptions)
def command(
    gates: Gates,
    model: Model,
    target: Target,
    out: Out = None,
    as_json: Json = False,
    verbose: Verbose = False,
    **flags: Any,
) -> None:
    """Write the model as an ONNX file that Kneron's toolchain accepts, without compiling it."""
    from npuflow.chips import find_chip
    from npuflow.commands.prepare import prepare_with_gates
    from npuflow.store.output import default_folder

    with progress_display(quiet=True) as progress:
        report = prepare_with_gates(model, target, out, gates, progress, flags)
    folder = out or default_folder(str(report.name), find_chip(target), prepared=True)
    finish_report(report, as_json, verbose, report.passed, folder)
