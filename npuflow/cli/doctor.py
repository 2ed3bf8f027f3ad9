from pathlib import Path
from typing import Annotated, Any

import typer

from npuflow.cli.flags import Json, option, with_settings
from npuflow.cli.output import last_screen, progress_display
from npuflow.options import DeviceOptions, RunOptions, parse_options


@with_settings(DeviceOptions, only=("device_python",))
@with_settings(RunOptions, only=("image", "toolchain_python", "pull"))
def command(
    clean: Annotated[bool, typer.Option("--clean", help="Remove containers that killed runs left.")] = False,
    require: Annotated[bool, typer.Option("--require", help="Exit 3 unless a NEF can be made here.")] = False,
    trial: Annotated[
        bool, typer.Option("--try", help="Build the example with the toolchain, and write an archive for a bug report.")
    ] = False,
    out: Annotated[Path, option("FILE", "The archive of --try.", "--out", "-o")] = Path("npuflow-doctor.zip"),
    as_json: Json = False,
    **flags: Any,
) -> None:
    """Check the set-up, and say how to mend it."""
    from npuflow.commands.doctor import diagnose

    device = parse_options(DeviceOptions, {"device_python": flags.pop("device_python", None)})
    options = parse_options(RunOptions, flags)
    with progress_display(quiet=not trial) as progress:
        diagnosis = diagnose(options, device, clean, progress)
        failure_code = 1 if diagnosis.ready else 3
        if trial:
            from npuflow.commands.doctor_trial import try_toolchain

            try_toolchain(diagnosis, options, out, progress)

    with last_screen(diagnosis, as_json, 0 if diagnosis.ready or not (require or trial) else failure_code) as screen:
        styles = {"ok": "green", "warning": "yellow", "missing": "red"}
        for check in diagnosis.checks:
            screen.paragraph(f"{check.status:8}{check.name:10}", check.message, styles[check.status])
            if check.fix:
                screen.line((" " * 10 + check.fix, "bold"))
        screen.gap()
        absent = "No NEF can be made here yet. `check`, `prepare` and the simulator work."
        screen.paragraph("", "Ready to compile NEFs." if diagnosis.ready else absent)
        if diagnosis.archive:
            screen.paragraph(
                "", f"Wrote {diagnosis.archive}, which holds no key and none of your paths, for a bug report."
            )
