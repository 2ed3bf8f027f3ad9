"""How library code tells a caller what it is doing."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Event:
    """`stage` is what is running. A `notice` is for the user to keep; a `passing` detail is not worth a line."""

    stage: str
    detail: str = ""
    done: int | None = None
    total: int | None = None
    notice: bool = False
    passing: bool = False


Progress = Callable[[Event], None]


def silent(_: Event) -> None:
    """The callback for callers who want no progress."""
