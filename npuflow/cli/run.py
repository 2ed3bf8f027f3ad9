from pathlib import Path
from typing import Annotated, Any

import typer

import npuflow
from npuflow.cli.flags import Build, BuildModel, Json, On, with_settings
from npuflow.cli.output import finish, progress_display
from npuflow.options import BUILD_USER_SETTINGS, DeviceOptions, Options


@with_settings(DeviceOptions)
@with_settings(Options, only=BUILD_USER_SETTINGS)
def command(
    build: Build,
    inputs: Annotated[list[Path], typer.Argument(metavar="INPUT...", help="Pictures, arrays, or folders of them.")],
    out: Annotated[Path | None, typer.Option("--out", "-o", metavar="DIR", help="Draw the results here.")] = None,
    on: On = None,
    threshold: Annotated[
        float | None, typer.Option(metavar="SCORE", help="The lowest score of a detection: the build's, or 0.25.")
    ] = None,
    model: BuildModel = None,
    as_json: Json = False,
    **flags: Any,
) -> None:
    """Run a finished build on pictures, and draw what it finds."""
    from npuflow.render.results import show_results

    with progress_display(quiet=True) as progress:
        results = npuflow.run(
            build, inputs, out, on=on and on.value, model=model, threshold=threshold, progress=progress, **flags
        )
    finish(results, lambda screen: show_results(screen, results, out), as_json, passed=True)
