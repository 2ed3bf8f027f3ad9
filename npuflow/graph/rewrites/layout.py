"""Splits, views and transposes, in forms that the chip has."""

from itertools import accumulate, pairwise

from npuflow.graph.ir import Node
from npuflow.graph.rewrites.selection import pick_channels
from npuflow.graph.rewrites.site import Site


def _split_bounds(site: Site) -> tuple[int, list[tuple[int, int]]] | None:
    shapes = [site.graph.static_shape(name) for name in site.node.outputs]
    if not all(shapes):
        return None
    axis = site.node.attr("axis", 0) % len(shapes[0])
    return axis, list(pairwise(accumulate((shape[axis] for shape in shapes), initial=0)))


def split_to_slices(site: Site) -> list[Node] | None:
    """Split as one Slice for each output"""
    if not (split := _split_bounds(site)):
        return None
    axis, bounds = split
    for name, (start, end) in zip(site.node.outputs, bounds, strict=True):
        site.build.add("Slice", site.source, *(site.build.integers([value]) for value in (start, end, axis)))
        site.build.finish(name)
    return [site.node]


def split_to_convs(site: Site) -> list[Node] | None:
    """A Split of channels as 1x1 convolutions that pick them"""
    split = _split_bounds(site)
    if not split or split[0] != 1 or len(site.shape) != 4:
        return None
    for name, bounds in zip(site.node.outputs, split[1], strict=True):
        pick_channels(site.build, site.source, range(*bounds), site.shape[1])
        site.build.finish(name)
    return [site.node]


def view_to_reshape(site: Site) -> list[Node] | None:
    """A change of shape as Flatten or Reshape"""
    if not site.result_shape:
        return None
    if site.node.op == "Transpose":
        moved = [axis for axis in site.node.attr("perm") or reversed(range(len(site.shape))) if site.shape[axis] > 1]
        if moved != sorted(moved):
            return None
    site.reshaped(site.source, site.result_shape)
    return site.replaces()


def transpose_in_swaps(site: Site) -> list[Node] | None:
    """Transpose as swaps of neighbouring axes"""
    wanted = site.node.attr("perm")
    if not wanted or len(wanted) != 4 or wanted[0] != 0:
        return None
    source = site.source
    order = [0, 1, 2, 3]
    for axis in (1, 2, 1):  # a bubble sort of the three axes
        if wanted.index(order[axis]) > wanted.index(order[axis + 1]):
            order[axis], order[axis + 1] = order[axis + 1], order[axis]
            source = site.build.add("Transpose", source, perm=[0, 2, 1, 3] if axis == 1 else [0, 1, 3, 2])
    return site.replaces() if site.build.nodes else None
