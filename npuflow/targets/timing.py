"""The constants of the time and memory model, each with its source."""

import json
from dataclasses import dataclass, replace
from functools import cache
from importlib import resources
from typing import Any

MANUAL = "Kneron's manual"
LOG_720 = "read from the kdp720 YOLOv5s log"
LOG_530 = "read from the kdp530 YOLOv8n report"
LOG_520 = "read from the kdp520 logs"
ASSUMED = "assumed"
CHOSEN = "chosen among a few values, for the best match to Kneron's FPS table"


@dataclass(frozen=True)
class Timing:
    clock_hz: float
    macs_per_cycle: float
    efficiency: float
    """The share of the MAC array that a large convolution keeps busy."""
    row_overhead: float
    """Columns' worth of cycles lost on each row, which makes small maps dearer."""
    kernel_tile: int
    """Kernels above 1x1 are run as tiles of this many rows and columns."""
    square_kernels: bool
    """A 1x7 kernel costs as much as a 7x7 one."""
    pointwise_cost: float
    """The cost of a 1x1 tap against one tap of a 3x3 kernel."""
    strides_are_free: bool
    """Otherwise a strided convolution costs as much as an unstrided one on the same input."""
    channel_block: int
    width_block: int
    """Stored maps are padded to multiples of these."""
    depthwise_rate: float
    """Elements a cycle, for each 3x3 tile; the rates below are elements a cycle too."""
    pool_rate: float
    copy_rate: float
    add_rate: float
    mul_rate: float
    curve_rate: float
    resize_rate: float
    reformat_rate: float
    transpose_rate: float
    wide_operands: bool
    """Operands of Add and Mul are stored in 15 bits."""
    sram_bytes: int
    bandwidth: float
    weight_bandwidth: float
    traffic_factor: float
    """Real time on memory traffic against the modelled bytes over the bandwidth."""
    weight_exposure: float
    """The share of weight fetching that compute does not hide."""
    pointwise_weight_size: float
    kernel_weight_size: float
    """Stored bytes for each 8-bit weight, for 1x1 and larger kernels."""
    command_bytes: int
    """Bytes of commands and set-up for each pass."""


Sourced = dict[str, tuple[Any, str]]


def _from(source: str, **values: object) -> Sourced:
    return {name: (value, source) for name, value in values.items()}


def _like(other: Sourced, number: int) -> Sourced:
    return {name: (value, f"assumed as on kdp{number}") for name, (value, _) in other.items()}


_720 = (
    _from(MANUAL, clock_hz=700e6, macs_per_cycle=1024)
    | _from(LOG_720, efficiency=0.87, row_overhead=4, pointwise_cost=1.1, strides_are_free=False)
    | _from(LOG_720, channel_block=16, width_block=1, pool_rate=10, copy_rate=110, add_rate=55, mul_rate=60)
    | _from(LOG_720, curve_rate=7.5, resize_rate=28, reformat_rate=0.38, wide_operands=False)
    | _from(LOG_720, sram_bytes=2**20, bandwidth=7.63e9, weight_bandwidth=7.63e9, command_bytes=1000)
    | _from(LOG_720, pointwise_weight_size=2.0, kernel_weight_size=10 / 9)
    | _from(ASSUMED, kernel_tile=3, transpose_rate=1, traffic_factor=0.8, weight_exposure=0.3)
    | _from(CHOSEN, square_kernels=False, depthwise_rate=48)
)
_530 = (
    _from(MANUAL, clock_hz=500e6, macs_per_cycle=512)
    | _from(LOG_530, efficiency=0.97, row_overhead=0, pointwise_cost=1.0, strides_are_free=True)
    | _from(LOG_530, channel_block=16, width_block=1, pool_rate=12.8, copy_rate=32, add_rate=16, mul_rate=32)
    | _from(LOG_530, curve_rate=8, resize_rate=14, reformat_rate=1, transpose_rate=1, wide_operands=True)
    | _from(LOG_530, sram_bytes=2**19, bandwidth=3.6e9, weight_bandwidth=3.6e9, command_bytes=3000)
    | _from(LOG_530, pointwise_weight_size=1.0, kernel_weight_size=1.0)
    | _from(ASSUMED, kernel_tile=1, square_kernels=False, traffic_factor=0.7, weight_exposure=0.3)
    | _from(CHOSEN, depthwise_rate=48)
)
_520 = (
    _like(_530, 530)
    | _from("166 GMAC/s peak, inferred from the logs; the clock is nominal", clock_hz=300e6, macs_per_cycle=553)
    | _from(LOG_520, channel_block=1, width_block=16, wide_operands=False, sram_bytes=2**19, command_bytes=300)
    | _from(LOG_520, bandwidth=0.8e9, weight_bandwidth=0.8e9, pointwise_weight_size=1.0, kernel_weight_size=10 / 9)
    | _from(LOG_520, efficiency=0.55)
    | _from(ASSUMED, kernel_tile=3, pointwise_cost=2.0, pool_rate=8, copy_rate=16, add_rate=8)
    | _from(CHOSEN, square_kernels=True, strides_are_free=True, depthwise_rate=8)
)
_630 = _like(_530, 530) | _from(CHOSEN, macs_per_cycle=1024, bandwidth=1.8e9, weight_bandwidth=1.8e9, sram_bytes=2**20)
_730 = (
    _like(_530, 530)
    | _from("inferred from the manual", clock_hz=900e6)
    | _from("users' reports", bandwidth=8e9, weight_bandwidth=4.5e9)
    | _from(ASSUMED, macs_per_cycle=1024, sram_bytes=2**20)
)

STATED: dict[int, Sourced] = {520: _520, 720: _720, 530: _530, 630: _630, 730: _730}


@dataclass(frozen=True)
class FitError:
    """Relative FPS error on networks that were left out of the fit."""

    median: float
    worst: float


@cache
def fit_of(number: int) -> dict[str, Any]:
    """What scripts/fit_timing.py wrote for a chip."""
    stored = json.loads(resources.files(__package__).joinpath("fitted.json").read_text(encoding="utf-8"))
    return dict(stored[str(number)])


def stated_timing(number: int) -> Timing:
    return Timing(**{name: value for name, (value, _) in STATED[number].items()})


@cache
def timing_of(number: int) -> Timing:
    return replace(stated_timing(number), **fit_of(number)["constants"])


def fit_error(number: int) -> FitError:
    return FitError(fit_of(number)["median_error"], fit_of(number)["worst_error"])
