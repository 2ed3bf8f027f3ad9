"""Export one source and compare the ONNX with the framework's own output."""

from pathlib import Path

import onnx

from npuflow.errors import InputError, NpuflowError, one_line
from npuflow.graph.floats import refuse_quantized
from npuflow.graph.frameworks import from_hub, from_tensorflow, from_torch
from npuflow.ir.runtime import Session, first_difference
from npuflow.options import SourceOptions
from npuflow.sources import Source

_TOLERANCE = 1e-3  # two frameworks order their sums differently
_ROUTES = {"tflite": from_tensorflow, "saved-model": from_tensorflow, "timm": from_hub, "hub-folder": from_hub}


def convert(source: Source, options: SourceOptions, out: Path) -> None:
    route = _ROUTES.get(source.kind, from_torch)
    try:
        inputs, expected = route.convert(source, options, out)
    except NpuflowError:
        raise
    except Exception as error:  # the user's own code runs here, and may raise anything
        raise InputError(f"Cannot export {source.label}: {type(error).__name__}: {one_line(error, 500)}") from error
    model = onnx.load(out)
    refuse_quantized(model, source.label)
    results = Session(model).run(dict(zip((value.name for value in model.graph.input), inputs, strict=False)))
    if len(results) != len(expected):
        moved: str | None = f"it has {len(results)} outputs, not {len(expected)}"
    else:
        moved = first_difference(dict(zip(results, expected, strict=True)), results, _TOLERANCE)
    if moved:
        raise NpuflowError(
            f"The ONNX of {source.label} does not match the framework's own output: {moved}. Nothing was "
            "written. Look for randomness, training mode or data-dependent Python in the model."
        )
