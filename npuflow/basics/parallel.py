"""Work ahead on other cores without holding more than a few results."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import TypeVar

Item = TypeVar("Item")
Made = TypeVar("Made")

WAKE_SECONDS = 0.2
"""On Windows a signal does not end a wait, so a long wait is made of short ones."""


def map_ahead(function: Callable[[Item], Made], items: Iterable[Item], threads: int = 1) -> Iterator[Made]:
    """Like `map`, in the same order, with the next results made while the caller uses this one."""
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[Made]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def as_finished(futures: Iterable[Future[Made]]) -> Iterator[Future[Made]]:
    """Like `as_completed`, but Ctrl-C ends the wait on Windows too."""
    pending = list(futures)
    while pending:
        finished = wait(pending, WAKE_SECONDS, FIRST_COMPLETED).done
        yield from (future for future in pending if future in finished)
        pending = [future for future in pending if future not in finished]


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
