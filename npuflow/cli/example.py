import sys
from pathlib import Path
from typing import Annotated

from npuflow.basics.text import command as command_line
from npuflow.basics.text import printable
from npuflow.cli.flags import argument
from npuflow.cli.output import to_stdout


def command(folder: Annotated[Path, argument("FOLDER", "Where to write it.")] = Path("npuflow-example")) -> None:
    """Write a small trained detector, with pictures and a build config to try."""
    from npuflow.commands.example import FOUND, IMAGES, draw_found, write_example

    write_example(folder)
    draw_found(folder)
    build = folder / "build"
    compiling = ("compile", folder / "detector.onnx", "--target", "kdp720", "--calib", folder / "images", "--auto")
    lines = [
        f"{printable(folder)} has detector.onnx, which finds circles, squares and triangles, {IMAGES} images to",
        f"calibrate it on, labelled data, and nightly.yaml. {FOUND} shows what the float model finds.",
        "To build it for the NPU, and see what that build finds:",
        "  " + command_line("npuflow", *compiling, "--out", build),
        "  " + command_line("npuflow", "run", build, folder / "picture.jpg", "--out", folder / "drawn"),
    ]
    to_stdout("\n".join([*lines, ""]), sys.stdout.encoding)
