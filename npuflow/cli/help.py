"""The layout of `--help`. Typer's own cuts long flags short in a narrow terminal and shows Python's type names."""

import shutil
import textwrap
from collections.abc import Iterable
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

_TEXT_COLUMN = 26
_FIRST = "Everyday options"
_LAST = "Other options"
# A command's own flags stand first, joined by these from the groups further down.
_EVERYDAY = {
    "compile": ("calib", "auto", "data", "cut"),
    "check": ("cut", "input_shape", "precision", "html"),
    "prepare": ("cut", "input_shape", "approximate", "embed_norm"),
    "reduce": ("cut", "input_shape", "image", "timeout"),
    "rerun": ("image", "timeout", "memory"),
    "build": ("backend",),
    "package": ("labels",),
    "export": ("input_shape", "weights"),
    "eval": ("max_drop", "score_samples"),
    "report": ("html", "markdown"),
    "diff": ("html", "markdown"),
}
_RARE = ("as_json", "verbose", "debug", "help", "version", "set_", "scheduler", "memory_budget", "new_runtime")

Section = list[tuple[str, str]]


class HelpfulCommand(TyperCommand):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, Section] = {"Arguments": [], _FIRST: []}
        usage = [ctx.command_path]
        parameters: list[Any] = self.get_params(ctx)
        for parameter in parameters:
            is_argument = parameter.param_type_name == "argument"
            if parameter.required:
                usage.append(parameter.metavar if is_argument else f"{parameter.opts[0]} {parameter.metavar}")
            elif is_argument:
                usage.append(f"[{parameter.metavar}]")
            sections.setdefault(self._heading(parameter), []).append(_row(parameter))
        sections[_LAST] = sections.pop(_LAST)
        _show(" ".join([*usage, "[OPTIONS]"]), self.help, sections)

    def _heading(self, parameter: Any) -> str:
        if parameter.param_type_name == "argument":
            return "Arguments"
        if parameter.name in _EVERYDAY.get(str(self.name), ()):
            return _FIRST
        return _LAST if parameter.name in _RARE else getattr(parameter, "rich_help_panel", None) or _FIRST


class HelpfulGroup(TyperGroup):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        commands = [(name, (command.help or "").partition("\n\n")[0]) for name, command in self.commands.items()]
        options = [_row(parameter) for parameter in self.get_params(ctx)]
        _show(f"{ctx.command_path} COMMAND [OPTIONS]", self.help, {"Commands": commands, "Options": options})


def _row(parameter: Any) -> tuple[str, str]:
    text = parameter.help or ""
    if parameter.required and parameter.param_type_name == "option":
        text += " Required."
    elif parameter.default not in (None, False) and not parameter.required:
        text += f" Default: {parameter.default}."
    if parameter.param_type_name == "argument":
        return parameter.metavar, text
    flags = ", ".join([*sorted(parameter.opts, key=lambda flag: not flag.startswith("--")), *parameter.secondary_opts])
    return flags if parameter.is_flag else f"{flags} {parameter.metavar}", text


def _show(usage: str, description: str | None, sections: dict[str, Section]) -> None:
    width = max(50, min(shutil.get_terminal_size().columns, 100))
    lines = _wrapped(f"Usage: {usage}", width, "", "  ")
    for paragraph in (description or "").split("\n\n"):
        lines += ["", *_wrapped(paragraph, width, "", "")]
    for heading, rows in sections.items():
        if rows:
            lines += ["", typer.style(f"{heading}:", bold=True), *_columns(rows, width)]
    typer.echo("\n".join(lines))


def _columns(rows: Section, width: int) -> Iterable[str]:
    """A name too long for its column gets a line of its own."""
    hang = " " * min(_TEXT_COLUMN, max(len(name) for name, _ in rows) + 4)
    for name, text in rows:
        fits = len(name) + 4 <= len(hang)
        if not fits:
            yield f"  {name}"
        yield from _wrapped(text, width, f"  {name}".ljust(len(hang)) if fits else hang, hang)


def _wrapped(text: str, width: int, first: str, hang: str) -> list[str]:
    return textwrap.wrap(
        text, width, initial_indent=first, subsequent_indent=hang, break_on_hyphens=False, break_long_words=False
    )
