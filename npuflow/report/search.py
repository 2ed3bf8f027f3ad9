"""What `--auto` tried and chose."""

from typing import Any, Literal

from pydantic import Field

from npuflow.report.base import Part


class SearchTrial(Part):
    name: str
    settings: dict[str, Any]
    fps: float | None = None
    """The simulator's estimate."""
    score: float | None = None
    """In the search's measure, on the samples that it searched on."""
    loss: float | None = None
    """What the score lacks: points against the float model, or dB against the aim."""
    meets_aim: bool
    fits: bool = True
    """It fits the device's memory."""
    chosen: bool = False
    note: str | None = None


class Search(Part):
    measure: Literal["accuracy", "agreement", "snr"]
    metric: str
    samples: int
    allowed_loss: float
    """In the same unit as a trial's `loss`."""
    trials: list[SearchTrial] = Field(default_factory=list)
    out_of_time: bool = False
    met: bool = False
    outcome: str = ""
    """How the build that was made stands against the aim, on samples that the search did not see."""
    settings: dict[str, Any] = Field(default_factory=dict)
    """Those that it chose. They are also among the settings in `provenance`."""
    command: str | None = None
    """The command that makes this build without a search."""
