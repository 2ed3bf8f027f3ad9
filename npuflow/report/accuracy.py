"""The parts of a report that say whether the model still does its task."""

from typing import Literal

from pydantic import Field

from npuflow.report.base import Part

TaskName = Literal["classify", "detect", "segment"]
AccuracySource = Literal["float", "simulator", "toolchain", "device"]
Origin = Literal["given", "model", "assumed", "chosen"]


class Preprocessing(Part):
    """How the samples of one image input are made, as the user's own model expects them."""

    input: str
    norm: str
    mean: list[float] | None = None
    std: list[float] | None = None
    color: str = "rgb"
    resize: str = "stretch"
    crop_share: float = 1.0
    interpolation: str = "bilinear"
    bit_depth: int | None = None
    embedded: bool = False
    """The normalization is a node of the prepared model."""
    device_mode: str | None = None
    """The device's own normalization that can feed the prepared model, if one can."""
    origins: dict[str, Origin] = Field(default_factory=dict)
    """For `scaling`, `color` and `resize`: given by the user, read from the model, assumed, or chosen by --auto."""


class ModelTask(Part):
    """What the model's outputs were taken to mean."""

    name: TaskName
    decoder: str | None = None
    classes: int | None = None
    origin: Literal["given", "metadata", "shapes"]
    note: str | None = None


class Score(Part):
    name: str
    fixed: float
    float: float


class Comparison(Part):
    """A picture on which the float and the fixed-point model differ."""

    input: str
    float_picture: str
    fixed_picture: str
    """Both are paths relative to the output folder."""


class Accuracy(Part):
    """Figures are points out of 100. Without labels they are agreement with the float model, which scores 100."""

    task: TaskName
    metric: str
    labelled: bool
    samples: int
    source: AccuracySource
    """What ran the quantized model."""
    image: str | None = None
    """The image, or the Python in place, whose toolchain ran the quantized model."""
    fixed: float
    drop: float
    drop_low: float
    drop_high: float
    """With `drop_low`: a 95% interval, from the paired results of both models on each sample."""
    other_metrics: list[Score] = Field(default_factory=list)
    per_class: list[Score] = Field(default_factory=list)
    data_sha256: str | None = None
    """Identifies the samples and their labels."""
    comparisons: list[Comparison] = Field(default_factory=list)
    float: float  # last, because from here on the name no longer means the type


class Verdict(Part):
    state: Literal["good", "doubtful", "broken", "unknown"]
    reasons: list[str] = Field(default_factory=list)
    """The ids of the findings that decided it."""
    summary: str = ""
    """The verdict in one sentence."""
    next_step: str | None = None
    command: str | None = None
    """The command that takes the next step, where one does."""
