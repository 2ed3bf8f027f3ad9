"""The parts of a report that describe calibration and fixed-point error."""

from typing import Any, Literal

from pydantic import Field

from npuflow.report.base import Part


class Calibration(Part):
    synthetic: bool
    synthetic_version: int | None = None
    """Which built-in samples those were. Null for the user's own, and for those of 0.2 and before."""
    samples: int
    held_out: int = 0
    """Samples that were kept out of calibration and measured on. Files beyond `max_samples` are used for this too."""
    calibrated: int | None = None
    """The samples that the ranges came from."""
    skipped: list[str] = Field(default_factory=list)
    preprocessing: dict[str, Any] = Field(default_factory=dict)
    device_mode: str | None = None
    """The device's own normalization that matches the preprocessing, if one does."""
    sha256: str | None = None


class InputQuantization(Part):
    name: str
    radix: int
    scale: float = 1.0


class OutputQuantization(Part):
    name: str
    snr_db: float | None = None
    snr_margin_db: float | None = None
    """How far other samples could move it: two standard errors."""
    cosine: float | None = None
    clipped: float | None = None
    step: float | None = None
    radix: int | None = None
    scale: float | None = None


class PrecisionTrial(Part):
    precision: str
    snr_db: float | None = None
    fps: float | None = None
    chosen: bool = False


class Verification(Part):
    """What the toolchain's own simulators showed."""

    samples: int
    float_matches: bool | None = None
    bie_matches_nef: bool | None = None
    not_verified: dict[str, str] = Field(default_factory=dict)


class Quantization(Part):
    precision: str | None = None
    settings: dict[str, Any] = Field(default_factory=dict)
    reported: dict[str, str] = Field(default_factory=dict)
    """The widths that the toolchain says it used."""
    approximate: bool = False
    """The simulator only approximates how the toolchain picks widths in this mode."""
    snr_source: Literal["simulator", "toolchain"] | None = None
    calibration: Calibration | None = None
    inputs: list[InputQuantization] = Field(default_factory=list)
    outputs: list[OutputQuantization] = Field(default_factory=list)
    trials: list[PrecisionTrial] = Field(default_factory=list)
    verification: Verification | None = None
