"""Max, Min and Where, from activations that every chip has."""

from functools import reduce

import numpy as np

from npuflow.graph.rewrites.context import RewriteContext
from npuflow.graph.rewrites.edits import Draft, Editor
from npuflow.ir.graph import Array, Graph, Node

_TRUE_ABOVE_ZERO = {"Greater": True, "GreaterOrEqual": True, "Less": False, "LessOrEqual": False}


def extreme_to_relu(context: RewriteContext) -> None:
    """Max or Min of tensors as one of them and the Relu of their difference"""
    add = context.build.add

    def extreme(first: str, second: str) -> str:
        excess = add("Relu", add("Sub", first, second))
        return add("Add", second, excess) if context.node.op == "Max" else add("Sub", first, excess)

    reduce(extreme, context.node.inputs)


def fold_leaky_forms(editor: Editor) -> None:
    """A choice between a tensor and a multiple of it, which is how several exporters write a leaky ReLU."""
    graph = editor.graph
    for node in graph.nodes:
        if node.op not in ("Max", "Min", "Where") or node.domain or not (found := _leaky_form(graph, node)):
            continue
        source, slope, parts = found
        shape = graph.static_shape(source)
        per_channel = slope.reshape((1,) * (len(shape) - slope.ndim) + slope.shape)
        if not editor.is_free(parts[0]) or shape != graph.static_shape(node.output):
            continue
        draft = Draft(editor, [*parts, node])
        build = draft.at(node)
        if slope.min() == slope.max():
            build.add("LeakyRelu", source, alpha=float(slope.min()))
        elif len(shape) > 1 and per_channel.shape[1] == slope.size:
            build.add("PRelu", source, build.constant(per_channel[0]))
        else:
            continue
        build.finish(node.output)
        editor.keep(draft, "choice-to-leaky-relu", "A leaky ReLU that was written as Max, Min or Where")


def _leaky_form(graph: Graph, node: Node) -> tuple[str, Array, list[Node]] | None:
    """The tensor, its slope below zero, and the other nodes of the form, the Mul first."""
    choices = node.inputs[node.op == "Where" :]
    if len(choices) != 2:
        return None
    for source, scaled in (choices, choices[::-1]):
        product = graph.producers.get(scaled)
        if not product or product.op != "Mul" or graph.data_inputs(product) != [source]:
            continue
        if graph.sole_consumer(scaled) is not node:
            continue
        (slope,) = (graph.constants[name] for name in product.inputs if name != source)
        if node.op != "Where":
            leaks = slope <= 1 if node.op == "Max" else slope >= 1
            return (source, slope, [product]) if leaks.all() else None
        test = graph.producers.get(node.inputs[0])
        private = test and graph.sole_consumer(test.output) is node
        if test and private and _true_above_zero(graph, test, source) == (source == choices[0]):
            return source, slope, [product, test]
    return None


def _true_above_zero(graph: Graph, test: Node, source: str) -> bool | None:
    """None unless the node compares the source with zero."""
    if test.op not in _TRUE_ABOVE_ZERO or graph.data_inputs(test) != [source]:
        return None
    if any(np.any(graph.constants[name]) for name in test.inputs if name != source):
        return None
    return _TRUE_ABOVE_ZERO[test.op] == (test.inputs[0] == source)
