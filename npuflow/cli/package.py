from pathlib import Path
from typing import Annotated, Any

import typer

import npuflow
from npuflow.cli.flags import Build, BuildModel, Json, Then, with_settings
from npuflow.cli.output import finish
from npuflow.options import READING_SETTINGS, Options


@with_settings(Options, only=READING_SETTINGS)
def command(
    build: Build,
    out: Annotated[Path, typer.Option("--out", "-o", metavar="DIR", help="The folder to write.")],
    model: BuildModel = None,
    then: Then = None,
    force: Annotated[bool, typer.Option("--force", help="Package it even though its verdict is broken.")] = False,
    as_json: Json = False,
    **flags: Any,
) -> None:
    """Write a folder that runs a finished build without npuflow."""
    from npuflow.render.results import show_package

    package = npuflow.package(build, out, model=model, then=then, force=force, **flags)
    finish(package, lambda screen: show_package(screen, package), as_json, passed=True)
