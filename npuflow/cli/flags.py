"""Flags that several commands share, and flags made from the settings classes."""

import inspect
from collections.abc import Callable, Collection
from enum import StrEnum
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

import typer

from npuflow import options as settings
from npuflow.basics.errors import InputError
from npuflow.basics.text import parse_size, printable
from npuflow.cli.debug import DEBUG_OPTION
from npuflow.judge.gates import Gates, unknown_waivers
from npuflow.options import Settings, parse_options

Command = TypeVar("Command", bound=Callable[..., None])

Target = Annotated[
    str, typer.Option("--target", "-t", metavar="CHIP", help="The chip: kdp520, kdp720, kdp530, kdp630 or kdp730.")
]
Model = Annotated[
    str, typer.Argument(metavar="MODEL", help="The trained model: an ONNX file, or anything that `export` takes.")
]
Out = Annotated[
    Path | None,
    typer.Option("--out", "-o", metavar="DIR", help="The output folder; by default one in npuflow-out."),
]


class RunsOn(StrEnum):
    FLOAT = "float"
    SIMULATOR = "simulator"
    TOOLCHAIN = "toolchain"
    DEVICE = "device"


On = Annotated[
    RunsOn | None,
    typer.Option(metavar="|".join(RunsOn), case_sensitive=False, help="What runs the model; by default what built it."),
]
Build = Annotated[Path, typer.Argument(metavar="BUILD", help="A folder that `compile` wrote.")]
BuildModel = Annotated[str | None, typer.Option(metavar="NAME", help="Which model, when the build has several.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON. Everything else goes to stderr.")]
Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="Show every finding and every CPU node.")]

_PANELS: dict[type[Settings], str] = {
    settings.SourceOptions: "Model",
    settings.PixelOptions: "Preprocessing",
    settings.GraphOptions: "Model",
    settings.CalibrationOptions: "Calibration (sample inputs that set the range of each number)",
    settings.ScoreOptions: "Accuracy",
    settings.GoalOptions: "Accuracy",
    settings.PrecisionOptions: "Precision (how many bits each number gets)",
    settings.QuantizeOptions: "Quantization (turning floats into integers)",
    settings.NefOptions: "NEF (the file that the device loads)",
    settings.RunOptions: "Toolchain (Kneron's compiler)",
    settings.DeviceOptions: "Device",
}
_REPEATABLE = ("input_shape", "calib", "model_id", "wide_nodes", "per_input", "pin")
_METAVARS = {
    "input_shape": "SHAPE",
    "calib": "PATH",
    "toolchain_python": "PATH",
    "device_python": "PATH",
    "pin": "NAME=NUMBER",
    "cut": "auto|TENSORS",
    "mean": "R,G,B",
    "std": "R,G,B",
    "image": "REF",
    "memory": "SIZE",
    "cut_front": "auto|TENSORS",
    "per_input": "NAME.KEY=SETTING",
    "decode": "NAME|FILE.py:FUNCTION",
    "wide_nodes": "NODE",
    "time_budget": "SECONDS",
    "timeout": "SECONDS",
    "min_snr": "DB",
    "model_id": "ID",
    "model_version": "HEX",
    "input_format": "LAYOUT",
    "optimize": "0|1|2|3|4",
}
_FORMATS = {
    "html": "a self-contained page",
    "markdown": "Markdown",
    "csv": "the layers as CSV",
    "pipedream": "a PipeDream graph",
}


def _add(command: Command, name: str, kind: Any, option: Any) -> None:
    signature = inspect.signature(command)
    kept = [item for item in signature.parameters.values() if item.kind != item.VAR_KEYWORD]
    added = inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind, option])
    command.__signature__ = signature.replace(parameters=[*kept, added])  # type: ignore[attr-defined]


def _choices(annotation: Any) -> list[str]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for part in get_args(annotation) for choice in _choices(part)]


def _metavar(annotation: Any) -> str:
    return "|".join(_choices(annotation)) or ("PATH" if "Path" in str(annotation) else "NUMBER")


def with_settings(kind: type[Settings], only: Collection[str] = ()) -> Callable[[Command], Command]:
    """Add a flag for each setting. Values stay text, for the settings class to check; the command takes **flags."""

    def decorate(command: Command) -> Command:
        docs = kind.field_docs()
        for name, field in kind.model_fields.items():
            if (only and name not in only) or name == "max_drop":  # that one is among the gates
                continue
            flag = name.replace("_", "-")
            panel = next(title for group, title in _PANELS.items() if name in group.model_fields)
            common: dict[str, Any] = {
                "help": docs.get(name),
                "rich_help_panel": panel,
                "show_default": False,
            }
            if field.annotation in (bool, bool | None):
                _add(
                    command,
                    name,
                    bool | None,
                    typer.Option(f"--{flag}/--no-{flag}" if field.default is not False else f"--{flag}", **common),
                )
                continue
            if isinstance(field.default, str | int | float):
                common["help"] = f"{docs.get(name)} Default: {field.default}."
            metavar = _METAVARS.get(name) or _metavar(field.annotation)
            _add(
                command,
                name,
                list[str] | None if name in _REPEATABLE else str | None,
                typer.Option(f"--{flag}", metavar=metavar, **common),
            )
        return command

    return decorate


def with_gates(command: Command) -> Command:
    panel: dict[str, Any] = {
        "rich_help_panel": "Gates (limits that make the command exit with 1)",
        "show_default": False,
    }
    _add(
        command,
        "fail_on_cpu",
        bool | None,
        typer.Option("--fail-on-cpu", help="Fail if any node is off the NPU.", **panel),
    )
    for name, kind, metavar in (
        ("min_fps", str, "FPS"),
        ("max_drop", str, "POINTS"),
        ("fail_on", str, _metavar(Gates.model_fields["fail_on"].annotation)),
        ("waive", list[str], "ID"),
    ):
        option = typer.Option(f"--{name.replace('_', '-')}", metavar=metavar, help=Gates.field_docs()[name], **panel)
        _add(command, name, kind | None, option)
    return command


def with_formats(*names: str) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for name in names:
            text = f"Write {_FORMATS[name]} to this file, or with - to stdout."
            _add(
                command,
                name,
                Path | None,
                typer.Option(f"--{name}", metavar="FILE", help=text, rich_help_panel="Files"),
            )
        return command

    return decorate


def take_gates(flags: dict[str, Any]) -> Gates:
    """Remove the gates from a command's flags."""
    values = {name: flags.pop(name) or None for name in ("min_fps", "max_drop", "fail_on", "waive")}
    for _, warning in unknown_waivers(values["waive"] or ()):
        typer.echo(printable(f"Warning: {warning}"), err=True)
    return parse_options(Gates, values | {"max_cpu_nodes": 0 if flags.pop("fail_on_cpu") else None})


def take_formats(flags: dict[str, Any]) -> dict[str, Path]:
    return {name: path for name in _FORMATS if (path := flags.pop(name, None))}


def parse_size_flag(flag: str, text: str) -> int:
    try:
        return parse_size(text)
    except ValueError as error:
        raise InputError(f"Bad {flag}: {error}.") from None


def given(flags: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value is not None and value != []}


def with_debug(command: Callable[..., None]) -> Callable[..., None]:
    """Add --debug, whose callback does all the work, so the command itself is not given it."""

    @wraps(command)
    def without_debug(**arguments: Any) -> None:
        del arguments["debug"]
        command(**arguments)

    _add(without_debug, "debug", bool | None, DEBUG_OPTION)
    return without_debug
