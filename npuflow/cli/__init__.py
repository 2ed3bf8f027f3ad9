"""The command line. Each command parses its arguments, calls the API and renders the result."""

import gc
import io
import signal
import sys
from types import FrameType

from npuflow.errors import NpuflowError
from npuflow.text import printable


class Interrupted(BaseException):
    def __init__(self, number: int) -> None:
        self.number = number


def _interrupt(number: int, _: FrameType | None) -> None:
    """Unwind once; a second signal must not cut the clean-up short."""
    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, signal.SIG_IGN)
    raise Interrupted(number)


def main() -> None:
    # A graph is millions of small objects and few cycles; the default would rescan them all again and again.
    gc.set_threshold(200_000, 50, 100)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, _interrupt)
        _start_simplifier_early(sys.argv[1:])
        from npuflow.cli.app import app

        app(prog_name="npuflow")
    except NpuflowError as error:
        sys.stderr.write("Error: " + "\n  ".join(map(printable, str(error).split("\n"))) + "\n")
        sys.exit(error.exit_code)
    except Interrupted as interrupt:
        sys.stderr.write("Interrupted.\n")
        sys.exit(128 + interrupt.number)


def _start_simplifier_early(arguments: list[str]) -> None:
    """Its imports take a second, which can pass on another core during ours."""
    if len(arguments) > 1 and arguments[0] in ("check", "prepare", "compile") and "--help" not in arguments:
        from npuflow.graph.native import native

        native.start()
