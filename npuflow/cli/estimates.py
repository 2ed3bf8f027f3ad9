from enum import StrEnum
from pathlib import Path
from typing import Annotated

from npuflow.cli.flags import Json, argument, option
from npuflow.cli.output import last_screen, progress_display

_MOST_ROWS = 12


class Action(StrEnum):
    SHOW = "show"
    FIT = "fit"


def command(
    action: Annotated[
        Action, argument("|".join(Action), "Show the errors, or write a file for --fit that lessens them.")
    ] = Action.SHOW,
    out: Annotated[Path, option("FILE", "Where the fit goes.", "--out", "-o")] = Path("npuflow-fit.json"),
    as_json: Json = False,
) -> None:
    """Compare the FPS estimates with your own toolchain runs, and fit them to those."""
    from npuflow.basics.text import figure, rough
    from npuflow.commands.estimates import estimate_record

    with progress_display(quiet=True) as progress:
        record = estimate_record(out if action == Action.FIT else None, progress)

    with last_screen(record, as_json, 0 if action == Action.SHOW or record.written else 1) as screen:
        if not record.chips:
            screen.paragraph(
                "", "No toolchain run is on record yet. Each compile, or check --backend toolchain, adds one."
            )
        for chip in record.chips:
            screen.paragraph(
                f"{chip.target}: ", f"the estimates are off by a median of {chip.median_error:.0%}.", "bold"
            )
            rows = [
                (
                    build.name,
                    build.toolchain,
                    f"~{rough(build.estimated_fps)}",
                    figure(build.toolchain_fps),
                    f"{build.error:+.0%}",
                )
                for build in chip.builds[-_MOST_ROWS:]
            ]
            screen.table(("Model", "Toolchain", "Estimated FPS", "Its FPS", "Error"), rows, left=2)
            screen.paragraph("", chip.note)
            screen.gap()
        if record.written:
            screen.paragraph(
                "", f"Wrote {record.written}. It applies only where you name it with --fit, or with `fit:` in a config."
            )
        elif any(chip.fit for chip in record.chips):
            screen.paragraph("", "To write the fit:", command="npuflow estimates fit", indent=2)
