from pathlib import Path
from typing import Annotated, Any

import typer

import npuflow
from npuflow.basics.progress import Event
from npuflow.cli.flags import Json, with_settings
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
            metavar="SOURCE",
            help="The model: .pt2, TorchScript, module:callable, timm:NAME, hf:NAME, Ultralytics weights, "
            "TFLite or a SavedModel.",
        ),
    ],
    out: Annotated[Path, typer.Option("--out", "-o", metavar="FILE", help="The ONNX file to write.")],
    as_json: Json = False,
    **flags: Any,
) -> None:
    """Convert a PyTorch or TensorFlow model to ONNX, and compare the two."""
    events = []
    with progress_display(quiet=True) as show:

        def progress(event: Event) -> None:
            events.append(event)
            show(event)

        path = npuflow.export(source, out, progress=progress, **flags)
    with_caveat = any(event.stage == "export" and event.notice for event in events)
    message = f"Wrote {path}." if with_caveat else f"Wrote {path}. Its results match the framework's."
    finish(Exported(model=str(path)), lambda screen: screen.paragraph("", message), as_json, passed=True)
