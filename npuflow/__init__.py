"""Take a neural network to a Kneron NPU.

The names in `__all__` are the whole public API; every submodule is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from npuflow._version import __version__
from npuflow.errors import InputError, NpuflowError, ToolchainUnavailableError

if TYPE_CHECKING:
    from npuflow.nightly.run import build
    from npuflow.pipeline.checking import check, prepare
    from npuflow.pipeline.compiling import compile
    from npuflow.pipeline.exporting import export
    from npuflow.pipeline.reading import diff, inspect, read_report
    from npuflow.pipeline.splitting import split
    from npuflow.report import Report

# Imported on first use, so that `npuflow --help` loads neither onnx nor docker.
_HOMES = {
    "Report": "npuflow.report",
    "build": "npuflow.nightly.run",
    "check": "npuflow.pipeline.checking",
    "compile": "npuflow.pipeline.compiling",
    "diff": "npuflow.pipeline.reading",
    "export": "npuflow.pipeline.exporting",
    "inspect": "npuflow.pipeline.reading",
    "prepare": "npuflow.pipeline.checking",
    "read_report": "npuflow.pipeline.reading",
    "split": "npuflow.pipeline.splitting",
}

__all__ = [
    "InputError",
    "NpuflowError",
    "Report",
    "ToolchainUnavailableError",
    "__version__",
    "build",
    "check",
    "compile",
    "diff",
    "export",
    "inspect",
    "prepare",
    "read_report",
    "split",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'npuflow' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return list(__all__)
