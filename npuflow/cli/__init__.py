"""The command line. Each command parses its arguments, calls the API and renders the result."""

import gc
import io
import logging
import os
import sys

from npuflow.basics.errors import Interrupted, NpuflowError
from npuflow.basics.system import is_windows
from npuflow.basics.text import printable
from npuflow.cli.encoding import restart_with_utf8_names
from npuflow.cli.signals import unwind_on_signals


def main() -> None:
    restart_with_utf8_names()
    # A graph is millions of small objects and few cycles; the default would rescan them all again and again.
    # New objects are still swept soon, as numpy leaves cycles behind for each array that it reads.
    gc.set_threshold(20_000, 500, 100)
    # numpy's threads would spin for a tenth of a second after it loads, on the cores that our imports need.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")  # looking for them reads every installed package
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    unwind_on_signals()
    try:
        run(sys.argv[1:])
    finally:
        gc.freeze()  # otherwise Python walks every object several times more on its way out


def run(words: list[str]) -> None:
    """One command, without the set-up of the process. It ends in SystemExit."""
    try:
        _start_simplifier_early(words)
        from npuflow.cli.app import make_app
        from npuflow.cli.wildcards import expand_file_names

        app = make_app(*words[:1])
        # Click leaves alone the words that it is handed.
        app(expand_file_names(app, words) if is_windows() else words, prog_name="npuflow")
    except NpuflowError as error:
        logging.getLogger(__name__).debug("The command failed", exc_info=True)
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
