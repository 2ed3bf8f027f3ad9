"""The documents of `estimates`: npuflow's record on the user's own builds, and a fit to them."""

from pydantic import Field

from npuflow.report.base import Document, Part


class KnownBuild(Document):
    """What npuflow estimated for a graph, and what the toolchain's evaluation then reported."""

    name: str
    target: str
    toolchain: str
    toolchain_digest: str
    created: str
    time_model: str
    """Changes when npuflow's own constants do, and a fit then leaves the build out."""
    compute_ms: float = Field(gt=0)
    memory_ms: float = Field(ge=0)
    estimated_fps: float
    toolchain_fps: float = Field(gt=0)

    @property
    def error(self) -> float:
        return self.estimated_fps / self.toolchain_fps - 1


class OwnFit(Part):
    """Two factors on the time model of one chip."""

    compute: float = Field(gt=0, allow_inf_nan=False)
    memory: float = Field(gt=0, allow_inf_nan=False)
    builds: int
    toolchain: str
    time_model: str
    median_error: float = Field(ge=0)
    worst_error: float = Field(ge=0)
    """Each on builds that were left out."""


class FitFile(Document):
    chips: dict[str, OwnFit]


class ChipRecord(Part):
    target: str
    builds: list[KnownBuild]
    median_error: float
    fit: OwnFit | None = None
    """Null unless it helps."""
    note: str


class EstimateRecord(Document):
    chips: list[ChipRecord]
    written: str | None = None
