"""Spell out the operators that onnxruntime's optimizer makes by fusing standard ones."""

import math
from collections.abc import Sequence

from onnx import ModelProto

from npuflow.graph.restating import Repair, Site, restate
from npuflow.ir.builder import Builder

_AS_PARTS = "of onnxruntime as standard operators"
_ACTIVATION_SETTINGS = {
    "LeakyRelu": ["alpha"],
    "Elu": ["alpha"],
    "HardSigmoid": ["alpha", "beta"],
    "Selu": ["alpha", "gamma"],
    "ThresholdedRelu": ["alpha"],
}
_PLAIN_ACTIVATIONS = ("Relu", "Sigmoid", "Tanh", "Softplus", "Softsign")


def expand_fusions(model: ModelProto) -> list[str]:
    """Change the model in place, and return what was done."""
    steps: list[str] = []
    # A node that needs its input's rank waits until the unknown operators before it are gone.
    while done := restate(model, _FUSIONS):
        steps += done
    return steps


def _activated(build: Builder, source: str, name: str, numbers: Sequence[float]) -> bool:
    if name == "Clip" and build.opset >= 11:
        build.clip(source, *numbers)
    elif name == "Clip":
        build.add(name, source, min=numbers[0], max=numbers[1])
    elif name in _PLAIN_ACTIVATIONS or name in _ACTIVATION_SETTINGS:
        build.add(name, source, **dict(zip(_ACTIVATION_SETTINGS.get(name, []), numbers, strict=False)))
    else:
        return not name
    return True


def _layer(site: Site, op: str) -> str:
    node = site.node
    settings = {item.name: node.attr(item.name) for item in node.attributes if not item.name.startswith("activation")}
    return site.build.add(op, *filter(None, node.inputs[:3]), **settings)


def _conv(site: Site) -> str | None:
    node = site.node
    result = _layer(site, "Conv")
    if node.input(3):
        result = site.build.add("Add", result, node.input(3))
    known = _activated(site.build, result, node.attr("activation", ""), node.attr("activation_params", []))
    return _AS_PARTS if known else None


def _gemm(site: Site) -> str | None:
    activation = site.node.attr("activation", "")
    numbers = [site.node.attr(f"activation_{name}") for name in _ACTIVATION_SETTINGS.get(activation, [])]
    given = [number for number in numbers if number is not None]
    return _AS_PARTS if _activated(site.build, _layer(site, "Gemm"), activation, given) else None


def _matmul(site: Site) -> str | None:
    node, build = site.node, site.build
    operands = list(node.inputs)
    for at, letter in enumerate("AB"):
        turned, batch_turned = node.attr(f"trans{letter}"), node.attr(f"transBatch{letter}")
        if not (turned or batch_turned):
            continue
        if not (order := list(range(len(site.shape(at))))):
            return None
        if batch_turned:
            order = [*order[1:-1], order[0], order[-1]]
        operands[at] = build.add("Transpose", operands[at], perm=[*order[:-2], *order[-2:][::-1]] if turned else order)
    product = build.add("MatMul", *operands)
    if node.attr("alpha", 1.0) != 1:
        build.add("Mul", product, build.constant(node.attr("alpha")))
    return _AS_PARTS


def _summed(site: Site, *operands: int) -> str:
    """The first input, and those of the others that are given."""
    total = site.node.inputs[0]
    for name in filter(None, map(site.node.input, operands)):
        total = site.build.add("Add", total, name)
    return total


def _quick_gelu(site: Site) -> str:
    build, source, gain = site.build, site.node.inputs[0], site.node.attr("alpha", 1.702)
    scaled = source if gain == 1 else build.add("Mul", source, build.constant(gain))
    build.add("Mul", source, build.add("Sigmoid", scaled))
    return _AS_PARTS


def _gelu(site: Site) -> str:
    add, constant = site.build.add, site.build.constant
    source = _summed(site, 1)
    if site.node.op == "FastGelu":
        cubic = add("Mul", add("Pow", source, constant(3)), constant(0.044715))
        curve = add("Tanh", add("Mul", add("Add", source, cubic), constant(math.sqrt(2 / math.pi))))
    else:
        curve = add("Erf", add("Div", source, constant(math.sqrt(2))))
    add("Mul", add("Mul", source, add("Add", curve, constant(1))), constant(0.5))
    return _AS_PARTS


def _layer_norm(site: Site) -> str | None:
    node, build = site.node, site.build
    skips, centred = node.op.startswith("Skip"), "Simplified" not in node.op
    if any(node.outputs[1:]) or (node.op == "LayerNormalization" and build.opset >= 17):
        return None
    axis = node.attr("axis", -1)
    if axis >= 0 and not site.shape(0):
        return None
    axes = list(range(axis - len(site.shape(0)) if axis >= 0 else axis, 0))
    source = _summed(site, 1, 4 if centred else 3) if skips else node.inputs[0]
    if centred:
        source = build.add("Sub", source, build.reduce("ReduceMean", source, axes))
    variance = build.reduce("ReduceMean", build.add("Pow", source, build.constant(2)), axes)
    floor = build.constant(node.attr("epsilon", 1e-12 if skips else 1e-5))
    unit = build.add("Div", source, build.add("Sqrt", build.add("Add", variance, floor)))
    scaled = build.add("Mul", unit, node.inputs[1 + skips])
    if centred and node.input(2 + skips):
        build.add("Add", scaled, node.input(2 + skips))
    return _AS_PARTS


_OF_MICROSOFT: dict[str, Repair] = {
    "FusedConv": _conv,
    "FusedGemm": _gemm,
    **dict.fromkeys(("FusedMatMul", "TransposeMatMul"), _matmul),
    "QuickGelu": _quick_gelu,
    **dict.fromkeys(("Gelu", "BiasGelu", "FastGelu"), _gelu),
    **dict.fromkeys(("SkipLayerNormalization", "SkipSimplifiedLayerNormalization"), _layer_norm),
}
_FUSIONS = {("com.microsoft", op): repair for op, repair in _OF_MICROSOFT.items()}
# The optimizer writes these two into the standard domain, whatever the opset.
_FUSIONS |= {("", op): _layer_norm for op in ("LayerNormalization", "SimplifiedLayerNormalization")}
