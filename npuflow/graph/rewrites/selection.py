"""Nodes that only pick and move values, as a convolution whose weights are zeros and ones.

The nodes are run on the positions of their input; the result shows what they pick, whatever their form.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise, product

import numpy as np
from onnx import TensorProto

from npuflow.graph.rewrites.context import RewriteContext
from npuflow.ir.builder import Builder
from npuflow.ir.graph import Array, Graph, Node, Shape
from npuflow.ir.operators import Trait
from npuflow.ir.runtime import CannotRunError, Session

MAX_CHANNELS = 4096  # the weights grow with the square
_MAX_STEP = 4


def run_on_positions(part: Graph) -> dict[str, Array]:
    """Where each output's values come from, with those of the inputs numbered one after the other. Empty if unknown."""
    starts = np.cumsum([0, *map(part.size, part.inputs)])
    feed = {
        name: np.arange(start, end, dtype=float).reshape(part.static_shape(name))
        for name, (start, end) in zip(part.inputs, pairwise(starts), strict=True)
    }
    exact = replace(part, types=dict.fromkeys(part.types, TensorProto.DOUBLE))  # floats count only to 2^24
    try:
        return {name: value.astype(np.int64) for name, value in Session(exact.to_model()).run(feed).items()}
    except CannotRunError:
        return {}


def pick_channels(build: Builder, source: str, picked: Sequence[int], channels: int) -> str:
    weights = np.zeros((len(picked), channels, 1, 1), np.float32)
    weights[np.arange(len(picked)), picked] = 1
    return build.add("Conv", source, build.constant(weights), kernel_shape=[1, 1])


def pick_pixels(build: Builder, source: str, shape: Shape, positions: Array) -> str | None:
    """The map whose values lie at these flat positions of the source, if convolutions can give it."""
    after = positions.shape
    if len(shape) != 4 or len(after) != 4 or shape[0] != after[0] or max(shape[1], after[1]) > MAX_CHANNELS:
        return None
    sample, *rest = np.unravel_index(positions, shape)
    picked = np.array(rest)
    if np.any(sample != np.arange(shape[0]).reshape(-1, 1, 1, 1)) or np.any(picked != picked[:, :1]):
        return None
    enlarges = after[2] > shape[2] or after[3] > shape[3]
    place = partial(_scatter, by_twos=True) if enlarges else _gather
    built = place(build, source, picked[:, 0], shape[1:])
    return build.nodes[-1].output if built else None


def shuffle_to_conv(context: RewriteContext) -> None:
    """A shuffle through five or more axes as a convolution"""
    chain = [context.node]
    while len(context.graph.static_shape(chain[-1].output)) > 4:
        follower = context.graph.sole_consumer(chain[-1].output)
        if follower is None or not follower.has(Trait.MOVES):
            return
        chain.append(follower)
    if len(chain) > 1:
        _as_convolution(context, chain, context.source)


def focus_to_conv(context: RewriteContext) -> None:
    """Strided slices and their Concat as one convolution"""
    graph = context.graph
    join = context.node
    while join.op == "Slice" and (readers := graph.consumers.get(join.output)):
        join = readers[0]
    if join.op != "Concat":
        return
    slices: dict[Node, None] = {}
    sources = set()
    for part in join.inputs:
        name = part
        path = []
        while (node := graph.producers.get(name)) and node.op == "Slice" and len(graph.data_inputs(node)) == 1:
            path.append(node)
            name = node.inputs[0]
        slices.update(dict.fromkeys(reversed(path)))
        sources.add(name)
    nodes = [*slices, join]
    private = all(
        node.output not in graph.output_set and set(graph.consumers[node.output]) <= set(nodes) for node in slices
    )
    if len(sources) == 1 and private:
        _as_convolution(context, nodes, sources.pop())


def selection_to_conv(context: RewriteContext) -> None:
    """A node that picks channels or pixels as a convolution"""
    if len(context.graph.data_inputs(context.node)) == 1:
        _as_convolution(context, [context.node], context.source)


def conv_stride_in_steps(context: RewriteContext) -> None:
    """A patch convolution as space-to-depth and a convolution with a smaller stride"""
    node = context.node
    weights = context.graph.constants.get(context.node.inputs[1])
    if weights is None or weights.ndim != 4 or node.attr("group", 1) != 1 or any(node.attr("pads", [])):
        return
    outputs, channels, rows, columns = weights.shape
    step = next((size for size in (4, 3, 2) if rows % size == columns % size == 0), 0)
    if not step or node.attr("strides") != [rows, columns] or channels * step**2 > MAX_CHANNELS:
        return
    gather = np.eye(channels * step**2).reshape(-1, channels, step, step)
    packed = context.build.add("Conv", context.source, context.build.constant(gather), strides=[step, step])
    kernel = [rows // step, columns // step]
    moved = weights.reshape(outputs, channels, kernel[0], step, kernel[1], step).transpose(0, 1, 3, 5, 2, 4)
    context.build.add(
        "Conv", packed, context.build.constant(moved.reshape(outputs, -1, *kernel)), *node.inputs[2:], strides=kernel
    )


def _as_convolution(context: RewriteContext, nodes: list[Node], source: str) -> None:
    output = nodes[-1].output
    before = context.graph.static_shape(source)
    after = context.graph.static_shape(output)
    if len(before) != 4 or len(after) != 4 or before[0] != after[0] or max(before[1], after[1]) > MAX_CHANNELS:
        return
    if positions := run_on_positions(context.graph.part(nodes, [output])):
        # For each element of the first sample's result, its channel, row and column in the source.
        picked = np.array(np.unravel_index(positions[output][0], before)[1:])
        enlarges = after[2] > before[2] or after[3] > before[3]
        (_scatter if enlarges else _gather)(context.build, source, picked, before[1:])
        context.replaced = nodes


def _gather(build: Builder, source: str, picked: Array, shape: Sequence[int]) -> bool:
    """Each output channel reads one input channel at one offset of a regular grid."""
    channel, row, column = picked[:, :, 0, 0]
    _, count, rows, columns = picked.shape
    stride = [
        int(picked[1, 0, 1, 0] - row[0]) if rows > 1 else shape[1],
        int(picked[2, 0, 0, 1] - column[0]) if columns > 1 else shape[2],
    ]
    grid = np.indices((1, rows, columns))[:, :, :, :] * np.array([0, *stride])[:, None, None, None]
    if min(stride) < 1 or not np.array_equal(picked, picked[:, :, :1, :1] + grid):
        return False
    # Large enough for every offset, and to end the grid where the slices end.
    kernel = [
        max(int(offset.max()) + 1, size - steps * step + 1)
        for offset, size, steps, step in zip((row, column), shape[1:], (rows, columns), stride, strict=True)
    ]
    if max(kernel) > _MAX_STEP:
        return False
    weights = np.zeros((count, shape[0], *kernel), np.float32)
    weights[np.arange(count), channel, row, column] = 1
    build.add("Conv", source, build.constant(weights), kernel_shape=kernel, strides=stride)
    return True


def _scatter(build: Builder, source: str, picked: Array, shape: Sequence[int], *, by_twos: bool = False) -> bool:
    """Each input pixel fills a block of the output, as in a pixel shuffle."""
    _, count, rows, columns = picked.shape
    block = rows // shape[1]
    if not 1 < block <= _MAX_STEP or (rows, columns) != (block * shape[1], block * shape[2]):
        return False
    weights = np.zeros((shape[0], count, block, block), np.float32)
    for down, across in product(range(block), repeat=2):
        part = picked[:, :, down::block, across::block]
        if not np.array_equal(part, part[:, :, :1, :1] + np.indices((1, *shape[1:]))) or part[1:, :, 0, 0].any():
            return False
        weights[part[0, :, 0, 0], np.arange(count), down, across] = 1
    if by_twos and block == 4:  # some chips enlarge by no other stride
        coarse = weights.reshape(-1, count, 2, 2, 2, 2).transpose(0, 1, 3, 5, 2, 4).reshape(-1, count * 4, 2, 2)
        source = build.add("ConvTranspose", source, build.constant(coarse), kernel_shape=[2, 2], strides=[2, 2])
        weights = np.eye(count * 4, dtype=np.float32).reshape(-1, count, 2, 2)
        block = 2
    build.add("ConvTranspose", source, build.constant(weights), kernel_shape=[block] * 2, strides=[block] * 2)
    return True
