from pathlib import Path
from typing import Annotated, Any

import typer

import npuflow
from npuflow.cli.flags import Json, given, with_settings
from npuflow.cli.output import finish, progress_display
from npuflow.options import SourceOptions
from npuflow.report import Document


class Exported(Document):
    model: str


@with_settings(SourceOptions)
def command(
    source: Annotated[
        str,
        typer.Argument(
            help=".pt2, TorchScript, module:callable, timm:NAME, hf:NAME, Ultralytics weights, TFLite or a SavedModel."
        ),
    ],
    out: Annotated[Path, typer.Option("--out", "-o", metavar="FILE", help="The ONNX file to write.")],
    as_json: Json = False,
    **flags: Any,
) -> None:
    """Convert a PyTorch or TensorFlow model to ONNX, and compare the two."""
    with progress_display(quiet=True) as progress:
        path = npuflow.export(source, out, progress=progress, **given(flags))
    message = f"Wrote {path}. Its results match the framework's."
    finish(Exported(model=str(path)), lambda screen: screen.paragraph("", message), as_json, passed=True)
