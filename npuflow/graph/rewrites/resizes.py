"""Resizes by whole factors, from nearest upsampling and depthwise convolutions."""

import math

import numpy as np

from npuflow.graph.rewrites.context import RewriteContext
from npuflow.ir.graph import Array

_LARGEST_STRIDE = 4
_LARGEST_SQUARE_KERNEL = 3  # a larger filter costs less as one pass down and one across
_HALF_PIXEL = ("half_pixel", "pytorch_half_pixel")


def resize_from_one_pixel(context: RewriteContext) -> None:
    """Any Resize of a 1x1 map as nearest upsampling"""
    if _resizes_map(context) and context.shape[2:] == (1, 1):
        context.upsampled(context.source, (1, 1, *context.result_shape[2:]))


def repeat_one_pixel(context: RewriteContext) -> None:
    """Any Resize of a 1x1 map as copies joined by Concat"""
    if _resizes_map(context) and context.shape[2:] == (1, 1):
        rows, columns = context.result_shape[2:]
        context.repeated(context.repeated(context.source, 2, rows), 3, columns)


def bilinear_to_convs(context: RewriteContext) -> None:
    """Half-pixel bilinear Resize by whole factors as nearest upsampling and depthwise convolutions"""
    if not _resizes_map(context) or context.node.attr("mode") != "linear" or _transform(context) not in _HALF_PIXEL:
        return
    scales = _scales(context)
    if not all(math.isclose(factor, round(factor), rel_tol=1e-6) for factor in np.maximum(scales, 1 / scales)):
        return
    down = [max(1, round(1 / scale)) for scale in scales]
    up = [max(1, round(scale)) for scale in scales]
    source = context.source
    if max(down) > 1:
        if context.node.attr("antialias"):
            return
        source = _shrunk(context, source, down)
    if max(up) > 1:
        _enlarged(context, source, up)


def _resizes_map(context: RewriteContext) -> bool:
    keeps_channels = len(context.shape) == 4 and context.shape[:2] == context.result_shape[:2]
    return keeps_channels and _transform(context) != "tf_crop_and_resize"


def _transform(context: RewriteContext) -> str:
    return str(context.node.attr("coordinate_transformation_mode", "half_pixel"))


def _scales(context: RewriteContext) -> Array:
    """Down and across. A stated scale places the samples even where it does not divide the size."""
    scales = np.divide(context.result_shape, context.shape)
    if stated := context.graph.operand(context.node, 2):
        scales[context.node.attr("axes", [0, 1, 2, 3])] = stated
    return np.asarray(scales[2:])


def _shrunk(context: RewriteContext, source: str, factors: list[int]) -> str:
    """Each result lies in the middle of its tile: on one pixel for an odd factor, between two for an even one."""
    taps = []
    for axis, factor in zip((2, 3), factors, strict=True):
        count = context.result_shape[axis]
        left_over = context.shape[axis] - count * factor if factor > 1 else 0
        middle = [0] if count == 1 and _transform(context) == "pytorch_half_pixel" else [(factor - 1) // 2, factor // 2]
        # The kernel is longer than what is left over, so that no further result fits.
        taps.append(np.bincount(middle, minlength=left_over + 1) / len(middle))
    if max(factors) <= _LARGEST_STRIDE:
        return context.depthwise(source, np.outer(*taps), factors)
    return context.subsampled(context.depthwise(source, np.outer(*taps)), factors)


def _enlarged(context: RewriteContext, source: str, factors: list[int]) -> None:
    """Repeating each pixel and then averaging over one pixel's width draws straight lines between them."""
    source = context.upsampled(source, (1, 1, *factors))
    taps = [_box(factor if size > 1 else 1) for factor, size in zip(factors, context.shape[2:], strict=True)]
    kernels = [np.outer(*taps)]
    if max(map(len, taps)) > _LARGEST_SQUARE_KERNEL:
        kernels = [taps[0][:, None], taps[1][None, :]]
    for kernel in kernels:
        if kernel.size > 1:
            source = context.depthwise(source, kernel, pads=[size // 2 for size in kernel.shape] * 2)
    # At a border the filter sees only the edge pixel and zeros, so a gain restores that pixel exactly.
    seen = [np.convolve(np.ones(size), box, "same") for size, box in zip(context.result_shape[2:], taps, strict=True)]
    if max(map(len, taps)) > 1:
        context.build.add("Mul", source, context.build.constant(1 / np.outer(*seen)[None, None]))


def _box(width: int) -> Array:
    """A centred average over `width` points. An even width ends in two half points."""
    taps = np.ones(width) if width % 2 else np.convolve(np.ones(width), [0.5, 0.5])
    return taps / width
