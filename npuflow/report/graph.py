"""The parts of a report that describe the network."""

from typing import Any, Literal

from pydantic import Field

from npuflow.report.base import Part

Evidence = Literal["documented", "observed", "inferred"]


class Violation(Part):
    """A hardware rule that a node breaks."""

    rule: str
    limit: str
    seen: str
    fix: str
    settings: dict[str, Any] = Field(default_factory=dict)
    """The settings to change, where that is all the fix takes."""
    evidence: Evidence
    """In Kneron's manual, seen in a real run, or inferred from those."""


class CpuNode(Part):
    name: str | None = None
    op: str | None = None
    origin: str | None = None
    """The node in the user's model."""
    reason: str | None = None
    violations: list[Violation] = Field(default_factory=list)


class Layer(Part):
    name: str
    origin: str | None = None
    op: str | None = None
    placement: str | None = None
    """`npu`, `cpu`, `mixed`, `fused`, `unsupported`, `dsp`, ..."""
    time_ms: float | None = None
    cycles: float | None = None
    read_bytes: int | None = None
    write_bytes: int | None = None
    weight_bytes: int | None = None
    macs: int | None = None
    bound: Literal["compute", "memory"] | None = None
    repeated: bool = False
    """The log shows this time on an earlier row too, so totals count it once."""
    helper: bool = False
    """The compiler added this row as a part of a CPU node, so it is not counted as a node of its own."""
    backward_ms: float | None = None
    inputs: list[str] | None = None
    """The layers that feed this one."""
    outputs: list[str] | None = None
    """The tensors that it writes."""
    output_bytes: list[int] | None = None
    evidence: Evidence | None = None
    violations: list[Violation] = Field(default_factory=list)
    bits: int | None = None
    snr_db: float | None = None
    """With the error of all the layers before it."""
    own_snr_db: float | None = None
    """With its own error alone."""
    effect: float | None = None
    """Its share of what rounding does to the result; measured where the SNR is low."""
    cosine: float | None = None
    clipped: float | None = None
    """The share of values beyond the range."""
    columns: dict[str, str] = Field(default_factory=dict)
    """The log's other columns, as written."""


class OpTotal(Part):
    op: str
    count: int
    time_ms: float | None = None
    cycles: float | None = None
    share: float


class Segment(Part):
    """A stretch of the network that stays on one processor."""

    placement: str
    node_count: int
    first: str
    last: str
    macs: int | None = None
    time_ms: float | None = None
    bytes_in: int | None = None


class Placement(Part):
    segments: list[Segment] = Field(default_factory=list)
    crossing_bytes: int | None = None
    npu_mac_share: float | None = None
    cpu_data_share: float | None = None
    """Of all the values that nodes read, the share that nodes off the NPU read."""


class Measures(Part):
    """The simulator's estimates for one version of a model."""

    cpu_nodes: int
    fps: float | None = None
    ddr_bytes: int | None = None


class Advice(Measures):
    """A change, and what the simulator estimates for the changed graph."""

    id: str
    change: str
    needs_retraining: bool = False
    needs_export: bool = False
    """The model's size is fixed inside it, so it must be exported again."""
    settings: dict[str, Any] = Field(default_factory=dict)
    target: str | None = None
    command: str | None = None
    """With the two before it: how to get these figures, where settings are enough."""


class Rewrite(Part):
    name: str
    nodes: list[str]
    applied: bool = True
    """False when the rewrite was declined; `detail` gives the reason."""
    detail: str
    exact: bool = True
    """False for a close form, which --approximate allows."""
    snr_db: float | None = None
    """For a close form: how near it is to the original in float, on random data."""
    loss_db: float | None = None
    """The most SNR that it loses in simulated 8 bits against the original on the CPU, on random data."""


class Cut(Part):
    tensors: list[str]
    host_nodes: list[str]
    head_nodes: list[str] = Field(default_factory=list)
    """What the host runs before the NPU."""
    before: Measures
    after: Measures


class Preparation(Part):
    steps: list[str] = Field(default_factory=list)
    inputs: dict[str, list[int]] = Field(default_factory=dict)
    outputs: dict[str, list[int]] = Field(default_factory=dict)
    verified: bool | None = None
    """Whether onnxruntime gave the same results before and after; null when that was not tried."""
