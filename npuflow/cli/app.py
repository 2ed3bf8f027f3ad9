"""The commands, in the order that `--help` lists them."""

from typing import Annotated

import typer

from npuflow._version import __version__
from npuflow.cli import (
    build,
    cache,
    check,
    compile,
    diff,
    doctor,
    estimates,
    eval,
    example,
    export,
    inspect,
    package,
    prepare,
    reduce,
    report,
    rerun,
    run,
    split,
)
from npuflow.cli.debug import DEBUG_OPTION
from npuflow.cli.flags import with_debug
from npuflow.cli.help import HelpfulCommand, HelpfulGroup

app = typer.Typer(
    cls=HelpfulGroup,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"npuflow {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
    debug: Annotated[bool, DEBUG_OPTION] = False,
) -> None:
    """Take a neural network to a Kneron NPU. Start with `npuflow example`. Add --help to a command to learn more."""


for module in (
    compile,
    check,
    run,
    eval,
    package,
    prepare,
    export,
    report,
    diff,
    inspect,
    split,
    build,
    rerun,
    reduce,
    doctor,
    example,
    estimates,
    cache,
):
    app.command(module.__name__.rpartition(".")[2], cls=HelpfulCommand)(with_debug(module.command))
