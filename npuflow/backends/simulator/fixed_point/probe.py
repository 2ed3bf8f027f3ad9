"""Look at a graph's inner tensors without keeping them: onnxruntime reduces each as it is made."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from onnx import TensorProto

from npuflow.ir.builder import Builder, namer_for
from npuflow.ir.graph import Array, Graph, Shape
from npuflow.ir.runtime import Feed, Session

Positions = Mapping[int, Array]
"""By the size of a tensor: some places in it, when it is flattened."""

_SILU_IS_LOWEST_AT = -1.2784645


def has_channels(shape: Shape) -> bool:
    """Whether axis 1 is a channel axis that may have ranges of its own."""
    return len(shape) in (3, 4) and 1 < shape[1] <= 4096 and math.prod(shape[2:]) > 1


def draw_positions(shapes: Iterable[Shape], count: int, seed: Iterable[int]) -> Positions:
    """Up to `count` seeded positions in each tensor, or all of a small one."""
    random = np.random.default_rng(list(seed))
    return {
        size: np.arange(size) if size <= count else np.sort(random.integers(0, size, count))
        for size in sorted(set(map(math.prod, shapes)))
    }


def channels_at(positions: Positions, shapes: Iterable[Shape]) -> dict[Shape, Array]:
    def channels(shape: Shape) -> Array:
        places = positions[math.prod(shape)]
        return places // math.prod(shape[2:]) % shape[1] if has_channels(shape) else np.zeros_like(places)

    return {shape: channels(shape) for shape in set(shapes)}


def sigmoid(values: Array) -> Array:
    """Unlike the runtime's, it has no floor: ranges come from shares of a channel's peak, however small that is."""
    with np.errstate(over="ignore"):
        return np.asarray(1 / (1 + np.exp(-values)))


@dataclass
class Seen:
    outputs: Feed
    values: Feed
    """Of each tensor, at the positions."""
    peaks: Feed
    """Each channel's largest magnitude, if they were asked for."""


class Probe:
    def __init__(self, graph: Graph, tensors: Mapping[str, Shape], *, peaks: bool = False) -> None:
        build = Builder(namer_for(graph), graph.opset, "probe", "probe")
        self._outputs = list(graph.outputs)
        self._shapes = dict(tensors)
        # What a SiLU holds follows from its input. Left unwatched, it runs as one step and in the fast layout.
        self._silus: dict[str, tuple[str, str]] = {}
        watched = []
        derived: set[str] = set()
        for name in (*graph.inputs, *graph.producers):
            if name in tensors and name not in derived:
                watched.append(name)
                if (silu := graph.silu_of(name)) and silu[1].output not in graph.output_set:
                    self._silus[name] = silu[0].output, silu[1].output
                    derived.update(self._silus[name])
        self._positions: dict[int, str] = {}
        self._values: dict[str, str] = {}
        self._extremes: dict[str, tuple[str, str]] = {}
        for name in reversed(watched):
            shape = tensors[name]
            places = self._positions.setdefault(math.prod(shape), f"{math.prod(shape)}::positions")
            self._values[name] = build.add("Gather", build.reshape(name, [-1]), places)
            if peaks:
                # onnxruntime is quick only at reducing the last axis of a matrix.
                rows = build.reshape(name, [shape[0] * shape[1] if has_channels(shape) else 1, -1])
                self._extremes[name] = build.reduce("ReduceMin", rows, [1]), build.reduce("ReduceMax", rows, [1])
        made = [*self._values.values(), *(name for pair in self._extremes.values() for name in pair)]
        probed = replace(
            graph,
            nodes=[*graph.nodes, *build.nodes],
            inputs=[*graph.inputs, *self._positions.values()],
            outputs=[*graph.outputs, *made],
            constants=graph.constants | build.constants,
            shapes=graph.shapes | dict.fromkeys(self._positions.values(), (-1,)),
            types=graph.types
            | dict.fromkeys(self._positions.values(), TensorProto.INT64)
            | dict.fromkeys(made, TensorProto.FLOAT),
        )
        # The probe of the first tensor stands last, so each tensor is probed and freed before the next is made.
        self._session = Session(probed.to_model().SerializeToString(), optimized=True, last_first=True)

    @np.errstate(invalid="ignore")
    def run(self, feed: Feed, positions: Positions) -> Seen:
        results = self._session.run(feed | {name: positions[size] for size, name in self._positions.items()})
        values = {name: results[made] for name, made in self._values.items()}
        for name, (gate, product) in self._silus.items():
            values[gate] = sigmoid(values[name])
            values[product] = values[name] * values[gate]
        peaks = {}
        for name, pair in self._extremes.items():
            shape = self._shapes[name]
            lows, highs = (results[made].reshape(-1, shape[1] if has_channels(shape) else 1) for made in pair)
            low, high = lows.min(axis=0), highs.max(axis=0)
            peaks[name] = np.maximum(high, -low)
            if name in self._silus:
                gate, product = self._silus[name]
                dip = np.minimum(np.maximum(low, _SILU_IS_LOWEST_AT), high)
                peaks[gate] = sigmoid(high)
                peaks[product] = np.maximum(high * peaks[gate], -dip * sigmoid(dip))
        return Seen({name: results[name] for name in self._outputs}, values, peaks)
