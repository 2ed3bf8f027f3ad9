"""Look at a graph's inner tensors without keeping them: onnxruntime reduces each as it is made."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
from onnx import TensorProto

from npuflow.ir.builder import Builder, namer_for
from npuflow.ir.graph import Array, Graph, Node, Shape
from npuflow.ir.runtime import Feed, Session


def has_channels(shape: Shape) -> bool:
    """Whether axis 1 is a channel axis that may have ranges of its own."""
    return len(shape) in (3, 4) and 1 < shape[1] <= 4096 and math.prod(shape[2:]) > 1


def channel_of(positions: Array, shape: Shape) -> Array:
    return positions // math.prod(shape[2:]) % shape[1] if has_channels(shape) else np.zeros_like(positions)


def channels_at(positions: Mapping[str, Array], shapes: Mapping[str, Shape]) -> dict[str, Array]:
    """The channel of each position from `draw_positions`, which gives tensors of one shape the same ones."""
    examples = {shape: name for name, shape in shapes.items()}
    by_shape = {shape: channel_of(positions[name], shape) for shape, name in examples.items()}
    return {name: by_shape[shape] for name, shape in shapes.items()}


class Probe:
    """Runs a graph and returns its outputs, some values of each tensor, and each channel's largest magnitude."""

    def __init__(self, graph: Graph, tensors: Mapping[str, Shape], *, peaks: bool = False) -> None:
        build = Builder(namer_for(graph), graph.opset, "probe", "probe")
        self._outputs = list(graph.outputs)
        self._positions = {}
        self._values: dict[str, str] = {}
        self._peaks: dict[str, tuple[str, str]] = {}
        flat = build.integers([-1])
        watching: dict[str, list[Node]] = {}
        for name, shape in tensors.items():
            first = len(build.nodes)
            self._positions[name] = f"{name}::positions"
            self._values[name] = build.add("Gather", build.add("Reshape", name, flat), self._positions[name])
            if peaks:
                # onnxruntime is quick only at reducing the last axis of a matrix.
                rows = build.reshape(name, [shape[0] * shape[1] if has_channels(shape) else 1, -1])
                self._peaks[name] = build.reduce("ReduceMax", rows, [1]), build.reduce("ReduceMin", rows, [1])
            watching[name] = build.nodes[first:]
        nodes = [node for name in graph.inputs for node in watching.get(name, ())]
        for node in graph.nodes:
            nodes += [node, *(probe for name in node.outputs for probe in watching.get(name, ()))]
        made = [*self._values.values(), *(name for pair in self._peaks.values() for name in pair)]
        self._shapes = dict(tensors)
        probed = replace(
            graph,
            nodes=nodes,
            inputs=[*graph.inputs, *self._positions.values()],
            outputs=[*graph.outputs, *made],
            constants=graph.constants | build.constants,
            shapes=graph.shapes | dict.fromkeys(self._positions.values(), (-1,)),
            types=graph.types
            | dict.fromkeys(self._positions.values(), TensorProto.INT64)
            | dict.fromkeys(made, TensorProto.FLOAT),
        )
        self._session = Session(probed.to_model().SerializeToString())  # frees the message before loading

    def run(self, feed: Feed, positions: Mapping[str, Array]) -> tuple[Feed, Feed, Feed]:
        """`positions` index each flattened tensor."""
        results = self._session.run(feed | {self._positions[name]: where for name, where in positions.items()})
        peaks = {}
        for name, (high, low) in self._peaks.items():
            shape = self._shapes[name]
            rows = np.maximum(results[high], -results[low]).reshape(-1, shape[1] if has_channels(shape) else 1)
            peaks[name] = rows.max(axis=0)
        values = {name: results[made] for name, made in self._values.items()}
        return {name: results[name] for name in self._outputs}, values, peaks


def draw_positions(shapes: Mapping[str, Shape], count: int, seed: Iterable[int]) -> dict[str, Array]:
    """Up to `count` seeded positions in each tensor, or all of a small one."""
    random = np.random.default_rng(list(seed))
    by_size = {
        size: np.arange(size) if size <= count else np.sort(random.integers(0, size, count))
        for size in sorted({math.prod(shape) for shape in shapes.values()})
    }
    return {name: by_size[math.prod(shape)] for name, shape in shapes.items()}
