"""A tail's tensors as C expressions.

Each tensor is a function that works out one element when it is asked for. So a row whose score is too low costs
nothing more, and only the few tensors that are dear to work out again are stored.
"""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from npuflow.ir.graph import Array, Graph, Node, Shape

_MOST_CONSTANTS = 1_000_000
_DEAREST_ELEMENT = 2000  # in reads of stored values


class NotCoveredError(Exception):
    """Its message says why, as the end of a sentence."""


@dataclass(frozen=True)
class Tensor:
    at: Callable[[str], str]
    """The expression for an element, from that for its flat index."""
    cost: int = 1


Writer = Callable[["Tensors", Node], Sequence[Tensor]]


class Tensors:
    def __init__(self, npu_shapes: Mapping[str, Shape], tail: Graph | None, writers: Mapping[str, Writer]) -> None:
        self.graph = tail or Graph([], [], [], {}, {}, {}, {})
        self.definitions: list[str] = []
        self.fills: list[str] = []
        """The statements that fill the stored tensors, in order."""
        self.memory = 0
        self.softmaxes = 0
        self._writers = writers
        self._npu_shapes = npu_shapes
        self._known = {name: _array(f"s->npu[{at}]") for at, name in enumerate(npu_shapes)}

    def shape(self, name: str) -> Shape:
        constant = self.graph.constants.get(name)
        shape = self._npu_shapes.get(name, self.graph.shape(name) if constant is None else constant.shape)
        if shape is None or min(shape, default=1) < 0:
            raise NotCoveredError(f"the shape of {name!r} depends on the data")
        return shape

    def size(self, name: str) -> int:
        return math.prod(self.shape(name))

    def __getitem__(self, name: str) -> Tensor:
        if name in self._known:
            return self._known[name]
        node = self.graph.producers.get(name)
        if name in self.graph.constants:
            self._known[name] = self.constant(self.graph.constants[name])
        elif node is None:
            raise NotCoveredError(f"its tail reads {name!r}, which the NPU does not give")
        elif node.domain or node.op not in self._writers:
            raise NotCoveredError(f"its tail has the operator {node.op}")
        else:
            self._known.update(zip(node.outputs, self._writers[node.op](self, node), strict=False))
        return self.stored(name) if self._known[name].cost > _DEAREST_ELEMENT else self._known[name]

    def stored(self, name: str) -> Tensor:
        tensor = self._known.get(name) or self[name]
        if tensor.cost > 1:
            start = self.reserve(self.size(name))
            self.fills.append(
                f"for (long i = 0; i < {self.size(name)}; i++) s->memory[{start} + i] = {tensor.at('i')};"
            )
            self._known[name] = self.in_memory(start)
        return self._known[name]

    def reserve(self, size: int) -> int:
        self.memory += size
        return self.memory - size

    @staticmethod
    def in_memory(start: int) -> Tensor:
        return _array(f"(s->memory + {start})")

    def constant(self, values: Array) -> Tensor:
        if values.size == 1:
            return Tensor(lambda _: f"({c_float(values.item())})")
        if not 0 < values.size <= _MOST_CONSTANTS:
            raise NotCoveredError(f"its tail has a constant of {values.size} values")
        return _array(self.table("float", [c_float(value) for value in values.ravel().tolist()]))

    def table(self, kind: str, values: Sequence[str]) -> str:
        name = f"constant{len(self.definitions)}"
        lines = (", ".join(values[start : start + 12]) for start in range(0, len(values), 12))
        self.definitions.append(f"static const {kind} {name}[] = {{\n    " + ",\n    ".join(lines) + "\n};")
        return name

    def function(self, node: Node, cost: int, *lines: str) -> Tensor:
        """`lines` give element `i`."""
        name = f"{node.op.lower()}_{len(self.definitions)}"
        self.define(f"static float {name}(state *s, long i)", lines)
        return Tensor(lambda index: f"{name}(s, {index})", cost + 1)

    def define(self, signature: str, lines: Sequence[str]) -> None:
        arguments = re.findall(r"(\w+)[,)]", signature)
        unused = [f"(void){name};" for name in arguments if not re.search(rf"\b{name}\b", " ".join(lines))]
        self.definitions.append(f"{signature} {{\n" + "".join(f"    {line}\n" for line in (*unused, *lines)) + "}")


def _array(name: str) -> Tensor:
    return Tensor(lambda index: f"{name}[{index}]")


def c_float(value: float) -> str:
    with np.errstate(over="ignore"):
        single = np.float32(value)
    return f"{single!s}f" if np.isfinite(single) else "NAN" if np.isnan(single) else "-" * (value < 0) + "INFINITY"


def dense_strides(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def strided(shape: Sequence[int], strides: Sequence[int], start: int = 0, index: str = "i") -> str:
    """Where an element of this shape lies, when a step along each axis moves by its stride."""
    axes: list[tuple[int, int]] = []
    for size, stride in zip(shape, strides, strict=True):
        if axes and axes[-1][1] == size * stride:
            axes[-1] = (axes[-1][0] * size, stride)
        elif size > 1:
            axes.append((size, stride))
    inners = dense_strides([size for size, _ in axes])
    terms = [
        index + f" / {inner}" * (inner > 1) + f" % {size}" * (axis > 0) + f" * {stride}" * (stride != 1)
        for axis, ((size, stride), inner) in enumerate(zip(axes, inners, strict=True))
        if stride
    ]
    return " + ".join([*terms, *([str(start)] if start or not terms else [])])


def broadcast_strides(shape: Sequence[int], rank: int) -> list[int]:
    return [0] * (rank - len(shape)) + [
        step * (size > 1) for size, step in zip(shape, dense_strides(shape), strict=True)
    ]
