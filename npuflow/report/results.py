"""The documents of `run` and `package`."""

from pydantic import Field

from npuflow.report.accuracy import AccuracySource, ModelTask, Preprocessing, Verdict
from npuflow.report.base import Document, Part
from npuflow.report.device import DeviceRun


class ScoredClass(Part):
    score: float
    class_id: int
    label: str


class Detection(ScoredClass):
    box: list[float]
    """Left, top, right and bottom, in the picture's pixels. For a turned box, before it is turned."""
    keypoints: list[list[float]] | None = None
    """Rows of x, y and perhaps a score."""
    polygons: list[list[list[float]]] | None = None
    """Rows of x and y: the outline of each part of a mask, or the corners of a turned box."""
    angle: float | None = None
    """In radians, clockwise about the box's centre."""


class MaskClass(Part):
    class_id: int
    label: str
    share: float


class SampleResult(Part):
    input: str
    detections: list[Detection] | None = None
    classes: list[ScoredClass] | None = None
    segments: list[MaskClass] | None = None
    keypoints: list[list[float]] | None = None
    embedding: list[float] | None = None
    text: str | None = None
    score: float | None = None
    """Of the text."""
    values: list[float] | None = None
    labels: list[str] | None = None
    """Of the values."""
    image: str | None = None
    """The file that holds the model's picture, relative to the output folder."""
    image_size: list[int] | None = None
    outputs: dict[str, list[int]] | None = None
    """For a model of unknown task: the shape of each output."""
    files: list[str] = Field(default_factory=list)
    """What was written for it, relative to the output folder."""


class Results(Document):
    name: str | None
    target: str | None
    on: AccuracySource
    image: str | None = None
    """The toolchain that simulated it."""
    task: ModelTask | None
    preprocessing: list[Preprocessing]
    results: list[SampleResult]
    skipped: list[str] = Field(default_factory=list)
    device: DeviceRun | None = None


class Package(Document):
    dir: str
    files: list[str]
    simulated: bool
    verdict: Verdict | None
    notes: list[str] = Field(default_factory=list)
    """Which files were in the way, and where they are kept."""
