"""Splits, views and transposes, in forms that the chip has."""

from itertools import accumulate, pairwise

from npuflow.graph.rewrites.context import RewriteContext
from npuflow.graph.rewrites.edits import sliced
from npuflow.graph.rewrites.selection import pick_channels


def _split_bounds(context: RewriteContext) -> tuple[int, list[tuple[int, int]]] | None:
    shapes = [context.graph.static_shape(name) for name in context.node.outputs]
    if not all(shapes):
        return None
    axis = context.node.attr("axis", 0) % len(shapes[0])
    return axis, list(pairwise(accumulate((shape[axis] for shape in shapes), initial=0)))


def split_to_slices(context: RewriteContext) -> None:
    """Split as one Slice for each output"""
    if not (split := _split_bounds(context)):
        return
    axis, bounds = split
    for name, (start, end) in zip(context.node.outputs, bounds, strict=True):
        sliced(context.build, context.source, axis, start, end)
        context.build.finish(name)


def split_to_convs(context: RewriteContext) -> None:
    """A Split of channels as 1x1 convolutions that pick them"""
    split = _split_bounds(context)
    if not split or split[0] != 1 or len(context.shape) != 4:
        return
    for name, bounds in zip(context.node.outputs, split[1], strict=True):
        pick_channels(context.build, context.source, range(*bounds), context.shape[1])
        context.build.finish(name)


def view_to_reshape(context: RewriteContext) -> None:
    """A change of shape as Flatten or Reshape"""
    if not context.result_shape:
        return
    if context.node.op == "Transpose":
        order = context.node.attr("perm") or reversed(range(len(context.shape)))
        moved = [axis for axis in order if context.shape[axis] > 1]
        if moved != sorted(moved):
            return
    context.reshaped(context.source, context.result_shape)


def transpose_in_swaps(context: RewriteContext) -> None:
    """Transpose as swaps of neighbouring axes"""
    wanted = context.node.attr("perm")
    if not wanted or len(wanted) != 4 or wanted[0] != 0:
        return
    source = context.source
    order = [0, 1, 2, 3]
    for axis in (1, 2, 1):  # a bubble sort of the three axes
        if wanted.index(order[axis]) > wanted.index(order[axis + 1]):
            order[axis], order[axis + 1] = order[axis + 1], order[axis]
            source = context.build.add("Transpose", source, perm=[0, 2, 1, 3] if axis == 1 else [0, 1, 3, 2])
