"""A network cut into pipeline stages."""

from pydantic import Field

from npuflow.report.base import Document, Part
from npuflow.report.run import GateResult

DEFAULT_LINK_GBPS = 5.0  # USB 3


class SplitStage(Part):
    layers: list[str]
    time_ms: float
    """Computing, receiving and sending."""
    compute_ms: float
    transfer_ms: float
    bytes_in: int
    bytes_out: int
    memory_bytes: int | None = None
    model: str | None = None
    """The stage's ONNX file, relative to the output folder."""


class Split(Document):
    source: str
    target: str | None = None
    devices: int
    link_gbps: float
    stages: list[SplitStage]
    bottleneck_ms: float
    single_device_ms: float
    speedup: float
    estimated: bool = False
    """The times are the simulator's estimates."""
    notes: list[str] = Field(default_factory=list)
    gates: list[GateResult] = Field(default_factory=list)
