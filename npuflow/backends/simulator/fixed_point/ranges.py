"""From calibration samples to the step of every stored tensor, in memory that does not grow with them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from npuflow.backends.simulator.fixed_point.probe import Probe, Seen, channels_at, draw_positions
from npuflow.basics.parallel import map_ahead
from npuflow.basics.progress import Event, Progress
from npuflow.calibration.samples import Samples
from npuflow.ir.graph import Array, Graph, Shape
from npuflow.ir.runtime import RUNS_AT_ONCE
from npuflow.options import QuantizeOptions

_VALUES_KEPT = 65_536  # for each tensor, over all samples
_VALUES_IN_ALL = 2**24
_FINEST_RADIX_SHIFT = 4  # how much finer than its layer a channel may be
_HEADROOM = 2  # one channel's peak says little about samples that calibration did not see
_DEFAULT_PERCENTAGE_16B = 0.999999


@dataclass
class Statistics:
    peaks: Array
    """Each channel's largest magnitude; one entry for a tensor without channels."""
    relative: Array
    """A sample of magnitudes, sorted, each as a share of its channel's peak; for an output, of the whole tensor's."""
    highest: float | None = None
    """For an output: its largest value, with its sign."""


@dataclass(frozen=True)
class Grid:
    """real = integer × step, with integers within ±limit."""

    steps: Array
    limit: int
    device_steps: tuple[float, float] | None = None
    """For an input that the device prepares: the factor and the addend that give its byte."""

    @property
    def coarsest(self) -> float:
        return float(self.steps.max())

    @property
    def radix(self) -> int:
        return math.floor(-math.log2(self.coarsest) + 1e-9)

    @property
    def scale(self) -> float:
        return float(1 / (self.coarsest * 2.0**self.radix))


def collect(
    graph: Graph, shapes: Mapping[str, Shape], samples: Samples, indices: Sequence[int], progress: Progress
) -> tuple[dict[str, Statistics], dict[str, Array]]:
    """Statistics for each tensor, and for each output the largest magnitude at every position."""
    probe = Probe(graph, shapes, peaks=True)
    count = max(64, min(_VALUES_KEPT, _VALUES_IN_ALL // max(1, len(shapes))) // len(indices))
    peaks: dict[str, Array] = {}
    envelopes: dict[str, Array] = {}
    tops: dict[str, float] = {}
    width = {name: min(count, math.prod(shape)) for name, shape in shapes.items()}
    values = {name: np.empty((len(indices), size), np.float32) for name, size in width.items()}
    channels = {name: np.empty((len(indices), size), np.int16) for name, size in width.items()}

    def look(index: int) -> tuple[Seen, dict[Shape, Array]]:
        positions = draw_positions(shapes.values(), count, (0, index))
        return probe.run(samples.feed(index), positions), channels_at(positions, shapes.values())

    for row, (seen, seen_in) in enumerate(map_ahead(look, indices, RUNS_AT_ONCE)):
        progress(Event("quantize", "measuring ranges", row, len(indices)))
        for name, shape in shapes.items():
            peaks[name] = np.maximum(peaks.get(name, 0), _finite(seen.peaks[name], posinf=0))
            values[name][row] = seen.values[name]
            channels[name][row] = seen_in[shape]
        for name in shapes.keys() & seen.outputs.keys():
            envelopes[name] = np.fmax(envelopes.get(name, 0), np.abs(seen.outputs[name]))
            tops[name] = max(tops.get(name, -math.inf), float(np.nanmax(seen.outputs[name])))
    statistics = {}
    for name in shapes:
        sample = np.abs(_finite(values.pop(name), posinf=0, neginf=0)).ravel()
        own = peaks[name][channels.pop(name).ravel()]
        shares = sample / np.maximum(peaks[name].max() if name in graph.output_set else own, 1e-30)
        statistics[name] = Statistics(peaks[name], np.sort(shares), tops.get(name))
    return statistics, envelopes


def _finite(values: Array, posinf: float, neginf: float | None = None) -> Array:
    """As np.nan_to_num, which is slow even when there is nothing to replace."""
    return values if np.isfinite(values).all() else np.nan_to_num(values, posinf=posinf, neginf=neginf)


def limit_of(bits: int) -> int:
    return 2**14 - 1 if bits == 16 else int(2 ** (bits - 1) - 1)  # the chip's 16-bit values hold 15 bits


def percentage_16b(options: QuantizeOptions) -> float:
    return options.percentage_16b or max(_DEFAULT_PERCENTAGE_16B, options.percentage)


def input_grid(peak: float, bits: int) -> Grid:
    """The device can only shift, so the scale is 1. The one value at the very top may clip."""
    limit = limit_of(bits)
    radix = math.floor(math.log2((limit + 1) / peak) + 1e-6) if peak > 0 else 7
    return Grid(np.array([2.0**-radix]), limit)


def grid_for(statistics: Statistics, bits: int, options: QuantizeOptions, *, shared: bool) -> Grid:
    """One scale for the layer and a radix for each channel, unless the range is `shared` by all."""
    limit = limit_of(bits)
    ranges = statistics.peaks.astype(np.float64) * _covered_share(statistics, bits, options)
    widest = float(ranges.max()) or 1.0
    if shared or bits == 16:  # 15 bits need no help, and a tight channel would only clip
        return Grid(np.array([widest / limit]), limit)
    shifts = np.floor(np.log2(widest / np.clip(_HEADROOM * ranges, widest / 2**_FINEST_RADIX_SHIFT, widest)))
    return Grid(widest / limit / 2**shifts, limit)


def _covered_share(statistics: Statistics, bits: int, options: QuantizeOptions) -> float:
    """How much of each channel's peak its range keeps."""
    shares = statistics.relative
    if options.range_method == "percentage":
        dropped = int(shares.size * (1 - (options.percentage if bits < 16 else percentage_16b(options))) + 1e-9)
        return (float(shares[-1 - dropped]) if dropped else 1.0) or 1.0
    # The least squared error, rounding against clipping. No more than `percentile` of the values may clip.
    floor = float(shares[-1 - int(shares.size * options.percentile)])
    candidates = np.linspace(max(floor, 0.02), 1, 50)
    tail = shares[shares > floor][:, None]
    clipping = options.outlier_factor * (np.maximum(tail - candidates, 0) ** 2).sum(axis=0)
    rounding = np.count_nonzero(shares) * (candidates / limit_of(bits)) ** 2 / 12
    return float(candidates[np.argmin(clipping + rounding)])
