"""Activations and arithmetic, from parts that the chip has."""

import math
from functools import reduce

import numpy as np

from npuflow.graph.rewrites.context import RewriteContext
from npuflow.ir.graph import Graph, Node

_NO_BOUND = 1e30  # exporters write the largest float for a bound that is not there


def _hard_sigmoid(context: RewriteContext, alpha: float, beta: float) -> str:
    if context.chip.documents("HardSigmoid"):
        return context.build.add("HardSigmoid", context.source, alpha=alpha, beta=beta)
    return context.build.clip(context.affine(context.source, alpha, beta), 0, 1)


def hard_sigmoid_to_clip(context: RewriteContext) -> None:
    """HardSigmoid as a scale, a shift and Clip"""
    _hard_sigmoid(context, context.node.attr("alpha", 0.2), context.node.attr("beta", 0.5))


def hard_swish_to_parts(context: RewriteContext) -> None:
    """HardSwish as its input times a hard sigmoid"""
    context.build.add("Mul", context.source, _hard_sigmoid(context, 1 / 6, 0.5))


def clip_from_zero(context: RewriteContext) -> None:
    """Clip, or Max or Min with one number, from Clips that start at zero"""
    if context.shape != context.result_shape or not (bounds := constant_bounds(context.graph, context.node)):
        return
    low, high = bounds
    source = context.source
    if low < 0 < high:  # shifting by a far bound would spend the 8 bits on the shift, so each sign gets its own Clip
        context.build.add("Sub", _capped(context, source, high), _capped(context, context.affine(source, -1), -low))
    elif low == 0:
        _capped(context, source, high)
    else:  # measured from the bound that is nearer to zero
        sign, near = (1, low) if low > 0 else (-1, high)
        context.affine(_capped(context, context.affine(source, sign, -sign * near), high - low), sign, near)


def constant_bounds(graph: Graph, node: Node) -> tuple[float, float] | None:
    """Of a Clip, or of a Max or Min with one number."""
    if len(graph.data_inputs(node)) != 1:
        return None
    if node.op == "Clip":
        (low,) = graph.operand(node, 1) or [-math.inf]
        (high,) = graph.operand(node, 2) or [math.inf]
    else:
        numbers = [value for index in range(len(node.inputs)) for value in graph.operand(node, index) or ()]
        if len(numbers) != 1:
            return None
        low, high = (numbers[0], math.inf) if node.op == "Max" else (-math.inf, numbers[0])
    return (low, high) if low < high else None


def _capped(context: RewriteContext, source: str, high: float) -> str:
    return context.build.clip(source, 0, high) if high < _NO_BOUND else context.build.add("Relu", source)


def divide_to_multiply(context: RewriteContext) -> None:
    """Div by a constant as Mul"""
    divisor = context.graph.constants.get(context.node.inputs[1])
    if divisor is not None and divisor.all():
        context.build.add("Mul", context.source, context.build.constant(1 / divisor))


def scale_to_batch_norm(context: RewriteContext) -> None:
    """Mul or Div by one constant a channel as BatchNormalization"""
    node = context.node
    shape = context.shape
    factors = [context.graph.constants[name] for name in node.inputs if name in context.graph.constants]
    if len(factors) != 1 or len(shape) < 2 or shape != context.result_shape:
        return
    factor = factors[0].reshape((1,) * (len(shape) - factors[0].ndim) + factors[0].shape)
    if factor.size != factor.shape[1] or (node.op == "Div" and (node.inputs[0] != context.source or not factor.all())):
        return
    context.build.batch_norm(context.source, np.ravel(1 / factor if node.op == "Div" else factor), 0, shape[1])


def power_to_products(context: RewriteContext) -> None:
    """Pow as Mul or Sqrt"""
    exponent = context.graph.operand(context.node, 1)
    if exponent == [0.5]:
        context.build.add("Sqrt", context.source)
    elif exponent in ([3], [4]):
        square = context.build.add("Mul", context.source, context.source)
        context.build.add("Mul", square, context.source if exponent == [3] else square)


def sum_to_adds(context: RewriteContext) -> None:
    """Sum as a chain of Add"""
    reduce(lambda left, right: context.build.add("Add", left, right), context.node.inputs)


def abs_to_relus(context: RewriteContext) -> None:
    """Abs as Relu(x) + Relu(-x)"""
    add = context.build.add
    add("Add", add("Relu", context.source), add("Relu", add("Neg", context.source)))


def matmul_to_gemm(context: RewriteContext) -> None:
    """MatMul of two matrices as Gemm"""
    if all(len(context.graph.static_shape(name)) == 2 for name in context.node.inputs):
        context.build.add("Gemm", *context.node.inputs)


def matmul_to_rank_4(context: RewriteContext) -> None:
    """MatMul with its operands reshaped to rank 4"""
    shapes = [context.graph.static_shape(name) for name in context.node.inputs]
    if len(context.graph.data_inputs(context.node)) != 2 or not all(2 <= len(shape) <= 3 for shape in shapes):
        return
    operands = [
        context.build.reshape(name, (1,) * (4 - len(shape)) + shape)
        for name, shape in zip(context.node.inputs, shapes, strict=True)
    ]
    context.build.reshape(context.build.add("MatMul", *operands), context.result_shape)
