"""The digests of files, remembered for as long as the file system shows that a file is untouched."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from npuflow.store.files import file_digest

Signature = tuple[int, ...]
Answer = TypeVar("Answer")
_SETTLED_NS = 2 * 10**9  # the coarsest time stamps in use; within one tick a change would not show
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
    # On Windows that time stamp is the time of creation, which proves nothing.
    settled = os.name == "posix" and before[-1] < started - _SETTLED_NS and signature(path) == before
    return answer, before if settled else None


def read_once(path: Path, read: Callable[[Path], Answer], answers: dict[Signature, Answer]) -> Answer:
    if (current := signature(path)) in answers:
        return answers[current]
    answer, settled = read_settled(path, read)
    if settled:
        answers[settled] = answer
    return answer


def current_digest(path: Path) -> str:
    return read_once(path, file_digest, _remembered)
