"""Build the few nodes that stand in for another."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper

from npuflow.ir.graph import Array, Graph, Node
from npuflow.ir.names import Namer


def namer_for(graph: Graph) -> Namer:
    return Namer([*graph.producers, *graph.inputs, *graph.constants, *(node.name for node in graph.nodes)])


class Builder:
    """Collects new nodes and constants, written for the graph's opset and credited to one origin."""

    def __init__(self, namer: Namer, opset: int, prefix: str, origin: str) -> None:
        self.nodes: list[Node] = []
        self.constants: dict[str, Array] = {}
        self.opset = opset
        self._namer = namer
        self._prefix = prefix
        self._origin = origin

    def add(self, op: str, *inputs: str, **attributes: Any) -> str:
        """Append a node and return the tensor that it writes."""
        name = self._namer.fresh(f"{self._prefix}_{op}")
        output = self._namer.fresh(f"{name}_out")
        protos = tuple(helper.make_attribute(key, value) for key, value in attributes.items())
        self.nodes.append(Node(name, op, inputs, (output,), self._origin, protos))
        return output

    def finish(self, output: str) -> None:
        """Make the latest node write an existing tensor."""
        self.nodes[-1] = replace(self.nodes[-1], outputs=(output,))

    def constant(self, value: ArrayLike, dtype: DTypeLike = np.float32) -> str:
        name = self._namer.fresh(f"{self._prefix}_const")
        self.constants[name] = np.asarray(value, dtype=dtype)
        return name

    def integers(self, values: ArrayLike) -> str:
        return self.constant(values, np.int64)

    def reshape(self, source: str, shape: Sequence[int]) -> str:
        return self.add("Reshape", source, self.integers(shape))

    def clip(self, source: str, low: float, high: float) -> str:
        return self.add("Clip", source, self.constant(low), self.constant(high))

    def reduce(self, op: str, source: str, axes: Sequence[int], keepdims: int = 1) -> str:
        if self.opset >= (13 if op == "ReduceSum" else 18):
            return self.add(op, source, self.integers(axes), keepdims=keepdims)
        return self.add(op, source, axes=list(axes), keepdims=keepdims)

    def batch_norm(self, source: str, gain: ArrayLike, offset: ArrayLike, channels: int) -> str:
        """gain × source + offset per channel, in the one form that every chip has."""
        epsilon = 2.0**-16  # with the variance, it sums to exactly 1
        operands = (gain, offset, 0.0, 1.0 - epsilon)
        names = [self.constant(np.broadcast_to(value, channels).copy()) for value in operands]
        return self.add("BatchNormalization", source, *names, epsilon=epsilon)
