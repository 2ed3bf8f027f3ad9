from pathlib import Path
from typing import Annotated, Any

from npuflow.cli.flags import Json, Out, Verbose, argument, with_gates, with_settings
from npuflow.cli.output import finish_report, progress_display
from npuflow.judge.gates import Gates
from npuflow.options import TOOLCHAIN_SETTINGS, Options, parse_options


@with_gates
@with_settings(Options, only=(*TOOLCHAIN_SETTINGS, "threads", "key_file", "key_material"))
def command(
    gates: Gates,
    job: Annotated[Path, argument("JOB", "The `job` folder that a failed compile left.")],
    out: Out = None,
    as_json: Json = False,
    verbose: Verbose = False,
    **flags: Any,
) -> None:
    """Run a failed compile's job again, as it was."""
    from npuflow.commands.rerun import rerun

    options = parse_options(Options, flags)
    folder = out or job.absolute().parent / "rerun"
    with progress_display() as progress:
        report = rerun(job, folder, options, gates, progress)
    finish_report(report, as_json, verbose, report.passed, folder)
