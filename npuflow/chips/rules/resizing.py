"""Conditions on Resize and Upsample."""

from __future__ import annotations

from typing import TYPE_CHECKING

from npuflow.chips.rules.base import rank, rule
from npuflow.ir.operators import Trait

if TYPE_CHECKING:
    from npuflow.ir.graph import Graph, Node

_PLAIN_RESIZE = "Use nearest upsampling, which exports as asymmetric and floor."


def factors(graph: Graph, node: Node) -> list[float]:
    before = graph.static_shape(node.input(0))
    after = graph.static_shape(node.output)
    return [new / old for old, new in zip(before, after, strict=False) if old]


def enlarges(graph: Graph, node: Node) -> bool:
    return node.has(Trait.RESIZES) and max(factors(graph, node), default=2) > 1


def _transform(node: Node) -> str:
    return str(node.attr("coordinate_transformation_mode", "half_pixel"))


def _phases(graph: Graph, node: Node) -> list[float]:
    """Where the first output point falls on the input, for each resized direction."""
    scales = [scale for scale in factors(graph, node) if scale != 1]
    if _transform(node) == "tf_half_pixel_for_nn":
        return [0.5 / scale for scale in scales]
    return [0.5 / scale - 0.5 if "half_pixel" in _transform(node) else 0.0 for scale in scales]


@rule("rank 4", "Reshape to NCHW before resizing.")
def resize_rank(graph: Graph, node: Node) -> str | None:
    seen = rank(graph, node.input(0))
    return f"rank {seen}" if seen not in (None, 4) else None


@rule("nearest or linear", "Use linear or nearest mode.")
def resize_mode(graph: Graph, node: Node) -> str | None:
    mode = node.attr("mode", "nearest")
    return f"mode {mode}" if mode not in ("nearest", "linear", "bilinear") else None


@rule("extrapolation value 0", "Set extrapolation_value to 0.")
def resize_extrapolation(graph: Graph, node: Node) -> str | None:
    value = node.attr("extrapolation_value", 0.0)
    return f"extrapolation value {value:g}" if value else None


@rule("no initial phase, floor if nearest, and no tf_crop_and_resize", _PLAIN_RESIZE)
def resize_without_phase(graph: Graph, node: Node) -> str | None:
    if any(_phases(graph, node)) or _transform(node) == "tf_crop_and_resize":
        return _transform(node)
    rounding = node.attr("nearest_mode", "round_prefer_floor")
    return rounding if node.attr("mode", "nearest") == "nearest" and rounding != "floor" else None


@rule("an initial phase that is not negative", "Use align_corners=True or nearest mode, or resize on the host.")
def resize_phase(graph: Graph, node: Node) -> str | None:
    phase = min(_phases(graph, node), default=0)
    return f"{_transform(node)}, phase {phase:.3g}" if phase < 0 else None


@rule("enlarging only", "Shrink with a pool or a strided convolution.")
def resize_enlarging(graph: Graph, node: Node) -> str | None:
    smallest = min(factors(graph, node), default=1)
    return f"factor {smallest:.3g}" if smallest < 1 else None


@rule("rows and columns only", "Resize in NCHW layout.")
def resize_spatial(graph: Graph, node: Node) -> str | None:
    return "the batch or channels change" if any(scale != 1 for scale in factors(graph, node)[:2]) else None


@rule(
    "no upsampling on this NPU",
    "None is needed: the firmware does it. On the other chips it runs on the NPU.",
    "observed",
)
def upsampling_on_cpu(graph: Graph, node: Node) -> str | None:
    return f"factor {max(factors(graph, node), default=2):.3g}" if enlarges(graph, node) else None


RESIZE_RULES = (resize_mode, resize_extrapolation)
UPSAMPLE_RULES = (resize_rank, resize_spatial, resize_mode)
