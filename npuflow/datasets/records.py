"""What every format is read into."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Task = Literal["classify", "detect", "segment"]


@dataclass(frozen=True, slots=True)
class Box:
    """The corners are left, top, right and bottom, as shares of the picture's width and height."""

    class_id: int
    corners: tuple[float, float, float, float]
    crowd: bool = False


@dataclass(frozen=True, slots=True)
class Example:
    image: Path
    class_id: int | None = None
    boxes: tuple[Box, ...] = ()
    mask: Path | None = None


@dataclass(frozen=True)
class Dataset:
    """Every class id is the model's own. The notes are sentences for the user."""

    task: Task
    examples: list[Example]
    class_names: dict[int, str]
    notes: list[str]


@dataclass(frozen=True)
class ModelClasses:
    """What the model knows. Aliases, such as WordNet ids, are in class order like the names."""

    count: int | None
    names: Sequence[str] = ()
    aliases: Sequence[str] = ()


@dataclass(frozen=True)
class Source:
    """Labels for one task that were found. Their files are known before the model's classes are."""

    task: Task
    files: list[Path]
    read: Callable[[ModelClasses], Dataset]


def clipped(left: float, top: float, right: float, bottom: float) -> tuple[float, float, float, float]:
    """The part of a box that lies within the picture."""
    return min(max(left, 0.0), 1.0), min(max(top, 0.0), 1.0), min(max(right, 0.0), 1.0), min(max(bottom, 0.0), 1.0)
