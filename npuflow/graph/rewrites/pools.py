"""Reductions, pools and resizes, in forms that the chip has."""

import numpy as np

from npuflow.graph.rewrites.context import RewriteContext

_LARGEST_STRIDE = 4
_SAFE_GLOBAL_POINTS = 256


def _reduced_axes(context: RewriteContext) -> list[int]:
    rank = len(context.shape)
    return sorted(axis % rank for axis in context.graph.operand(context.node, 1, "axes") or ()) if rank else []


def _average(context: RewriteContext, source: str, kernel: list[int], stride: list[int], pads: list[int]) -> str:
    return context.depthwise(source, np.full(kernel, 1 / np.prod(kernel)), stride, pads)


def _averages_whole_map(context: RewriteContext) -> bool:
    node = context.node
    if node.op == "ReduceMean":
        return _reduced_axes(context) == [2, 3]
    return node.op == "GlobalAveragePool" or (
        tuple(node.attr("kernel_shape")) == context.shape[2:]
        and context.result_shape[2:] == (1, 1)
        and not any(node.attr("pads", []))
    )


def _end_global_average(context: RewriteContext, source: str) -> None:
    pooled = context.build.add("GlobalAveragePool", source)
    if len(context.result_shape) != 4:
        context.reshaped(pooled, context.result_shape)


def mean_to_global_pool(context: RewriteContext) -> None:
    """An average over the whole map as GlobalAveragePool"""
    if len(context.shape) == 4 and context.node.op != "GlobalAveragePool" and _averages_whole_map(context):
        _end_global_average(context, context.source)


def global_pool_in_steps(context: RewriteContext) -> None:
    """An average over a large map as smaller pools"""
    if len(context.shape) != 4 or not _averages_whole_map(context):
        return
    source = context.source
    (rows, columns) = context.shape[2:]
    while rows * columns > _SAFE_GLOBAL_POINTS:
        step = next((size for size in (2, 3) if rows % size == columns % size == 0), None)
        if step:
            source = context.build.add("AveragePool", source, kernel_shape=[step] * 2, strides=[step] * 2)
        else:  # pad with zeros to an even size, and weight the sums so that the mean is kept
            step = 2
            pads = [0, 0, rows % 2, columns % 2]
            weight = -(-rows // 2) * -(-columns // 2) / (rows * columns)
            weights = context.build.constant(np.full((context.shape[1], 1, 2, 2), weight))
            source = context.build.add("Conv", source, weights, group=context.shape[1], strides=[2, 2], pads=pads)
        rows = -(-rows // step)
        columns = -(-columns // step)
    _end_global_average(context, source)


def reduce_keeping_axes(context: RewriteContext) -> None:
    """A reduction with keepdims 1, then a reshape"""
    if not context.node.attr("keepdims", 1) and (axes := _reduced_axes(context)):
        context.reshaped(context.build.reduce(context.node.op, context.source, axes), context.result_shape)


def _window(context: RewriteContext) -> tuple[list[int], list[int], list[int]] | None:
    """Kernel, stride and pads of an undilated 2-D pool, with ceil_mode turned into padding."""
    node = context.node
    if len(context.shape) != 4 or node.attr("auto_pad", "NOTSET") not in ("NOTSET", "VALID"):
        return None
    if max(node.attr("dilations", [1])) > 1 or any(node.outputs[1:]):
        return None
    kernel = node.attr("kernel_shape")
    stride = node.attr("strides", [1, 1])
    pads = node.attr("pads", [0] * 4)
    for axis in (0, 1):
        reach = (context.result_shape[2 + axis] - 1) * stride[axis] + kernel[axis]
        pads[2 + axis] = max(pads[2 + axis], reach - context.shape[2 + axis] - pads[axis])
    return kernel, stride, pads


def pool_without_flags(context: RewriteContext) -> None:
    """A pool with explicit padding, without ceil_mode or an idle count_include_pad"""
    window = _window(context)
    if window is None or (context.node.attr("count_include_pad") and any(window[2])):
        return
    context.build.add(context.node.op, context.source, kernel_shape=window[0], strides=window[1], pads=window[2])


def max_pool_in_squares(context: RewriteContext) -> None:
    """A MaxPool that is not square as square ones, on repeated rows or columns"""
    if (window := _window(context)) is None:
        return
    kernel, stride, pads = (np.array(values) for values in window)
    pads = pads.reshape(2, 2)
    side, longer = int(kernel.min()), int(kernel.argmax())
    rest = int(kernel.max()) - side + 1
    line_pads = np.minimum(pads, rest - 1) * (np.arange(2) == longer)
    source = context.source
    if side > 1:
        source = context.build.add("MaxPool", source, kernel_shape=[side] * 2, pads=(pads - line_pads).ravel().tolist())
    if rest > 1:  # a square over copies of one line takes the maximum along that line alone
        copies = np.where(np.arange(2) == longer, 1, rest)
        step = rest if stride[longer] == rest else 1
        source = context.upsampled(source, (1, 1, *copies))
        source = context.build.add(
            "MaxPool", source, kernel_shape=[rest] * 2, strides=[step] * 2, pads=line_pads.ravel().tolist()
        )
        stride = stride * copies // step
    context.subsampled(source, stride.tolist())


def max_pool_to_convs(context: RewriteContext) -> None:
    """A MaxPool of two pixels as one of them and the Relu of their difference"""
    window = _window(context)
    if window is None or np.prod(window[0]) != 2 or any(window[2]):
        return
    excess, second = (
        context.depthwise(context.source, np.reshape(taps, window[0]), window[1]) for taps in ([1, -1], [0, 1])
    )
    context.build.add("Add", second, context.build.add("Relu", excess))


def average_pool_to_conv(context: RewriteContext) -> None:
    """An oversized AveragePool as depthwise convolutions"""
    window = _window(context)
    if window is None:
        return
    kernel, stride, pads = window
    source = context.source
    steps = list(stride)
    if kernel == stride and not any(pads):  # tiles of tiles
        while max(steps) > _LARGEST_STRIDE and (part := _common_factors(steps)) != [1, 1]:
            source = _average(context, source, part, part, [0] * 4)
            steps = [size // factor for size, factor in zip(steps, part, strict=True)]
        if max(steps) > 1:
            _average(context, source, steps, steps, [0] * 4)
        return
    averaged = _average(context, source, kernel, stride, pads)
    counted = context.node.attr("pads", [0] * 4) if context.node.attr("count_include_pad") else [0] * 4
    if pads != counted:  # borders are averaged over fewer points
        down, across = (_share_counted(context, axis, window, counted) for axis in (0, 1))
        context.build.add("Mul", averaged, context.build.constant(1 / np.outer(down, across)[None, None]))


def _common_factors(steps: list[int]) -> list[int]:
    return [next((factor for factor in (4, 3, 2) if size % factor == 0), 1) for size in steps]


def _share_counted(
    context: RewriteContext, axis: int, window: tuple[list[int], list[int], list[int]], counted: list[int]
) -> list[float]:
    kernel, stride, pads = (values[axis] for values in window)
    low = -counted[axis]
    high = context.shape[2 + axis] + counted[2 + axis]
    starts = (index * stride - pads for index in range(context.result_shape[2 + axis]))
    return [max(1, min(start + kernel, high) - max(start, low)) / kernel for start in starts]


def resize_from_corner(context: RewriteContext) -> None:
    """Nearest upsampling by a whole factor, measured from the corner"""
    before = context.shape
    after = context.result_shape
    if context.node.attr("mode", "nearest") != "nearest" or len(before) != 4 or len(after) != 4:
        return
    if "half_pixel" not in context.node.attr("coordinate_transformation_mode", "half_pixel"):
        return
    if any(new % old for old, new in zip(before, after, strict=True)):
        return
    context.upsampled(context.source, np.divide(after, before))
