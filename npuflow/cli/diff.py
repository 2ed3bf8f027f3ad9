from pathlib import Path
from typing import Annotated

import typer

from npuflow.cli.flags import Json, SnpeRuntime, with_formats, with_gates
from npuflow.cli.output import finish, gates_hold, write_formats
from npuflow.judge.gates import Gates, apply_gates


@with_formats("html", "markdown", "csv")
@with_gates
def command(
    gates: Gates,
    formats: dict[str, Path],
    old: Annotated[str, typer.Argument(metavar="OLD", help="The earlier build folder, report, log or profile.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="The later one. Gates judge this side.")],
    runtime: SnpeRuntime = None,
    new_runtime: Annotated[
        str | None, typer.Option(metavar="NAME", help="Another runtime for NEW, to compare two.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Say whether a new build is better or worse than an old one, and what changed."""
    from npuflow.commands.diff import read_sides
    from npuflow.comparing.changes import compare
    from npuflow.render import html, markdown, tables
    from npuflow.render.terminal.diff import show_diff

    before, after = read_sides(old, new, runtime, new_runtime)
    after = apply_gates(after, gates)
    diff = compare(before, after, (old, new))
    diff.gates = after.gates
    renderers = {"html": html.diff_page, "markdown": markdown.diff_markdown, "csv": tables.diff_csv}
    piped = write_formats({path: renderers[name](diff) for name, path in formats.items()}, [old, new], as_json)
    finish(diff, lambda screen: show_diff(screen, diff), as_json, gates_hold(after), piped=piped)
