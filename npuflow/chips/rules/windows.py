"""Conditions on convolutions and pools."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from npuflow.basics.text import dimensions
from npuflow.chips.rules.base import rank, rule

if TYPE_CHECKING:
    from npuflow.ir.graph import Graph, Node

_SMALL_POOLS = "Use 2x2 or 3x3 pools, without ceil_mode or dilation."


@dataclass(frozen=True)
class Window:
    kernel: tuple[int, ...]
    stride: tuple[int, ...]
    dilated: bool
    ceil_mode: bool
    counts_padding: bool

    @classmethod
    def of(cls, graph: Graph, node: Node) -> Window:
        kernel = tuple(node.attr("kernel_shape") or graph.static_shape(node.input(1))[2:] or (1, 1))
        return cls(
            kernel,
            tuple(node.attr("strides") or [1] * len(kernel)),
            max(node.attr("dilations") or [1]) > 1,
            bool(node.attr("ceil_mode")),
            bool(node.attr("count_include_pad")),
        )

    def __str__(self) -> str:
        flags = {"dilated": self.dilated, "ceil_mode": self.ceil_mode, "count_include_pad": self.counts_padding}
        parts = [f"kernel {dimensions(self.kernel)}", f"stride {dimensions(self.stride)}"]
        return ", ".join(parts + [name for name, present in flags.items() if present])

    @property
    def square_stride(self) -> bool:
        return len(set(self.stride)) == 1

    @property
    def small(self) -> bool:
        return not self.dilated and max(self.kernel + self.stride) <= 3

    @property
    def small_square(self) -> bool:
        return self.small and len(self.kernel) == 2 and len(set(self.kernel)) == 1 and self.square_stride

    @property
    def small_line(self) -> bool:
        if not self.small or len(self.kernel) != 2:
            return False
        return self.kernel[1] == self.stride[1] == 1 or (self.kernel[0] == 1 and self.stride == self.kernel)

    @property
    def subsamples(self) -> bool:
        return not self.ceil_mode and not self.dilated and max(self.kernel) == 1 and max(self.stride) > 1

    @property
    def wide_average(self) -> bool:
        """Any square stride above 3, which takes in the manual's power-of-two case."""
        return not self.ceil_mode and not self.counts_padding and self.square_stride and self.stride[0] > 3

    @property
    def wide_maximum(self) -> bool:
        return not self.ceil_mode and max(self.kernel) > 3


@rule("stride at most 4 down and 16 across", "Split it into two convolutions with smaller strides.")
def conv_stride(graph: Graph, node: Node) -> str | None:
    stride = Window.of(graph, node).stride
    too_large = stride[0] > 4 or stride[-1] > 16  # a 1-D map lies along the rows
    return f"stride {dimensions(stride)}" if too_large else None


@rule("kernel at most 12", "Stack smaller kernels; that needs retraining.")
def conv_kernel(graph: Graph, node: Node) -> str | None:
    kernel = Window.of(graph, node).kernel
    return f"kernel {dimensions(kernel)}" if max(kernel) > 12 else None


@rule("stride exactly 2 in both directions", "Use stride 2, or Resize followed by Conv.")
def deconv_stride_two(graph: Graph, node: Node) -> str | None:
    stride = Window.of(graph, node).stride
    return f"stride {dimensions(stride)}" if set(stride) != {2} else None


@rule("the same stride in both directions", "Use a square stride, or Resize followed by Conv.")
def deconv_stride_square(graph: Graph, node: Node) -> str | None:
    window = Window.of(graph, node)
    return None if window.square_stride else f"stride {dimensions(window.stride)}"


_WIDE_AVERAGE = "a square stride above 3 without ceil_mode or count_include_pad; kernel 1 with a stride"


@rule(f"square kernel and stride up to 3, stride not above kernel; {_WIDE_AVERAGE}", _SMALL_POOLS)
def average_pool_square(graph: Graph, node: Node) -> str | None:
    window = Window.of(graph, node)
    small = window.small_square and window.stride[0] <= window.kernel[0]
    return None if small or window.wide_average or window.subsamples else str(window)


@rule(f"kernel and stride up to 3, square or one line; {_WIDE_AVERAGE}", _SMALL_POOLS)
def average_pool_line(graph: Graph, node: Node) -> str | None:
    window = Window.of(graph, node)
    fits = window.small_square or window.small_line or window.wide_average or window.subsamples
    return None if fits else str(window)


@rule(f"kernel and stride up to 3, square, one line or 1-D; {_WIDE_AVERAGE}, not counting padding", _SMALL_POOLS)
def average_pool_1d(graph: Graph, node: Node) -> str | None:
    window = Window.of(graph, node)
    small = window.small_square or window.small_line or (window.small and len(window.kernel) == 1)
    fits = small or window.wide_average or (window.subsamples and not window.counts_padding)
    return None if fits else str(window)


_WIDE_MAXIMUM = "a kernel above 3 without ceil_mode; kernel 1 with a stride"


@rule(f"square kernel of 2 or 3, stride not above kernel; {_WIDE_MAXIMUM}", _SMALL_POOLS)
def max_pool_square(graph: Graph, node: Node) -> str | None:
    window = Window.of(graph, node)
    small = window.small_square and max(2, window.stride[0]) <= window.kernel[0]
    return None if small or window.wide_maximum or window.subsamples else str(window)


@rule(f"kernel and stride up to 3, square or one line; {_WIDE_MAXIMUM}", _SMALL_POOLS)
def max_pool_line(graph: Graph, node: Node) -> str | None:
    window = Window.of(graph, node)
    fits = window.small_square or window.small_line or window.wide_maximum or window.subsamples
    return None if fits else str(window)


@rule("no Indices output", "Do without the indices; unpool with Resize.", "inferred")
def max_pool_indices(graph: Graph, node: Node) -> str | None:
    used = any(name in graph.consumers or name in graph.output_set for name in node.outputs[1:])
    return "the indices are used" if used else None


def _map_over(graph: Graph, node: Node, limit: int) -> str | None:
    shape = graph.static_shape(node.input(0))
    return (
        f"a {dimensions(shape[2:])} map" if shape and graph.size(node.input(0)) > limit * shape[0] * shape[1] else None
    )


@rule("a map of at most 256 points", "Shrink the map with 2x2 average pools first.")
def global_pool_256(graph: Graph, node: Node) -> str | None:
    return _map_over(graph, node, 256)


@rule("a map of at most 16,384 points", "Shrink the map with 2x2 average pools first.")
def global_pool_16384(graph: Graph, node: Node) -> str | None:
    return _map_over(graph, node, 16384)


@rule("more than 3 rows", "Use a MaxPool as large as the map.")
def global_pool_rows(graph: Graph, node: Node) -> str | None:
    shape = graph.static_shape(node.input(0))
    return f"{shape[2]} rows" if shape and (rank(graph, node.input(0)) or 0) > 2 and shape[2] <= 3 else None
