"""Starts the worker with the Python that has the toolchain: `python launcher.py WORKER PYTHON...`.

This file is copied into the image, so it imports nothing of npuflow and keeps to Python 3.7.
"""

from __future__ import annotations

import contextlib
import os
import re
import subprocess
import sys

_FIRST_PYTHON_SINCE = (0, 25)  # v0.24 has that environment too, but for the optimizer alone
_IMPORT_SECONDS = 120


def is_recent() -> bool:
    with contextlib.suppress(OSError), open("/workspace/version.txt", encoding="utf-8", errors="replace") as file:
        found = re.search(r"(\d+)\.(\d+)", file.read(200))
        return found is not None and (int(found[1]), int(found[2])) >= _FIRST_PYTHON_SINCE
    return False


def imports_ktc(python: str, folder: str) -> bool:
    """Tried from the worker's folder, so that it finds what the worker would."""
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        probe = subprocess.run([python, "-c", "import ktc"], capture_output=True, cwd=folder, timeout=_IMPORT_SECONDS)
        return probe.returncode == 0
    return False


def choose(pythons: list[str], folder: str) -> str:
    """If none can import ktc, the first is used, and the worker reports its error."""
    present = [python for python in pythons if os.path.exists(python)]
    # A recent image keeps the old Python too. It has no 730, so it must not hide a fault of the first.
    if len(present) == 1 or is_recent():
        return present[0]
    return next((python for python in present if imports_ktc(python, folder)), present[0])


if __name__ == "__main__":
    chosen = choose(sys.argv[2:], os.path.dirname(sys.argv[1]))
    os.execv(chosen, [chosen, "-u", sys.argv[1]])
