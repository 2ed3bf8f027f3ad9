"""Nodes that repeat, drop or overwrite parts of a tensor, from Concat and its pieces."""

import numpy as np

from npuflow.graph.rewrites.context import RewriteContext
from npuflow.graph.rewrites.edits import sliced
from npuflow.graph.rewrites.selection import pick_channels
from npuflow.ir.graph import Array
from npuflow.ir.runtime import CannotRunError, Session

_LARGEST_STEP = 4
_MOST_LINES = 160  # each is a node of its own
_MOST_PIECES = 8


def tile_one_pixel(context: RewriteContext) -> None:
    """Tile of a 1x1 map as nearest upsampling"""
    if context.shape[2:] == (1, 1) and context.shape[:2] == context.result_shape[:2]:
        context.upsampled(context.source, (1, 1, *context.result_shape[2:]))


def tile_to_concat(context: RewriteContext) -> None:
    """Tile as copies joined by Concat"""
    source = context.source
    for axis, (before, after) in enumerate(zip(context.shape, context.result_shape, strict=True)):
        source = context.repeated(source, axis, after // before)


def nearest_to_stride(context: RewriteContext) -> None:
    """Nearest downscaling by whole factors as a pool or a convolution that takes one pixel of each tile"""
    if not (lines := _nearest_lines(context)):
        return
    sizes = context.shape[2:]
    steps = [int(own[1] - own[0]) if len(own) > 1 else size for own, size in zip(lines, sizes, strict=True)]
    if min(steps) < 1 or any(np.any(np.diff(own) != step) for own, step in zip(lines, steps, strict=True)):
        return
    # The kernel is longer than what is left over, so that no further result fits.
    taps = [
        np.bincount(own[:1], minlength=max(0, size - len(own) * step) + 1)
        for own, size, step in zip(lines, sizes, steps, strict=True)
    ]
    kernel = np.outer(*taps)
    if kernel.size > 1 and max(steps) <= _LARGEST_STEP:
        context.depthwise(context.source, kernel, steps)
    else:
        context.subsampled(context.depthwise(context.source, kernel) if kernel.size > 1 else context.source, steps)


def nearest_from_lines(context: RewriteContext) -> None:
    """Any other nearest Resize of a small map as its rows and columns, joined by Concat"""
    if not (lines := _nearest_lines(context)) or sum(len(set(own)) for own in lines) > _MOST_LINES:
        return
    source = context.source
    for axis, own in enumerate(lines, 2):
        if not np.array_equal(own, np.arange(context.shape[axis])):
            made = {index: context.line(source, axis, index) for index in sorted(set(own.tolist()))}
            source = context.build.add("Concat", *(made[index] for index in own), axis=axis)


def _nearest_lines(context: RewriteContext) -> tuple[Array, Array] | None:
    """The row that each row of the result is, and the same for columns. Running the node settles its rounding."""
    node = context.node
    shape = context.shape
    if node.attr("mode", "nearest") != "nearest" or len(shape) != 4 or shape[:2] != context.result_shape[:2]:
        return None
    if "crop" in node.attr("coordinate_transformation_mode", "") or len(context.graph.data_inputs(node)) > 1:
        return None
    places = np.arange(shape[2] * shape[3], dtype=np.float32).reshape(shape[2:])
    try:
        session = Session(context.graph.part([node], [node.output]).to_model())
        picked = session.run({context.source: np.broadcast_to(places, shape).copy()})[node.output][0, 0].astype(int)
    except CannotRunError:
        return None
    return picked[:, 0] // shape[3], picked[0] % shape[3]


def scatter_to_concat(context: RewriteContext) -> None:
    """ScatterND with constant indices as the kept slices and the new ones, joined by Concat"""
    graph, node = context.graph, context.node
    kept, indices, new = node.inputs
    if indices not in graph.constants or node.attr("reduction", "none") != "none":
        return
    shape = context.result_shape
    written = np.full(shape, -1)
    written[tuple(np.moveaxis(graph.constants[indices], -1, 0))] = np.arange(graph.size(new)).reshape(
        graph.static_shape(new)
    )
    for axis in range(len(shape)):
        slabs = np.moveaxis(written, axis, 0).reshape(shape[axis], -1) >= 0
        replaced = np.asarray(slabs.all(axis=1))
        patch = np.compress(replaced, written, axis)
        runs = np.split(np.arange(shape[axis]), np.flatnonzero(np.diff(replaced)) + 1)
        in_order = np.array_equal(patch.ravel(), np.arange(graph.size(new)))
        if in_order and 1 < len(runs) <= _MOST_PIECES:
            constants = {name: graph.constants[name] for name in (kept, new) if name in graph.constants}
            if new in constants:
                constants[new] = constants[new].reshape(patch.shape)
            elif graph.static_shape(new) != patch.shape:
                new = context.build.reshape(new, patch.shape)
            places = np.cumsum(replaced) - 1
            pieces = [
                _piece(context, constants, new, patch.shape, axis, places[run])
                if replaced[run[0]]
                else _piece(context, constants, kept, shape, axis, run)
                for run in runs
            ]
            context.build.add("Concat", *pieces, axis=axis)
            return


def _piece(
    context: RewriteContext, constants: dict[str, Array], source: str, shape: tuple[int, ...], axis: int, run: Array
) -> str:
    build = context.build
    if source in constants:
        return build.constant(constants[source].take(run, axis))
    if len(run) == shape[axis]:
        return source
    if axis == 1 and len(shape) == 4 and not context.chip.documents("Slice"):
        return pick_channels(build, source, run.tolist(), shape[1])
    return sliced(build, source, axis, run[0], run[-1] + 1)
