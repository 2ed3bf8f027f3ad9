from pathlib import Path
from typing import Annotated, Any

import npuflow
from npuflow.basics.progress import Event
from npuflow.cli.flags import Json, argument, option, with_settings
from npuflow.cli.output import last_screen, progress_display
from npuflow.options import SourceOptions
from npuflow.report import Document


class Exported(Document):
    model: str


@with_settings(SourceOptions)
def command(
    source: Annotated[
        str,
        argument(
            "SOURCE",
            "The model: .pt2, TorchScript, module:callable, timm:NAME, hf:NAME, Ultralytics weights, "
            "TFLite or a SavedModel.",
        ),
    ],
    out: Annotated[Path, option("FILE", "The ONNX file to write.", "--out", "-o")],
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
    with last_screen(Exported(model=str(path)), as_json) as screen:
        screen.paragraph("", f"Wrote {path}." + " Its results match the framework's." * (not with_caveat))
