"""The digests of files, which the jobs of one build share while the file system shows that a file is untouched."""

import os
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from npuflow.store.files import file_digest

Signature = tuple[int, ...]
Answer = TypeVar("Answer")
# Within one tick of a file system's clock, a second change would not show.
_COARSE_TICK_NS = 2 * 10**9  # for stamps in whole seconds
_FINE_TICK_NS = 30 * 10**6  # the others move at least every 10 ms
_STAMPS_SHOW_CHANGES = os.name == "posix"  # on Windows the change time is the time of creation
_remembered: dict[Signature, str] = {}


def signature(path: Path) -> Signature:
    """It differs after any write or replacement: no program can set the change time back."""
    status = path.stat()
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def read_once(path: Path, read: Callable[[Path], Answer], answers: dict[Signature, Answer]) -> Answer:
    """What `read` finds. It is not remembered for a file that changed lately."""
    started = time.time_ns()
    before = signature(path)
    if before in answers:
        return answers[before]
    answer = read(path)
    changed = before[-1]
    tick = _FINE_TICK_NS if changed % 10**9 else _COARSE_TICK_NS
    if _STAMPS_SHOW_CHANGES and changed < started - tick and signature(path) == before:
        answers[before] = answer
    return answer


def current_digest(path: Path) -> str:
    return read_once(path, file_digest, _remembered)


def file_digests(files: Mapping[str, Path]) -> dict[str, str]:
    """Several at once: hashing frees the interpreter's lock."""
    with ThreadPoolExecutor(4) as pool:
        return dict(zip(files, pool.map(current_digest, files.values()), strict=True))
