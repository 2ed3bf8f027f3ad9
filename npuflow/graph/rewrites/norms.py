"""Lengths and normalizations, arranged so that their squares fit in 8 bits.

A square doubles the bits that a range needs, so a weak vector beside a strong one would get a length of zero.
Each vector is therefore first divided by its own largest value. That divisor's rounding cancels in the result.
"""

import math
from collections.abc import Sequence

from npuflow.graph.rewrites.arithmetic import constant_bounds
from npuflow.graph.rewrites.context import RewriteContext

_NEXT_TO_NOTHING = 1e-30  # keeps a vector of zeros from dividing by zero


def normalize_to_parts(context: RewriteContext) -> None:
    """A vector divided by its length, with any floor under that length, as sums, a root and divisions"""
    node = context.node
    if node.op == "LpNormalization":
        _unit_vectors(context, [node.attr("axis", -1) % len(context.shape)], _NEXT_TO_NOTHING, node.attr("p", 2))
        return
    if not node.attr("keepdims", 1) or not (axes := _axes(context)):
        return
    graph = context.graph
    chain = [node]
    floor = _NEXT_TO_NOTHING
    while reader := graph.sole_consumer(chain[-1].output):
        if reader.op == "Div" and reader.inputs == (context.source, chain[-1].output):
            _unit_vectors(context, axes, floor, 2)
            context.replaced = [*chain, reader]
            return
        bounds = constant_bounds(graph, reader) if reader.op in ("Clip", "Max") else None
        if bounds and bounds[1] > 1 / _NEXT_TO_NOTHING:  # it does nothing but set a floor
            floor = max(floor, bounds[0])
        elif reader.op != "Expand":
            break
        chain.append(reader)


def length_to_parts(context: RewriteContext) -> None:
    """ReduceL2 as the root of a sum of squares"""
    if not (axes := _axes(context)):
        return
    build = context.build
    peak = _at_least(context, _peak(context, context.source, axes), _NEXT_TO_NOTHING)
    length = build.add("Mul", _length(context, build.add("Div", context.source, peak), axes), peak)
    if not context.node.attr("keepdims", 1):
        context.reshaped(length, context.result_shape)


def layer_norm_to_parts(context: RewriteContext) -> None:
    """LayerNormalization as means, a root and divisions"""
    node = context.node
    build = context.build
    rank = len(context.shape)
    if not rank or any(node.outputs[1:]):
        return
    axes = range(node.attr("axis", -1) % rank, rank)
    floor = build.constant(math.sqrt(node.attr("epsilon", 1e-5)))
    centred = build.add("Sub", context.source, build.reduce("ReduceMean", context.source, axes))
    peak = build.add("Add", _peak(context, centred, axes), floor)
    levelled = build.add("Div", centred, peak)
    levelled_floor = build.add("Div", floor, peak)
    variance = build.reduce("ReduceMean", build.add("Mul", levelled, levelled), axes)
    deviation = build.add("Sqrt", build.add("Add", variance, build.add("Mul", levelled_floor, levelled_floor)))
    result = build.add("Div", levelled, deviation)
    for op, operand, idle in (("Mul", node.input(1), 1), ("Add", node.input(2), 0)):
        constant = context.graph.constants.get(operand)
        if operand and (constant is None or (constant != idle).any()):
            result = build.add(op, result, operand)


def _axes(context: RewriteContext) -> list[int]:
    rank = len(context.shape)
    stated = context.graph.operand(context.node, 1, "axes")
    if not stated and (context.node.attr("noop_with_empty_axes") or len(context.graph.data_inputs(context.node)) > 1):
        return []
    axes = sorted(axis % rank for axis in stated or range(rank))
    return [axis for axis in axes if context.shape[axis] > 1] or axes


def _unit_vectors(context: RewriteContext, axes: Sequence[int], floor: float, order: int) -> None:
    """A levelled vector is shorter than 1 only where the original is shorter than the floor."""
    build = context.build
    levelled = build.add("Div", context.source, _at_least(context, _peak(context, context.source, axes), floor))
    if order == 1:
        length = build.reduce("ReduceSum", _magnitude(context, levelled), axes)
    else:
        length = _length(context, levelled, axes)
    build.add("Div", levelled, _at_least(context, length, 1))


def _length(context: RewriteContext, source: str, axes: Sequence[int]) -> str:
    build = context.build
    return build.add("Sqrt", build.reduce("ReduceSum", build.add("Mul", source, source), axes))


def _magnitude(context: RewriteContext, source: str) -> str:
    if context.chip.documents("Abs"):
        return context.build.add("Abs", source)
    add = context.build.add
    return add("Add", add("Relu", source), add("Relu", add("Neg", source)))


def _peak(context: RewriteContext, source: str, axes: Sequence[int]) -> str:
    return context.build.reduce("ReduceMax", _magnitude(context, source), axes)


def _at_least(context: RewriteContext, source: str, floor: float) -> str:
    build = context.build
    return build.add("Add", build.add("Relu", build.add("Add", source, build.constant(-floor))), build.constant(floor))
