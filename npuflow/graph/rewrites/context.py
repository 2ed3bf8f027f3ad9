"""What a rewrite is given, and what it hands back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from npuflow.chips import Chip
from npuflow.graph.rewrites.edits import sliced
from npuflow.ir.builder import Builder
from npuflow.ir.graph import Array, Graph, Node, Shape


@dataclass
class RewriteContext:
    """One node to replace. A rewrite adds nodes to `build`, the last of which gives the result, or else adds none."""

    graph: Graph
    node: Node
    build: Builder
    chip: Chip
    replaced: list[Node]
    """The one node, unless the rewrite names others that go with it, in their order."""

    @property
    def source(self) -> str:
        return self.graph.data_inputs(self.node)[0]

    @property
    def shape(self) -> Shape:
        return self.graph.static_shape(self.source)

    @property
    def result_shape(self) -> Shape:
        return self.graph.static_shape(self.node.output)

    def affine(self, source: str, gain: ArrayLike, offset: ArrayLike = 0.0) -> str:
        """gain × source + offset for scalars, as one pass where the tensor is a map."""
        if len(self.result_shape) == 4 or not self.chip.documents("Mul"):
            return self.build.batch_norm(source, gain, offset, (*self.result_shape, 1, 1)[1])
        if np.any(np.not_equal(gain, 1)):
            source = self.build.add("Mul", source, self.build.constant(gain))
        return self.build.add("Add", source, self.build.constant(offset)) if np.any(offset) else source

    def reshaped(self, source: str, shape: Shape) -> str:
        if len(shape) == 2 and shape[0] == 1:
            return self.build.add("Flatten", source, axis=1)
        return self.build.reshape(source, shape)

    def depthwise(
        self, source: str, kernel: Array, strides: Sequence[int] = (1, 1), pads: Sequence[int] = (0, 0, 0, 0)
    ) -> str:
        """The same 2-D filter on every channel."""
        channels = self.shape[1]
        weights = self.build.constant(np.tile(kernel, (channels, 1, 1, 1)))
        return self.build.add(
            "Conv", source, weights, group=channels, kernel_shape=kernel.shape, strides=strides, pads=pads
        )

    def upsampled(self, source: str, factors: ArrayLike) -> str:
        """Each value repeated by a whole factor for each axis, in the form that has no initial phase."""
        operands = self.build.constant([]), self.build.constant(factors)
        no_phase = {"nearest_mode": "floor", "coordinate_transformation_mode": "asymmetric"}
        return self.build.add("Resize", source, *operands, mode="nearest", **no_phase)

    def subsampled(self, source: str, steps: Sequence[int]) -> str:
        """The first pixel of each tile."""
        return self.build.add("MaxPool", source, kernel_shape=[1, 1], strides=steps) if max(steps) > 1 else source

    def repeated(self, source: str, axis: int, count: int) -> str:
        block = source
        for digit in f"{count:b}"[1:]:  # doubling keeps every Concat to three inputs
            block = self.build.add("Concat", block, block, *[source] * int(digit), axis=axis)
        return block

    def line(self, source: str, axis: int, index: int) -> str:
        """One row or column, with its axis kept."""
        if self.chip.documents("Slice"):
            return sliced(self.build, source, axis, index, index + 1)
        return self.build.add("Gather", source, self.build.integers([index]), axis=axis)


Rewriter = Callable[[RewriteContext], None]
