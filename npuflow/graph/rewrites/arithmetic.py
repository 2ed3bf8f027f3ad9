"""Activations and arithmetic, from parts that the chip has."""

from functools import reduce

import numpy as np

from npuflow.graph.ir import Node
from npuflow.graph.rewrites.site import Site


def _hard_sigmoid(site: Site, alpha: float, beta: float) -> str:
    if site.has("HardSigmoid"):
        return site.build.add("HardSigmoid", site.source, alpha=alpha, beta=beta)
    return site.build.clip(site.affine(site.source, alpha, beta), 0, 1)


def hard_sigmoid_to_clip(site: Site) -> list[Node] | None:
    """HardSigmoid as a scale, a shift and Clip"""
    _hard_sigmoid(site, site.node.attr("alpha", 0.2), site.node.attr("beta", 0.5))
    return site.replaces()


def hard_swish_to_parts(site: Site) -> list[Node] | None:
    """HardSwish as its input times a hard sigmoid"""
    site.build.add("Mul", site.source, _hard_sigmoid(site, 1 / 6, 0.5))
    return site.replaces()


def clip_from_zero(site: Site) -> list[Node] | None:
    """Clip shifted so that it starts at zero"""
    low, high = (site.graph.operand(site.node, index) for index in (1, 2))
    if not low or not high or not 0 < high[0] - low[0] < 1e4:  # a far bound would swallow the values
        return None
    site.affine(site.build.clip(site.affine(site.source, 1, -low[0]), 0, high[0] - low[0]), 1, low[0])
    return site.replaces()


def divide_to_multiply(site: Site) -> list[Node] | None:
    """Div by a constant as Mul"""
    divisor = site.graph.constants.get(site.node.inputs[1])
    if divisor is None or not divisor.all():
        return None
    site.build.add("Mul", site.source, site.build.constant(1 / divisor))
    return site.replaces()


def scale_to_batch_norm(site: Site) -> list[Node] | None:
    """Mul or Div by one constant a channel as BatchNormalization"""
    node = site.node
    shape = site.shape
    factors = [site.graph.constants[name] for name in node.inputs if name in site.graph.constants]
    if len(factors) != 1 or len(shape) < 2 or shape != site.result_shape:
        return None
    factor = factors[0].reshape((1,) * (len(shape) - factors[0].ndim) + factors[0].shape)
    if factor.size != factor.shape[1] or (node.op == "Div" and (node.inputs[0] != site.source or not factor.all())):
        return None
    site.build.batch_norm(site.source, np.ravel(1 / factor if node.op == "Div" else factor), 0, shape[1])
    return site.replaces()


def power_to_products(site: Site) -> list[Node] | None:
    """Pow as Mul or Sqrt"""
    exponent = site.graph.operand(site.node, 1)
    if exponent == [0.5]:
        site.build.add("Sqrt", site.source)
    elif exponent in ([3], [4]):
        square = site.build.add("Mul", site.source, site.source)
        site.build.add("Mul", square, site.source if exponent == [3] else square)
    else:
        return None
    return site.replaces()


def sum_to_adds(site: Site) -> list[Node] | None:
    """Sum as a chain of Add"""
    if len(site.node.inputs) < 2:
        return None
    reduce(lambda left, right: site.build.add("Add", left, right), site.node.inputs)
    return site.replaces()


def abs_to_relus(site: Site) -> list[Node] | None:
    """Abs as Relu(x) + Relu(-x)"""
    add = site.build.add
    add("Add", add("Relu", site.source), add("Relu", add("Neg", site.source)))
    return site.replaces()


def layer_norm_to_parts(site: Site) -> list[Node] | None:
    """LayerNormalization as means, a root and a division"""
    node = site.node
    build = site.build
    rank = len(site.shape)
    if not rank or any(node.outputs[1:]):
        return None
    axes = range(node.attr("axis", -1) % rank, rank)
    centred = build.add("Sub", site.source, build.reduce("ReduceMean", site.source, axes))
    variance = build.reduce("ReduceMean", build.add("Mul", centred, centred), axes)
    deviation = build.add("Sqrt", build.add("Add", variance, build.constant(node.attr("epsilon", 1e-5))))
    scaled = build.add("Mul", build.add("Div", centred, deviation), node.inputs[1])
    if node.input(2):
        build.add("Add", scaled, node.inputs[2])
    return site.replaces()


def matmul_to_gemm(site: Site) -> list[Node] | None:
    """MatMul of two matrices as Gemm"""
    if any(len(site.graph.static_shape(name)) != 2 for name in site.node.inputs):
        return None
    site.build.add("Gemm", *site.node.inputs)
    return site.replaces()


def matmul_to_rank_4(site: Site) -> list[Node] | None:
    """MatMul with its operands reshaped to rank 4"""
    shapes = [site.graph.static_shape(name) for name in site.node.inputs]
    if len(site.graph.data_inputs(site.node)) != 2 or not all(2 <= len(shape) <= 3 for shape in shapes):
        return None
    operands = [
        site.build.reshape(name, (1,) * (4 - len(shape)) + shape)
        for name, shape in zip(site.node.inputs, shapes, strict=True)
    ]
    site.build.reshape(site.build.add("MatMul", *operands), site.result_shape)
    return site.replaces()
