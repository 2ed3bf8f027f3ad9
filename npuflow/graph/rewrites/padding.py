"""Padding of any kind, from padding with zeros and from copies of rows."""

import numpy as np

from npuflow.graph.rewrites.context import RewriteContext
from npuflow.graph.rewrites.edits import sliced
from npuflow.ir.graph import Array

_LARGEST_PAD = 31
_BELOW_ALL_VALUES = -1e30


def pad_into_max_pool(context: RewriteContext) -> None:
    """Padding with minus infinity as the padding of the MaxPool that follows"""
    pads = _pads(context)
    pool = context.graph.sole_consumer(context.node.output)
    if pads is None or pool is None or pool.op != "MaxPool" or any(pool.outputs[1:]):
        return
    if _mode(context) != "constant" or _value(context) > _BELOW_ALL_VALUES or pads.min() < 0 or pads[:, :2].any():
        return
    if pool.attr("auto_pad", "NOTSET") not in ("NOTSET", "VALID"):
        return
    window = {item.name: pool.attr(item.name) for item in pool.attributes if item.name != "auto_pad"}
    window["pads"] = (pads[:, 2:].ravel() + pool.attr("pads", 0)).tolist()
    context.build.add("MaxPool", context.source, **window)
    context.replaced = [context.node, pool]


def pad_from_zeros(context: RewriteContext) -> None:
    """Pad with any value and of any size as small Pads with zeros, and an Add on the border"""
    pads = _pads(context)
    value = _value(context)
    if pads is None or _mode(context) != "constant" or not np.isfinite(value):
        return
    build = context.build
    source, kept = _cropped(context, pads)
    added = np.maximum(pads, 0)
    for done in range(0, added.max(), _LARGEST_PAD):
        source = build.add("Pad", source, build.integers(np.clip(added - done, 0, _LARGEST_PAD).ravel()))
    if value and added.any():
        inside = np.zeros(np.where(added.any(axis=0), kept, 1))
        build.add("Add", source, build.constant(np.pad(inside, added.T, constant_values=value)))


def pad_from_copies(context: RewriteContext) -> None:
    """Pad by reflection or by edge as copies of rows and columns, joined by Concat"""
    pads = _pads(context)
    if pads is None or _mode(context) not in ("reflect", "edge"):
        return
    source, kept = _cropped(context, pads)
    for axis, (before, after) in enumerate(np.maximum(pads, 0).T):
        if not before + after:
            continue
        size = kept[axis]
        order = np.pad(np.arange(size), (before, after), "edge" if _mode(context) == "edge" else "reflect").tolist()
        leading = order[:before]
        trailing = order[before + size :]
        lines = {index: context.line(source, axis, index) for index in sorted({*leading, *trailing})}
        parts = [*(lines[index] for index in leading), source, *(lines[index] for index in trailing)]
        source = context.build.add("Concat", *parts, axis=axis)


def _mode(context: RewriteContext) -> str:
    return str(context.node.attr("mode", "constant"))


def _value(context: RewriteContext) -> float:
    return float((context.graph.operand(context.node, 2) or [0])[0])


def _pads(context: RewriteContext) -> Array | None:
    """One row for what comes before each axis, and one for what comes after. A negative number crops."""
    if context.graph.data_inputs(context.node) != [context.node.input(0)]:
        return None
    rank = len(context.shape)
    axes = context.graph.operand(context.node, 3) or list(range(rank))
    pads = np.zeros((2, rank), np.int64)
    pads[:, axes] = np.reshape(context.graph.operand(context.node, 1) or [], (2, -1))
    return pads if np.all(context.shape + np.minimum(pads, 0).sum(axis=0) > 0) else None


def _cropped(context: RewriteContext, pads: Array) -> tuple[str, list[int]]:
    """The input without what negative pads remove, and its shape."""
    starts = np.maximum(-pads[0], 0)
    ends = context.shape + np.minimum(pads[1], 0)
    source = context.source
    for axis in np.flatnonzero(pads.min(axis=0) < 0):
        source = sliced(context.build, source, int(axis), starts[axis], ends[axis])
    return source, (ends - starts).tolist()
