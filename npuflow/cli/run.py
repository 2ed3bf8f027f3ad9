from pathlib import Path
from typing import Annotated, Any

import typer

import npuflow
from npuflow.basics.errors import NpuflowError
from npuflow.basics.text import printable
from npuflow.cli.flags import Build, BuildModel, Json, On, Then, with_settings
from npuflow.cli.output import finish, progress_display
from npuflow.options import BUILD_USER_SETTINGS, DeviceOptions, Options


@with_settings(DeviceOptions)
@with_settings(Options, only=BUILD_USER_SETTINGS)
def command(
    build: Build,
    inputs: Annotated[
        list[str],
        typer.Argument(metavar="INPUT...", help="Pictures, arrays, folders of them, videos, camera:0, or URLs."),
    ],
    out: Annotated[Path | None, typer.Option("--out", "-o", metavar="DIR", help="Draw the results here.")] = None,
    on: On = None,
    threshold: Annotated[
        float | None, typer.Option(metavar="SCORE", help="The lowest score of a detection: the build's, or 0.25.")
    ] = None,
    then: Then = None,
    frames: Annotated[int | None, typer.Option(metavar="N", help="Stop each video after this many frames.")] = None,
    model: BuildModel = None,
    as_json: Json = False,
    **flags: Any,
) -> None:
    """Run a finished build on pictures or video, and draw what it finds."""
    from npuflow.render.results import show_results
    from npuflow.runtime.video import is_video

    flags |= {"model": model, "threshold": threshold, "then": then, "frames": frames, "keep_frames": as_json}
    failure = None
    try:
        with progress_display(quiet=not any(map(is_video, inputs))) as progress:
            results = npuflow.run(build, inputs, out, on=on and on.value, progress=progress, **flags)
    except NpuflowError as error:
        if "results" not in vars(error):
            raise
        failure, results = error, vars(error)["results"]
    try:
        code = failure.exit_code if failure else 0
        finish(results, lambda screen: show_results(screen, results, out), as_json, not failure, failure_code=code)
    finally:
        if failure:
            typer.echo(printable(f"Error: {failure}"), err=True)
