"""Forms that are close to an operator but not equal to it. Only --approximate allows them."""

from npuflow.graph.rewrites.context import RewriteContext
from npuflow.ir.graph import Node

# Fitted for the smallest largest error. The three terms sum to 1, so that the curve levels off at exactly 1.
_ERF_GAIN = 0.84
_ERF_CUBIC = -0.12951
_ERF_QUINTIC = -0.20685
_ERF_LINEAR = 1 - _ERF_CUBIC - _ERF_QUINTIC


def erf_from_tanh(context: RewriteContext) -> list[Node] | None:
    """Erf, as in an exact Gelu, as a polynomial of Tanh"""
    # The usual Tanh of a polynomial cubes the input, which leaves 8 bits no steps for small values.
    add = context.build.add
    curve = add("Tanh", context.affine(context.source, _ERF_GAIN))
    square = add("Mul", curve, curve)
    higher_terms = add("Mul", square, context.affine(square, _ERF_QUINTIC, _ERF_CUBIC))
    add("Mul", curve, context.affine(higher_terms, 1, _ERF_LINEAR))
    return context.replaces()
