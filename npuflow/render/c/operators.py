"""The operators that a tail in C may have. Whole numbers are held as floats, which is exact to 16 million."""

import math
from collections.abc import Sequence
from typing import Any

from npuflow.ir.graph import Node
from npuflow.render.c.tensors import (
    NotCoveredError,
    Tensor,
    Tensors,
    Writer,
    broadcast_strides,
    c_float,
    dense_strides,
    strided,
)

_OF_TWO = {
    "Add": "a + b",
    "Sub": "a - b",
    "Mul": "a * b",
    "Div": "a / b",
    "Pow": "powf(a, b)",
    "Max": "fmaxf(a, b)",
    "Min": "fminf(a, b)",
    "Mod": "a - b * floorf(a / b)",
    "PRelu": "a < 0 ? a * b : a",
}
_FORMULAS = {
    **_OF_TWO,
    "Neg": "-a",
    "Abs": "fabsf(a)",
    "Exp": "expf(a)",
    "Log": "logf(a)",
    "Sqrt": "sqrtf(a)",
    "Tanh": "tanhf(a)",
    "Erf": "erff(a)",
    "Floor": "floorf(a)",
    "Reciprocal": "1 / a",
    "Relu": "fmaxf(a, 0)",
    "Sigmoid": "1 / (1 + expf(-a))",
    "Softplus": "fmaxf(a, 0) + log1pf(expf(-fabsf(a)))",
    "HardSwish": "a * fminf(fmaxf(a / 6 + 0.5f, 0), 1)",
    "Cast": "a",
}
_REDUCTIONS = {
    "ReduceMax": ("-INFINITY", "fmaxf(total, a)", "total"),
    "ReduceMin": ("INFINITY", "fminf(total, a)", "total"),
    "ReduceSum": ("0", "total + a", "total"),
    "ReduceMean": ("0", "total + a", "total / {count}"),
    "ReduceL2": ("0", "total + a * a", "sqrtf(total)"),
    "GlobalAveragePool": ("0", "total + a", "total / {count}"),
    "GlobalMaxPool": ("-INFINITY", "fmaxf(total, a)", "total"),
}


def _operand(tensors: Tensors, node: Node, index: int, attribute: str, default: Sequence[Any] = ()) -> list[Any]:
    if node.input(index) and node.input(index) not in tensors.graph.constants:
        raise NotCoveredError(f"its tail has a {node.op} whose {attribute} is not constant")
    return tensors.graph.operand(node, index, attribute) or list(default)


def _around(shape: Sequence[int], axis: int) -> tuple[int, int]:
    """The length of an axis, and the step along it."""
    return shape[axis], dense_strides(shape)[axis]


def _formula(tensors: Tensors, node: Node, formula: str, names: Sequence[str]) -> list[Tensor]:
    shape = tensors.shape(node.output)
    places = [strided(shape, broadcast_strides(tensors.shape(name), len(shape))) for name in names]
    reads = [f"float {each} = {tensors[name].at(at)};" for each, name, at in zip("ab", names, places, strict=False)]
    return [tensors.function(node, sum(tensors[name].cost for name in names), *reads, f"return {formula};")]


def _elementwise(tensors: Tensors, node: Node) -> list[Tensor]:
    formula = "fmodf(a, b)" if node.attr("fmod") else _FORMULAS[node.op]
    if len(node.inputs) != (2 if node.op in _OF_TWO else 1):
        raise NotCoveredError(f"its tail has a {node.op} of {len(node.inputs)} inputs")
    kind = tensors.graph.dtype(node.output).kind
    return _formula(tensors, node, {"f": "{}", "b": "({}) != 0"}.get(kind, "truncf({})").format(formula), node.inputs)


def _activation(tensors: Tensors, node: Node) -> list[Tensor]:
    if node.op == "Clip":
        (low,), (high,) = _operand(tensors, node, 1, "min", [-math.inf]), _operand(tensors, node, 2, "max", [math.inf])
        formula = f"fminf(fmaxf(a, {c_float(low)}), {c_float(high)})"
    elif node.op == "LeakyRelu":
        formula = f"a < 0 ? a * {c_float(node.attr('alpha', 0.01))} : a"
    else:
        formula = f"fminf(fmaxf(a * {c_float(node.attr('alpha', 0.2))} + {c_float(node.attr('beta', 0.5))}, 0), 1)"
    return _formula(tensors, node, formula, node.inputs[:1])


def _view(tensors: Tensors, node: Node, shape: Sequence[int], strides: Sequence[int], start: int = 0) -> Tensor:
    """It has no function of its own, which C would warn of where nothing reads it."""
    source = tensors[node.inputs[0]]
    return Tensor(lambda index: source.at(strided(shape, strides, start, f"({index})")), source.cost)


def _moved(tensors: Tensors, node: Node, shape: Sequence[int], strides: Sequence[int], start: int = 0) -> Tensor:
    source = tensors[node.inputs[0]]
    return tensors.function(node, source.cost, f"return {source.at(strided(shape, strides, start))};")


def _transpose(tensors: Tensors, node: Node) -> list[Tensor]:
    strides = dense_strides(tensors.shape(node.inputs[0]))
    order = node.attr("perm") or range(len(strides))[::-1]
    return [_moved(tensors, node, tensors.shape(node.output), [strides[axis] for axis in order])]


def _slice(tensors: Tensors, node: Node) -> list[Tensor]:
    shape = tensors.shape(node.inputs[0])
    starts = _operand(tensors, node, 1, "starts")
    axes = _operand(tensors, node, 3, "axes", range(len(starts)))
    strides, offset = dense_strides(shape), 0
    for start, axis, step in zip(starts, axes, _operand(tensors, node, 4, "steps", [1] * len(axes)), strict=True):
        offset += max(0, slice(start, None, step).indices(shape[axis])[0]) * strides[axis]
        strides[axis] *= step
    return [_moved(tensors, node, tensors.shape(node.output), strides, offset)]


def _split(tensors: Tensors, node: Node) -> list[Tensor]:
    axis, strides = node.attr("axis", 0), dense_strides(tensors.shape(node.inputs[0]))
    shapes = [tensors.shape(name) for name in node.outputs]
    starts = [sum(shape[axis] for shape in shapes[:at]) * strides[axis] for at in range(len(shapes))]
    return [_view(tensors, node, shape, strides, start) for shape, start in zip(shapes, starts, strict=True)]


def _expand(tensors: Tensors, node: Node) -> list[Tensor]:
    """Tile too: each axis is its repeats, then the input's own length."""
    shape = tensors.shape(node.output)
    own = (1,) * (len(shape) - len(tensors.shape(node.inputs[0]))) + tensors.shape(node.inputs[0])
    sizes = [size for whole, part in zip(shape, own, strict=True) for size in (whole // part, part)]
    return [_moved(tensors, node, sizes, [step for stride in dense_strides(own) for step in (0, stride)])]


def _concat(tensors: Tensors, node: Node) -> list[Tensor]:
    axis = node.attr("axis")
    length, step = _around(tensors.shape(node.output), axis)
    names = [name for name in node.inputs if tensors.size(name)]
    lines, start = [], 0
    for name in names:
        block = tensors.shape(name)[axis] * step
        read = f"return {tensors[name].at(f'i / {length * step} * {block} + i % {length * step} - {start}')};"
        start += block
        lines.append(f"if (i % {length * step} < {start}) {read}" if start < length * step else read)
    return [tensors.function(node, max(tensors[name].cost for name in names), *lines)]


def _gather(tensors: Tensors, node: Node) -> list[Tensor]:
    data, indices = node.inputs
    axis = node.attr("axis", 0) % len(tensors.shape(data))
    length, step = _around(tensors.shape(data), axis)
    if node.op == "Gather":
        chosen, rest = f"i / {step} % {tensors.size(indices)}", f"i / {step * tensors.size(indices)} * {length * step}"
        rest += f" + i % {step}"
    else:
        strides = [stride * (at != axis) for at, stride in enumerate(dense_strides(tensors.shape(data)))]
        chosen, rest = "i", strided(tensors.shape(indices), strides)
    lines = (
        f"float given = {tensors[indices].at(chosen)};",
        f"long index = (long)fminf(fmaxf(given < 0 ? given + {length} : given, 0), {length - 1});",
        f"return {tensors[data].at(f'{rest} + index * {step}')};",
    )
    return [tensors.function(node, tensors[data].cost + tensors[indices].cost, *lines)]


def _softmax(tensors: Tensors, node: Node) -> list[Tensor]:
    shape, source = tensors.shape(node.output), tensors[node.inputs[0]]
    flattens = tensors.graph.opset < 13
    length, step = (math.prod(shape[node.attr("axis", 1) :]), 1) if flattens else _around(shape, node.attr("axis", -1))
    each = source.at(f"start + k * {step}")
    tensors.softmaxes += 1
    shifted = f"{source.at('i')} - last->most"
    lines = (
        f"softmax_row *last = &s->softmax[{tensors.softmaxes - 1}];",
        f"long start = i - i / {step} % {length} * {step};",
        "if (last->sum == 0 || last->start != start) {",
        "    *last = (softmax_row){start, -INFINITY, 0};",
        f"    for (long k = 0; k < {length}; k++) last->most = fmaxf(last->most, {each});",
        f"    for (long k = 0; k < {length}; k++) last->sum += expf({each} - last->most);",
        "}",
        f"return expf({shifted}) / last->sum;" if node.op == "Softmax" else f"return {shifted} - logf(last->sum);",
    )
    return [tensors.function(node, 3 * source.cost, *lines)]


def _reduce(tensors: Tensors, node: Node) -> list[Tensor]:
    shape, source = tensors.shape(node.inputs[0]), tensors[node.inputs[0]]
    every = () if node.attr("noop_with_empty_axes") else range(2 * node.op.startswith("Global"), len(shape))
    axes = {axis % len(shape) for axis in _operand(tensors, node, 1, "axes", every)}
    kept, summed = (
        [size if (at in axes) == inside else 1 for at, size in enumerate(shape)] for inside in (False, True)
    )
    place = f"{strided(kept, dense_strides(shape))} + {strided(summed, dense_strides(shape), index='k')}"
    first, following, last = _REDUCTIONS[node.op]
    count = math.prod(summed)
    lines = (
        f"float total = {first};",
        f"for (long k = 0; k < {count}; k++) {{ float a = {source.at(place)}; total = {following}; }}",
        f"return {last.format(count=count)};",
    )
    return [tensors.function(node, count * source.cost, *lines)]


def _best(tensors: Tensors, node: Node) -> list[Tensor]:
    """TopK and ArgMax, by insertion into a stored list. Of equal values the earlier wins."""
    shape, source = tensors.shape(node.inputs[0]), tensors[node.inputs[0]]
    is_top_k = node.op == "TopK"
    length, step = _around(shape, node.attr("axis", -1 if is_top_k else 0))
    if not node.attr("largest", 1) or node.attr("select_last_index"):
        raise NotCoveredError(f"its tail has a {node.op} that takes the smallest or the last")
    lists = math.prod(shape) // length
    count = tensors.size(node.output) // lists
    values, indices = tensors.reserve(lists * count), tensors.reserve(lists * count)
    name = f"best_{len(tensors.definitions)}"
    lines = (
        f"float *values = s->memory + {values} + i / {step} * {count * step} + i % {step};",
        f"float *indices = values + {indices - values};",
        f"for (long k = 0; k < {length}; k++) {{",
        f"    float a = {source.at(f'i / {step} * {length * step} + i % {step} + k * {step}')};",
        f"    long at = k < {count} ? k : {count};",
        f"    for (; at > 0 && a > values[(at - 1) * {step}]; at--) {{",
        f"        if (at == {count}) continue;",
        f"        values[at * {step}] = values[(at - 1) * {step}];",
        f"        indices[at * {step}] = indices[(at - 1) * {step}];",
        "    }",
        f"    if (at < {count}) {{ values[at * {step}] = a; indices[at * {step}] = (float)k; }}",
        "}",
    )
    tensors.define(f"static void {name}(state *s, long i)", lines)
    tensors.fills.append(f"for (long i = 0; i < {lists}; i++) {name}(s, i);")
    return [tensors.in_memory(start) for start in ((values, indices) if is_top_k else (indices,))]


def _sum_of_products(tensors: Tensors, node: Node, count: int, left: str, right: str, result: str) -> list[Tensor]:
    """An input of which each element is read several times is stored."""
    reads = count * tensors.size(node.output)
    first = tensors.stored(node.inputs[0]) if reads > tensors.size(node.inputs[0]) else tensors[node.inputs[0]]
    second = tensors.stored(node.inputs[1])
    loop = f"for (long k = 0; k < {count}; k++) total += {first.at(left)} * {second.at(right)};"
    return [tensors.function(node, count * first.cost, "float total = 0;", loop, f"return {result};")]


def _conv(tensors: Tensors, node: Node) -> list[Tensor]:
    shape, (filters, channels, *kernel) = tensors.shape(node.inputs[0]), tensors.shape(node.inputs[1])
    same_size = shape[2:] == tensors.shape(node.output)[2:] and not any(node.attr("pads", ()))
    if math.prod(kernel) > 1 or channels != shape[1] or not same_size:
        raise NotCoveredError("its tail has a convolution that is more than a plain 1x1 one")
    area = math.prod(shape[2:])
    own = f"i / {area} % {filters}"
    bias = f" + {tensors[node.inputs[2]].at(own)}" if node.input(2) else ""
    left = f"(i / {filters * area} * {channels} + k) * {area} + i % {area}"
    return _sum_of_products(tensors, node, channels, left, f"{own} * {channels} + k", "total" + bias)


def _matrix_product(tensors: Tensors, node: Node) -> list[Tensor]:
    shape = tensors.shape(node.output)
    first, second = (tensors.shape(name) for name in node.inputs[:2])
    if len(second) == 1:
        shape, second = (*shape, 1), (*second, 1)
    if len(first) == 1:
        shape, first = (*shape[:-1], 1, shape[-1]), (1, *first)
    *left, row, left_step = broadcast_strides(first, len(shape))
    *right, right_step, column = broadcast_strides(second, len(shape))
    row, left_step = (left_step, row) if node.attr("transA") else (row, left_step)
    column, right_step = (right_step, column) if node.attr("transB") else (column, right_step)
    result = f"total * {c_float(node.attr('alpha', 1))}"
    if node.input(2):
        bias = tensors[node.inputs[2]].at(strided(shape, broadcast_strides(tensors.shape(node.inputs[2]), 2)))
        result += f" + {bias} * {c_float(node.attr('beta', 1))}"
    in_first = f"{strided(shape, [*left, row, 0])} + k * {left_step}"
    in_second = f"{strided(shape, [*right, 0, column])} + k * {right_step}"
    return _sum_of_products(tensors, node, first[-2 if node.attr("transA") else -1], in_first, in_second, result)


def _same_elements(tensors: Tensors, node: Node) -> list[Tensor]:
    return [tensors[node.inputs[0]]]


WRITERS: dict[str, Writer] = {
    **dict.fromkeys(_FORMULAS, _elementwise),
    **dict.fromkeys(_REDUCTIONS, _reduce),
    **dict.fromkeys(("Clip", "LeakyRelu", "HardSigmoid"), _activation),
    **dict.fromkeys(("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity"), _same_elements),
    **dict.fromkeys(("Expand", "Tile"), _expand),
    **dict.fromkeys(("Gather", "GatherElements"), _gather),
    **dict.fromkeys(("Softmax", "LogSoftmax"), _softmax),
    **dict.fromkeys(("TopK", "ArgMax"), _best),
    **dict.fromkeys(("Gemm", "MatMul"), _matrix_product),
    "Transpose": _transpose,
    "Slice": _slice,
    "Split": _split,
    "Concat": _concat,
    "Conv": _conv,
}
