"""Forms that are close to an operator but not equal to it. Only --approximate allows them."""

from npuflow.graph.rewrites.context import RewriteContext

# Fitted for the smallest largest error. The three terms sum to 1, so that the curve levels off at exactly 1.
_ERF_GAIN = 0.84
_ERF_CUBIC = -0.12951
_ERF_QUINTIC = -0.20685
_ERF_LINEAR = 1 - _ERF_CUBIC - _ERF_QUINTIC
# Fitted in the same way, for the whole of Mish.
_MISH_GAIN = 1.07
_MISH_SHIFT = -0.5
_MISH_SQUARE = -0.97361


def mish_from_sigmoid(context: RewriteContext) -> None:
    """Mish, or its Tanh of Softplus, as a polynomial of Sigmoid"""
    node, add = context.node, context.build.add
    tanh = context.graph.sole_consumer(node.output)
    if node.op == "Softplus" and (tanh is None or tanh.op != "Tanh"):
        return
    curve = add("Sigmoid", context.affine(context.source, _MISH_GAIN, _MISH_SHIFT))
    gate = add("Mul", curve, context.affine(curve, _MISH_SQUARE, 1 - _MISH_SQUARE))
    if tanh and node.op == "Softplus":
        context.replaced = [node, tanh]
    else:
        add("Mul", context.source, gate)


def erf_from_tanh(context: RewriteContext) -> None:
    """Erf, as in an exact Gelu, as a polynomial of Tanh"""
    # The usual Tanh of a polynomial cubes the input, which leaves 8 bits no steps for small values.
    add = context.build.add
    curve = add("Tanh", context.affine(context.source, _ERF_GAIN))
    square = add("Mul", curve, curve)
    higher_terms = add("Mul", square, context.affine(square, _ERF_QUINTIC, _ERF_CUBIC))
    add("Mul", curve, context.affine(higher_terms, 1, _ERF_LINEAR))
