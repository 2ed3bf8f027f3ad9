"""The digests of files, remembered for as long as the file system shows that a file is untouched."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from npuflow.store.files import file_digest

Signature = tuple[int, ...]
Answer = TypeVar("Answer")
# Within one tick of a file system's clock, a second change would not show.
_COARSE_TICK_NS = 2 * 10**9  # for stamps in whole seconds
_FINE_TICK_NS = 30 * 10**6  # the others move at least every 10 ms
STAMPS_SHOW_CHANGES = os.name == "posix"  # on Windows the change time is the time of creation
_remembered: dict[Signature, str] = {}


def signature(path: Path) -> Signature:
    """It differs after any write or replacement: no program can set the change time back."""
    status = path.stat()
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def read_settled(path: Path, read: Callable[[Path], Answer]) -> tuple[Answer, Signature | None]:
    """What `read` finds, and the signature under which it may be remembered: none if the file changed lately."""
    started = time.time_ns()
    before = signature(path)
    answer = read(path)
    changed = before[-1]
    tick = _FINE_TICK_NS if changed % 10**9 else _COARSE_TICK_NS
    settled = STAMPS_SHOW_CHANGES and changed < started - tick and signature(path) == before
    return answer, before if settled else None


def let_fresh_files_settle() -> None:
    """Stamps in whole seconds are not worth waiting for."""
    time.sleep(1.5 * _FINE_TICK_NS / 1e9)


def read_once(path: Path, read: Callable[[Path], Answer], answers: dict[Signature, Answer]) -> Answer:
    if (current := signature(path)) in answers:
        return answers[current]
    answer, settled = read_settled(path, read)
    if settled:
        answers[settled] = answer
    return answer


def current_digest(path: Path) -> str:
    return read_once(path, file_digest, _remembered)
