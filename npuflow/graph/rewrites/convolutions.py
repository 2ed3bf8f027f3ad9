"""Operators that are convolutions in another form."""

import numpy as np

from npuflow.graph.rewrites.context import RewriteContext
from npuflow.graph.rewrites.edits import sliced
from npuflow.ir.graph import Array


def einsum_to_conv(context: RewriteContext) -> None:
    """An Einsum that mixes the channels, or the last axis, by constant weights as Conv or MatMul"""
    graph, node = context.graph, context.node
    operands, arrow, result = node.attr("equation", "").replace(" ", "").partition("->")
    if len(node.inputs) != 2 or len(graph.data_inputs(node)) != 1 or not arrow or "." in operands:
        return
    at = node.inputs.index(context.source)
    given, own = operands.split(",")[at], operands.split(",")[1 - at]
    weights = graph.constants[node.inputs[1 - at]]
    mixed = [axis for axis, (old, new) in enumerate(zip(given, result, strict=False)) if old != new]
    if len(given) != len(result) or len(mixed) != 1 or len(set(given)) < len(given):
        return
    pair = result[mixed[0]] + given[mixed[0]]
    if not set(pair) <= set(own) or any(
        size > 1 and key not in pair for key, size in zip(own, weights.shape, strict=True)
    ):
        return
    matrix = np.einsum(f"{own}->{pair}", weights)
    if mixed == [1] and len(given) == 4:
        context.build.add("Conv", context.source, context.build.constant(matrix[..., None, None]), kernel_shape=[1, 1])
    elif mixed == [len(given) - 1]:
        context.build.add("Gemm" if len(given) == 2 else "MatMul", context.source, context.build.constant(matrix.T))


def deconv_by_two(context: RewriteContext) -> None:
    """ConvTranspose with an even stride as one with stride 2, on a map with zeros put in"""
    node = context.node
    if _weights(context) is None or node.attr("group", 1) > 1 or max(node.attr("dilations", [1])) > 1:
        return
    strides = np.array(node.attr("strides", [1, 1]))
    if np.any(strides % 2):
        return
    kernel = context.graph.static_shape(node.inputs[1])[2:]
    before = _padding_before(context, np.array(kernel))
    after = strides * context.shape[2:] - 2 + kernel - before - context.result_shape[2:]
    if min(before) < 0 or min(after) < -1:
        return
    pads = [*before.tolist(), *np.maximum(after, 0).tolist()]
    window = {"kernel_shape": kernel, "strides": [2, 2], "pads": pads, "output_padding": np.maximum(-after, 0).tolist()}
    context.build.add("ConvTranspose", _spread(context, strides // 2), *node.inputs[1:], **window)


def deconv_to_conv(context: RewriteContext) -> None:
    """Any ConvTranspose as Conv with the kernel turned round, on a map with zeros put in"""
    node, build = context.node, context.build
    if (weights := _weights(context)) is None:
        return
    groups, strides, dilations = node.attr("group", 1), node.attr("strides", [1, 1]), node.attr("dilations", [1, 1])
    kernel = weights.shape[2:]
    turned = weights.reshape(groups, -1, *weights.shape[1:]).swapaxes(1, 2)[..., ::-1, ::-1]
    reach = (np.array(kernel) - 1) * dilations
    before = reach - _padding_before(context, reach + 1)
    after = context.result_shape[2:] + reach - before - np.multiply(strides, context.shape[2:])
    source = _spread(context, np.array(strides))
    for axis in np.flatnonzero(np.minimum(before, after) < 0):
        size = strides[axis] * context.shape[2 + axis]
        source = sliced(build, source, 2 + int(axis), max(0, -before[axis]), size + min(0, after[axis]))
    operands = build.constant(turned.reshape(-1, len(weights) // groups, *kernel)), *node.inputs[2:]
    pads = np.maximum([*before, *after], 0).tolist()
    build.add("Conv", source, *operands, group=groups, kernel_shape=kernel, dilations=dilations, pads=pads)


def _weights(context: RewriteContext) -> Array | None:
    return context.graph.constants.get(context.node.inputs[1]) if len(context.shape) == 4 else None


def _padding_before(context: RewriteContext, span: Array) -> Array:
    """What is dropped at the top and at the left of the full result."""
    node = context.node
    mode = node.attr("auto_pad", "NOTSET")
    if not mode.startswith("SAME") and not node.attr("output_shape"):
        return np.array(node.attr("pads", [0, 0])[:2])
    full = (np.array(context.shape[2:]) - 1) * node.attr("strides", 1) + span + node.attr("output_padding", 0)
    dropped = np.maximum(full - context.result_shape[2:], 0)
    return np.asarray(dropped // 2 if mode == "SAME_UPPER" else dropped - dropped // 2)


def _spread(context: RewriteContext, factors: Array) -> str:
    """Each pixel as the first of a tile of zeros."""
    if max(factors) == 1:
        return context.source
    mask = np.zeros((factors * context.shape[2:]).tolist())
    mask[:: factors[0], :: factors[1]] = 1
    repeated = context.upsampled(context.source, (1, 1, *factors))
    return context.build.add("Mul", repeated, context.build.constant(mask[None, None]))
