"""Any regular choice and order of a tensor's values, as slices and swaps that never pass four axes."""

import math
from typing import NamedTuple

import numpy as np

from npuflow.graph.rewrites.edits import sliced
from npuflow.ir.builder import Builder
from npuflow.ir.graph import Array, Shape


class _Axis(NamedTuple):
    step: int
    size: int


class _Tensor:
    """The latest tensor of a chain of new nodes."""

    def __init__(self, build: Builder, name: str, shape: Shape) -> None:
        self._build = build
        self.name = name
        self._shape = shape

    def reshape(self, shape: Shape) -> None:
        if shape != self._shape:
            self.name = self._build.reshape(self.name, shape)
            self._shape = shape

    def crop(self, span: int, start: int, end: int) -> None:
        """Of every `span` values in a row, keep those from `start` to `end`."""
        for axis in range(len(self._shape)):
            inner = math.prod(self._shape[axis + 1 :])
            if inner * self._shape[axis] == span and start % inner == end % inner == 0:
                self.name = sliced(self._build, self.name, axis, start // inner, end // inner)
                self._shape = (*self._shape[:axis], (end - start) // inner, *self._shape[axis + 1 :])
                return
        self.reshape((1, 1, math.prod(self._shape) // span, span))
        self.crop(span, start, end)

    def lengthen(self, span: int, length: int) -> None:
        """Fill each row of `span` values up to a whole number of steps. A later crop drops the filling."""
        rows = math.prod(self._shape) // span
        self.reshape((1, 1, rows, span))
        self.name = self._build.add("Concat", self.name, sliced(self._build, self.name, 3, 0, length - span), axis=3)
        self._shape = (1, 1, rows, length)

    def swap(self, outer: int, first: int, second: int, inner: int) -> None:
        """Exchange two neighbouring axes, in one of the two ways that every chip with a Transpose has."""
        order = [0, 1, 3, 2] if inner == 1 else [0, 2, 1, 3]
        self.reshape((1, outer, first, second) if inner == 1 else (outer, first, second, inner))
        self.name = self._build.add("Transpose", self.name, perm=order)
        self._shape = tuple(self._shape[axis] for axis in order)


def strided_view(build: Builder, source: str, shape: Shape, positions: Array) -> str | None:
    """The tensor whose values lie at these flat positions of the source, or None if they form no grid."""
    wanted = _axes(positions.reshape(-1))
    if wanted is None:
        return None
    tensor = _Tensor(build, source, shape)
    order = sorted(wanted, reverse=True)
    span = math.prod(shape)
    offset = int(positions.flat[0])
    loops = _merged([*order, _Axis(1, 1)])
    for index, (step, size) in enumerate(loops):
        if offset + sum(loop.step * (loop.size - 1) for loop in loops[index:]) >= span:
            return None
        start = offset - offset % step
        end = start + step * size
        if end > span:
            tensor.lengthen(span, end)
            span = end
        if step * size < span:
            tensor.crop(span, start, end)
        span = step
        offset %= step
    for done, axis in enumerate(wanted):
        first = order.index(axis)
        if first == done:
            continue
        end = first + 1
        while end < len(order) and order[end] == wanted[done + end - first]:
            end += 1
        blocks = (order[:done], order[done:first], order[first:end], order[end:])
        tensor.swap(*(math.prod(item.size for item in block) for block in blocks))
        order = blocks[0] + blocks[2] + blocks[1] + blocks[3]
    tensor.reshape(positions.shape)
    return tensor.name


def _axes(positions: Array) -> list[_Axis] | None:
    """The nested loops that visit the positions, the outermost first."""
    axes: list[_Axis] = []
    while len(positions) > 1:
        steps = np.diff(positions)
        size = int(np.argmax(steps != steps[0])) + 1 if np.any(steps != steps[0]) else len(positions)
        if steps[0] < 1 or len(positions) % size or np.any(np.diff(positions.reshape(-1, size)) != steps[0]):
            return None
        axes.insert(0, _Axis(int(steps[0]), size))
        positions = positions[::size]
    return axes


def _merged(axes: list[_Axis]) -> list[_Axis]:
    """The axes, with neighbours that leave no gap between them as one."""
    merged = axes[:1]
    for axis in axes[1:]:
        if merged[-1].step == axis.step * axis.size:
            merged[-1] = _Axis(axis.step, axis.size * merged[-1].size)
        else:
            merged.append(axis)
    return merged
