"""What a task is made of. Its functions take results of the task's own type."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from npuflow.datasets.records import Example, Kind
from npuflow.ir.runtime import Feed
from npuflow.runtime.feed import Framing
from npuflow.runtime.processing import Processing
from npuflow.store.input_log import InputLog
from npuflow.tasks.tallies import Tally, Truth

OUTPUTS_PER_POINT = 4.0


@dataclass(frozen=True)
class Measure:
    tally: Callable[[Processing], Tally]
    per_point: float = 1.0
    """How many of its points stand for one point of the aim. Agreement counts harmless changes too, so it has more."""
    partial: bool = False
    """It looks at a part of the results only, so it cannot show that a build is ruined."""


@dataclass(frozen=True)
class Task:
    labels: Sequence[Kind]
    unit: str
    """What one point of the aim is."""
    labelled: Measure
    truth: Callable[[Example, Framing, Processing, InputLog], Truth]
    """One example's labels, in the form of a result."""
    counted: str = "class"
    """What the model has a number of, and `--labels` names."""
    agreement: Measure | None = None
    """Against the float model's results. Without one, the task-free measure judges the outputs."""
    outputs_per_point: float = OUTPUTS_PER_POINT
    """As `Measure.per_point`, for the task-free measure."""
    drift_per_point: float | None = None
    """Without labels, the task-free measure is also a check, with this `Measure.per_point`."""
    checks: Sequence[Measure] = ()
    """Also against the float model, for what the main measures miss. Each counts only where it shows a loss."""
    lifeless: Callable[[Iterable[Any], Processing], str | None] = lambda results, processing: None
    """Why these results of the float model cannot be right, as the end of "The float model ..."."""
    chance: Callable[[Processing], float] = lambda processing: 5.0
    """The labelled score up to which a model is no better than guessing."""
    samples_to_tell: int = 4
    """How many labelled samples tell a very wrong feed from the right one."""
    examples: Callable[[Example, Processing], Sequence[Example]] = lambda example, processing: [example]
    """The samples that one labelled image gives."""
    in_picture: Callable[[Any, Framing], Any] = lambda result, framing: result
    """The result in the form of the labels."""
    distance: Callable[[Processing, Feed, Feed], float] | None = None
    """A smooth measure of how far the outputs have moved, which tells small changes apart on a few samples."""
