"""What it takes to be a place where jobs run."""

import queue
import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from npuflow.backends.toolchain.secret import Secret
from npuflow.backends.toolchain.transcript import Transcript

# The worker keeps its own time limit; ours is for when it cannot.
GRACE_SECONDS = 10


@dataclass(frozen=True)
class Identity:
    label: str
    digest: str
    """Changes whenever the toolchain does."""
    flags: tuple[str, ...]
    """What selects this toolchain on a command line."""


@dataclass(frozen=True)
class Limits:
    timeout: float
    memory: int | None


@dataclass(frozen=True)
class Ending:
    exit_code: int | None
    timed_out: bool = False
    trouble: str | None = None
    """What went wrong around the job, such as the engine dying."""


class Toolchain(Protocol):
    @property
    def identity(self) -> Identity: ...

    def run(self, job: Path, limits: Limits, secret: Secret | None, transcript: Transcript) -> Ending:
        """Run the job folder and put its results in `job/out`."""


def pump(chunks: Iterable[bytes], transcript: Transcript, deadline: float) -> bool:
    """Copy output until it ends; False if the deadline came first. Only a side thread ever blocks on a read."""
    arrived: queue.Queue[bytes | Exception | None] = queue.Queue(maxsize=256)
    abandoned = threading.Event()

    def offer(item: bytes | Exception | None) -> None:
        while not abandoned.is_set():
            try:
                arrived.put(item, timeout=0.2)
                return
            except queue.Full:
                continue

    def read() -> None:
        try:
            for chunk in chunks:
                offer(chunk)
        except Exception as error:
            offer(error)
        offer(None)

    threading.Thread(target=read, daemon=True).start()
    try:
        while time.monotonic() < deadline:
            try:
                item = arrived.get(timeout=0.2)
            except queue.Empty:
                continue
            if item is None:
                return True
            if isinstance(item, Exception):
                raise item
            transcript.feed(item)
        return False
    finally:
        abandoned.set()
