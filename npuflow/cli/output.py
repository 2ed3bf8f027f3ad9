"""Where results and progress go."""

import logging
import os
import shutil
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from npuflow.basics.errors import InputError
from npuflow.basics.progress import Event, Progress
from npuflow.basics.text import printable
from npuflow.report import Document, Report

if TYPE_CHECKING:
    from npuflow.render.screen import Screen


log = logging.getLogger(__name__)


@contextmanager
def last_screen(document: Document, as_json: bool, exit_code: int = 0, piped: bool = False) -> Iterator["Screen"]:
    """Shows what is drawn on it, and ends the command. `piped` says that stdout already holds another format."""
    from npuflow.render.screen import Screen

    stream = sys.stderr if as_json or piped else sys.stdout
    screen = Screen(shutil.get_terminal_size().columns)
    yield screen
    if stream.isatty() or os.environ.get("FORCE_COLOR"):
        from rich.console import Console

        console = Console(file=stream, highlight=False)
        for line in screen.lines:
            console.print(line, soft_wrap=True)
    elif stream is sys.stdout:
        to_stdout("".join(f"{line.plain}\n" for line in screen.lines), stream.encoding)
    else:
        stream.write("".join(f"{line.plain}\n" for line in screen.lines))
    if as_json:
        to_stdout(document.to_json())
    raise typer.Exit(exit_code)


def finish_report(
    report: Report, as_json: bool, verbose: bool, passed: bool, folder: Path | None = None, piped: bool = False
) -> None:
    from npuflow.render.terminal.report import show_report

    with last_screen(report, as_json, 0 if passed else 1, piped) as screen:
        show_report(screen, report, folder, verbose)


def gates_hold(report: Report) -> bool:
    return all(gate.passed for gate in report.gates)


def write_report_formats(
    report: Report, files: Mapping[str, Path], inputs: Iterable[str | Path], as_json: bool
) -> bool:
    if not files:
        return False
    from npuflow.render import html, markdown, tables

    renderers = {
        "html": html.report_page,
        "markdown": markdown.report_markdown,
        "csv": tables.report_csv,
        "pipedream": tables.pipedream_graph,
    }
    return write_formats({path: renderers[name](report) for name, path in files.items()}, inputs, as_json)


def write_formats(texts: Mapping[Path, str], inputs: Iterable[str | Path], as_json: bool) -> bool:
    """Returns whether one of them went to stdout."""
    from npuflow.store.ownership import write_named_file

    piped = Path("-") in texts
    if piped and as_json:
        raise InputError("--json already takes stdout. Name a file for the other format.")
    for source in filter(os.path.exists, inputs):
        if clash := next((path for path in texts if path.is_file() and _was_read(path, Path(source))), None):
            raise InputError(f"{clash} is the input. Choose another name for the output.")
    for path, text in texts.items():
        if path == Path("-"):
            to_stdout(text)
        else:
            write_named_file(path, text.encode(), _Lines(quiet=True))
    return piped


def _was_read(path: Path, source: Path) -> bool:
    from npuflow.readers.files import read_file

    with suppress(InputError):
        inside = source.is_dir() and path.resolve().is_relative_to(source.resolve())
        return path.samefile(source) or (inside and bool(read_file(path)))
    return False


def to_stdout(text: str, encoding: str = "utf-8") -> None:
    """All of it, or an error. A stream can take a part without complaint when its disk fills up."""
    remaining = memoryview(text.encode(encoding, "backslashreplace"))
    try:
        sys.stdout.flush()
        while remaining:
            remaining = remaining[sys.stdout.buffer.write(remaining) or 0 :]
        sys.stdout.buffer.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python would try again as it exits
        if not isinstance(error, BrokenPipeError):  # the reader has what it wants, as with `| head`
            raise InputError(f"Cannot write to standard output: {error.strerror}. The output is incomplete.") from error


@contextmanager
def progress_display(*, quiet: bool = False) -> Iterator[Progress]:
    """A live bar in a terminal; elsewhere a line for each step, or with `quiet` only the notices."""
    if log.isEnabledFor(logging.DEBUG):
        yield lambda event: log.debug(
            "%s: %s%s", event.stage, event.detail, f" {event.done}/{event.total}" * bool(event.total)
        )
        return
    if not sys.stderr.isatty():
        yield _Lines(quiet)
        return
    from rich import progress as bars
    from rich.console import Console
    from rich.table import Column
    from rich.text import Text

    words = bars.TextColumn("{task.description}", markup=False, table_column=Column(ratio=1, no_wrap=True))
    columns = bars.SpinnerColumn(), bars.TimeElapsedColumn(), bars.BarColumn(16), words
    with bars.Progress(*columns, console=Console(stderr=True), transient=True, expand=True) as live:
        task = live.add_task("starting", total=None)

        def show(event: Event) -> None:
            if event.notice:
                live.console.print(Text(printable(event.detail)))
                return
            count = f" {event.done}/{event.total}" if event.total else ""
            live.tasks[0].total = event.total  # `update` cannot go back to a bar without an end
            text = printable(f"{event.stage}: {event.detail}{count}".rstrip(": "))
            live.update(task, description=text, completed=event.done or 0)

        yield show


class _Lines:
    def __init__(self, quiet: bool) -> None:
        self._quiet = quiet
        self._last = ("", 0)
        self._lock = threading.Lock()

    def __call__(self, event: Event) -> None:
        if event.passing or (self._quiet and not event.notice):
            return
        # A stage gets one line, and a long count one more for each quarter.
        counting = event.total is not None and event.total >= 200
        step = event.stage, 4 * (event.done or 0) // (event.total or 1) if counting else 0
        with self._lock:
            if event.notice or step != self._last:
                count = f" {event.done}/{event.total}" if counting else ""
                text = event.detail if event.notice else f"{event.stage}: {event.detail}{count}".rstrip(": ")
                sys.stderr.write(printable(text) + "\n")
                self._last = self._last if event.notice else step
