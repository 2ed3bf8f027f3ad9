"""Names outside ASCII, on a system whose locale knows only ASCII."""

import os
import sys
from contextlib import suppress
from pathlib import Path


def restart_with_utf8_names() -> None:
    """Python fixes the encoding of file names as it starts, and with ASCII it cannot open `modèle.onnx` from a list."""
    program = Path(sys.argv[0])
    is_ours = program.name == "npuflow" or program.parts[-2:] == ("npuflow", "__main__.py")
    if sys.getfilesystemencoding() != "ascii" or not is_ours:  # another program that calls us must not run twice
        return
    # Child processes need the same names, and the terminal still gets ASCII.
    environment = {"PYTHONIOENCODING": "ascii:backslashreplace", **os.environ, "PYTHONUTF8": "1"}
    if "utf8" not in sys._xoptions:
        with suppress(OSError):
            os.execve(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]], environment)
