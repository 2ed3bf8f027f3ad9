"""The digests of files, remembered for as long as the file system shows that a file is untouched."""

import os
import time
from pathlib import Path

from npuflow.store.files import file_digest

Signature = tuple[int, ...]
_SETTLED_NS = 2 * 10**9  # the coarsest time stamps in use; within one tick a change would not show
_remembered: dict[Signature, str] = {}


def signature(path: Path) -> Signature:
    """It differs after any write or replacement: no program can set the change time back."""
    status = path.stat()
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def current_digest(path: Path) -> str:
    before = signature(path)
    if known := _remembered.get(before):
        return known
    started = time.time_ns()
    digest = file_digest(path)
    # On Windows that time stamp is the time of creation, which proves nothing.
    if os.name == "posix" and before[-1] < started - _SETTLED_NS and signature(path) == before:
        _remembered[before] = digest
    return digest
