"""Take a neural network to a Kneron NPU.

The names in `__all__` are the whole public API; every submodule is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from npuflow._version import __version__
from npuflow.basics.errors import InputError, NpuflowError, ToolchainUnavailableError

if TYPE_CHECKING:
    from npuflow.commands.build import build
    from npuflow.commands.check import check
    from npuflow.commands.compile import compile
    from npuflow.commands.diff import diff
    from npuflow.commands.eval import eval
    from npuflow.commands.export import export
    from npuflow.commands.inspect import inspect
    from npuflow.commands.package import package
    from npuflow.commands.prepare import prepare
    from npuflow.commands.read_report import read_report
    from npuflow.commands.reduce import reduce
    from npuflow.commands.run import run
    from npuflow.commands.split import split
    from npuflow.report import Report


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
    "eval",
    "export",
    "inspect",
    "package",
    "prepare",
    "read_report",
    "reduce",
    "run",
    "split",
]


def __getattr__(name: str) -> Any:
    """Each is imported on first use, so that `npuflow --help` loads neither onnx nor docker."""
    if name not in __all__:
        raise AttributeError(f"module 'npuflow' has no attribute {name!r}")
    return getattr(import_module("npuflow.report" if name == "Report" else f"npuflow.commands.{name}"), name)


def __dir__() -> list[str]:
    return list(__all__)
