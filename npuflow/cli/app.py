"""The commands, in the order that `--help` lists them."""

from importlib import import_module
from typing import Annotated

import typer

from npuflow._version import __version__
from npuflow.cli.debug import DEBUG_OPTION
from npuflow.cli.flags import with_debug
from npuflow.cli.help import HelpfulCommand, HelpfulGroup

COMMANDS = (
    "compile",
    "check",
    "run",
    "eval",
    "package",
    "prepare",
    "export",
    "report",
    "diff",
    "inspect",
    "split",
    "build",
    "rerun",
    "reduce",
    "doctor",
    "example",
    "estimates",
    "cache",
)


def make_app(first_word: str = "") -> typer.Typer:
    """When the first word names a command, only that one is set up: all of them take a tenth of a second."""
    app = typer.Typer(
        cls=HelpfulGroup,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["--help", "-h"]},
    )
    app.callback()(_root)
    for name in [first_word] if first_word in COMMANDS else COMMANDS:
        app.command(name, cls=HelpfulCommand)(with_debug(import_module(f"npuflow.cli.{name}").command))
    return app


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"npuflow {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
    debug: Annotated[bool, DEBUG_OPTION] = False,
) -> None:
    """Take a neural network to a Kneron NPU. Start with `npuflow example`. Add --help to a command to learn more."""
