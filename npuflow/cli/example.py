import sys
from pathlib import Path
from typing import Annotated

import typer

from npuflow.cli.output import to_stdout
from npuflow.text import command as command_line
from npuflow.text import printable


def command(
    folder: Annotated[Path, typer.Argument(help="Where to write it.")] = Path("npuflow-example"),
    out: Annotated[Path | None, typer.Option("--out", "-o", metavar="DIR", help="The same as the argument.")] = None,
) -> None:
    """Write a small detector, images and a build config to try."""
    from npuflow.commands.example import IMAGES, write_example

    folder = out or folder
    write_example(folder)
    first = command_line(
        "npuflow", "compile", folder / "detector.onnx", "--target", "kdp720", "--calib", folder / "images"
    )
    to_stdout(
        f"{printable(folder)} has detector.onnx, {IMAGES} images and nightly.yaml. Try:\n  {first}\n",
        sys.stdout.encoding,
    )
