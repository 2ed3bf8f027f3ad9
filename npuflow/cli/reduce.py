from typing import Any

import npuflow
from npuflow.basics.text import plural
from npuflow.cli.flags import Json, Model, Out, Target, with_settings
from npuflow.cli.output import last_screen, progress_display
from npuflow.options import TOOLCHAIN_SETTINGS, CheckOptions, RunOptions


@with_settings(RunOptions, only=(*TOOLCHAIN_SETTINGS, "pull"))
@with_settings(CheckOptions)
def command(model: Model, target: Target, out: Out = None, as_json: Json = False, **flags: Any) -> None:
    """Find the few nodes on which the toolchain fails, and write them as a small model."""
    from npuflow.chips import find_chip
    from npuflow.commands.reduce import reduced_folder

    with progress_display() as progress:
        report = npuflow.reduce(model, target, out, progress=progress, **flags)

    with last_screen(report, as_json) as screen:
        for finding in report.findings:
            screen.paragraph("", finding.message)
            screen.paragraph("  Next: ", finding.fix or "", "bold", indent=4, command=finding.command)
        if (found := report.reduction) and found.nodes:
            path = (out or reduced_folder(str(report.name), find_chip(target))) / report.artifacts["model"]
            screen.gap()
            screen.paragraph("The failure: ", str(found.failure), "dim", indent=2)
            screen.paragraph(
                "",
                f"It took {plural(found.evaluations, 'evaluation')} to get from {found.of_nodes} nodes to "
                f"{len(found.nodes)}. {path} has them with random weights, so you can send it to Kneron.",
            )
