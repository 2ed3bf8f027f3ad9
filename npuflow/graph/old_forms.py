"""Restate nodes that old or careless exporters wrote, and that ONNX's own tools refuse or misread."""

from dataclasses import dataclass

from onnx import ModelProto

from npuflow.graph.restating import Repair, Site, restate


def restate_old_forms(model: ModelProto) -> list[str]:
    """Change the model in place, and return what was done."""
    return restate(model, {("", op): repair for op, repair in _REPAIRS.items()})


def _batch_norm(site: Site) -> str | None:
    node = site.node
    build = site.build
    dropped_in = {"consumed_inputs": 6, "is_test": 7, "spatial": 9}
    stray = [name for name, opset in dropped_in.items() if build.opset >= opset and node.attr(name) is not None]
    if node.attr("spatial") == 0 and len(site.shape(1)) > 1 and build.opset >= 7:
        source, scale, bias, mean, variance = node.inputs
        deviation = build.add("Sqrt", build.add("Add", variance, build.constant(node.attr("epsilon", 1e-5))))
        gain = build.add("Div", scale, deviation)
        build.add("Add", build.add("Mul", source, gain), build.add("Sub", bias, build.add("Mul", mean, gain)))
        return "with statistics for each pixel as Mul and Add"
    if not stray and node.attr("spatial") != 0:
        return None
    site.restate(**dict.fromkeys([*stray, "spatial"]))
    return "with statistics for each channel"


def _group_norm(site: Site) -> str | None:
    """ONNX withdrew the form of opset 18, which has one scale for each group."""
    build = site.build
    if build.opset >= 21:
        return None
    source, scale, bias = site.node.inputs
    groups = site.node.attr("num_groups")
    per_channel = site.shape(1) not in ((), (groups,))
    affine = (build.constant([1] * groups), build.constant([0] * groups)) if per_channel else (scale, bias)
    grouped = build.reshape(source, [0, groups, -1])
    result = build.add("InstanceNormalization", grouped, *affine, epsilon=site.node.attr("epsilon", 1e-5))
    if per_channel:
        result = build.add("Mul", build.reshape(result, [0, *site.shape(1), -1]), build.reshape(scale, [-1, 1]))
        result = build.add("Add", result, build.reshape(bias, [-1, 1]))
    build.add("Reshape", result, build.add("Shape", source))
    return "as InstanceNormalization of the groups"


def _pad(site: Site) -> str | None:
    node = site.node
    if site.build.opset >= 11 and node.attr("pads"):
        operands = [site.build.integers(node.attr("pads")), site.build.constant(node.attr("value", 0.0))]
        site.restate(node.inputs[0], *operands, pads=None, value=None)
        return "with attributes as operands"
    if node.attr("mode", "constant") == "constant" or node.attr("value") is None:
        return None
    site.restate(value=None)
    return "without the unused value"


def _prelu(site: Site) -> str | None:
    """Before opset 7 a row of slopes went with the channels, and some exporters went on writing it so."""
    if len(slopes := site.shape(1)) != 1 or slopes[0] < 2 or site.build.opset < 5:
        return None
    shape = site.shape(0)
    fits_last_axis = site.build.opset >= 7 and shape[-1:] in (slopes, (-1,))
    if len(shape) < 3 or shape[1] not in (slopes[0], -1) or fits_last_axis:
        return None
    source, slope = site.node.inputs
    site.restate(source, site.build.reshape(slope, [-1] + [1] * (len(shape) - 2)))
    return "with a slope for each channel"


def _upsample(site: Site) -> str | None:
    node = site.node
    build = site.build
    mode = node.attr("mode", "nearest").replace("bilinear", "linear")
    if build.opset < 10:
        if mode == node.attr("mode", "nearest"):
            return None
        site.restate(mode=mode)
        return "as linear"
    scales = node.input(1) or build.constant(node.attr("scales", []))
    if build.opset == 10:
        build.add("Resize", node.inputs[0], scales, mode=mode)
    else:
        from_corner = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        build.add("Resize", node.inputs[0], build.constant([]), scales, mode=mode, **from_corner)
    return "as Resize"


def _pool(site: Site) -> str | None:
    """Runtimes drop a last window that starts past the input. Before opset 22, ONNX's shapes count it."""
    node = site.node
    kernel = node.attr("kernel_shape", [])
    rank = len(kernel)
    strides = node.attr("strides", [1] * rank)
    dilations = node.attr("dilations", [1] * rank)
    pads = node.attr("pads", [0] * 2 * rank)
    well_formed = len(strides) == len(dilations) == len(pads) / 2 == rank and min(strides, default=0) > 0
    if not node.attr("ceil_mode") or node.attr("auto_pad", "").startswith("SAME") or not well_formed:
        return None
    spans = [(size - 1) * dilation + 1 for size, dilation in zip(kernel, dilations, strict=True)]
    axes = [_PoolAxis(*values) for values in zip(spans, strides, pads[:rank], pads[rank:], strict=True)]
    if all(axis.after <= axis.span - axis.stride for axis in axes):
        return None
    counts_padding = node.attr("count_include_pad")
    sizes = site.shape(0)[2:]
    ceil_mode = None
    if len(sizes) == rank and min(sizes) > 0:
        if not any(axis.drops_a_window(size) for axis, size in zip(axes, sizes, strict=True)):
            return None
        needed = [axis.padding_reached(size) for axis, size in zip(axes, sizes, strict=True)]
        after = list(map(max, needed, pads[rank:]))
        if counts_padding and after != pads[rank:]:  # more padding would change the divisor
            ceil_mode = 1
            after = [max(0, min(pair)) for pair in zip(needed, pads[rank:], strict=True)]
    elif counts_padding:
        return None
    else:
        after = [min(axis.span - 1, axis.after + axis.stride - 1) for axis in axes]
    site.restate(ceil_mode=ceil_mode, auto_pad=None, pads=[*pads[:rank], *after])
    return "without the window that starts past the input"


@dataclass(frozen=True)
class _PoolAxis:
    span: int
    stride: int
    before: int
    after: int

    def drops_a_window(self, size: int) -> bool:
        return self._last_start(size) >= self.before + size

    def padding_reached(self, size: int) -> int:
        """How far the last window that runs reaches past the input."""
        start = self._last_start(size) - self.stride * self.drops_a_window(size)
        return start + self.span - self.before - size

    def _last_start(self, size: int) -> int:
        return -((self.span - self.before - size - self.after) // self.stride) * self.stride


_REPAIRS: dict[str, Repair] = {
    "AveragePool": _pool,
    "BatchNormalization": _batch_norm,
    "GroupNormalization": _group_norm,
    "LpPool": _pool,
    "MaxPool": _pool,
    "Pad": _pad,
    "PRelu": _prelu,
    "Upsample": _upsample,
}
