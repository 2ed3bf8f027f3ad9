from pathlib import Path
from typing import Annotated, Any

import npuflow
from npuflow.cli.flags import Json, SnpeRuntime, Verbose, argument, option, with_formats, with_gates, with_settings
from npuflow.cli.output import finish_report, gates_hold, write_report_formats
from npuflow.judge.gates import Gates, apply_gates
from npuflow.options import GraphOptions


@with_formats("html", "markdown", "csv", "pipedream")
@with_gates
@with_settings(GraphOptions, only=("input_shape",))
def command(
    gates: Gates,
    formats: dict[str, Path],
    files: Annotated[list[str], argument("FILE...", "Logs, reports, profiles or folders; - for stdin.")],
    model: Annotated[str | None, option("FILE", "The model behind the log, to explain its CPU nodes.")] = None,
    target: Annotated[str | None, option("CHIP", "The chip, if the log does not say.", "--target", "-t")] = None,
    runtime: SnpeRuntime = None,
    as_json: Json = False,
    verbose: Verbose = False,
    **flags: Any,
) -> None:
    """Explain a Kneron log, an SNPE or PipeDream profile, or a build."""
    report = apply_gates(npuflow.read_report(files, model=model, target=target, runtime=runtime, **flags), gates)
    piped = write_report_formats(report, formats, [*files, model or ""], as_json)
    finish_report(report, as_json, verbose, gates_hold(report), piped=piped)
