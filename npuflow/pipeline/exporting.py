"""`export`: a framework's model to ONNX."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from npuflow.errors import InputError, file_errors
from npuflow.helper import Helper, HelperDiedError
from npuflow.options import SourceOptions, parse_options
from npuflow.progress import Event, Progress, silent
from npuflow.sources import Source, find_source
from npuflow.store.files import replacing


def export(source: str | Path, out: str | Path, *, progress: Progress = silent, **options: Any) -> Path:
    """Convert a PyTorch or TensorFlow model, check it against the framework, and return the ONNX file."""
    found = find_source(source)
    out = Path(out)
    settings = parse_options(SourceOptions, options)
    if found.kind == "onnx":
        raise InputError(f"{found.label} is not a PyTorch or TensorFlow model. For ONNX, use `npuflow prepare`.")
    for own in (found.path, settings.weights):
        if own and own.exists() and out.exists() and os.path.samefile(own, out):
            raise InputError(f"--out {out} is the source itself. Choose another name.")
    with (
        as_onnx(found, settings, progress) as (path, _),
        file_errors("write", out),
        replacing(out) as scratch,
    ):
        shutil.copyfile(path, scratch)
    return out


@contextmanager
def as_onnx(source: Source, options: SourceOptions, progress: Progress) -> Iterator[tuple[Path, list[str]]]:
    """An ONNX file for any source, with a line on how it was made."""
    if source.kind == "nef":
        raise InputError(f"{source.label} is already compiled. Look into it with `npuflow inspect`.")
    if options.weights and source.kind not in ("callable", "pickle"):
        raise InputError(f"--weights goes with a module:callable source; {source.label} has its own.")
    if source.kind == "onnx":
        yield source.path, []
        return
    progress(Event("export", source.label))
    helper = Helper()
    with tempfile.TemporaryDirectory(prefix="npuflow-") as folder:
        path = Path(folder) / "model.onnx"
        own = SourceOptions(**{key: getattr(options, key) for key in SourceOptions.model_fields})
        try:
            helper.call("npuflow.graph.frameworks.convert:convert", source, own, path)
        except HelperDiedError as error:
            raise InputError(f"Cannot export {source.label}: {error}.") from error
        finally:
            helper.stop()
        yield path, [f"Exported from {source.kind}, with the framework's own results"]
