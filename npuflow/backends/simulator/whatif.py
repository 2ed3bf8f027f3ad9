"""Changed graphs to put a number on advice. They are only for estimating: their weights would be wrong."""

from dataclasses import replace

from onnx import shape_inference

from npuflow.ir.graph import Graph, Node

_GRID = 32  # the usual total stride
_SMALLEST_SIDE = 128


def with_leaky_relu(graph: Graph) -> Graph | None:
    """The graph with every SiLU, x × Sigmoid(x), as a LeakyRelu."""
    swapped: dict[Node, list[Node]] = {}
    for node in graph.nodes:
        product = graph.sole_consumer(node.output) if node.op == "Sigmoid" else None
        if product and product.op == "Mul" and set(product.inputs) == {node.inputs[0], node.output}:
            swapped[node] = []
            swapped[product] = [replace(product, op="LeakyRelu", inputs=node.inputs)]
    if not swapped:
        return None
    return replace(graph, nodes=[new for node in graph.nodes for new in swapped.get(node, [node])])


def with_smaller_input(graph: Graph) -> Graph | None:
    """The graph on an image about half the area, if nothing in it is tied to the size."""
    shape = graph.static_shape(graph.inputs[0]) if len(graph.inputs) == 1 else ()
    if len(shape) != 4 or min(shape[2:]) < _SMALLEST_SIDE:
        return None
    if any(node.op in ("Reshape", "Resize") and _fixes_size(graph, node) for node in graph.nodes):
        return None
    smaller = (*shape[:2], *(round(side * 0.7 / _GRID) * _GRID for side in shape[2:]))
    try:
        return replace(graph, shapes={graph.inputs[0]: smaller}).inferred(strict=True)
    except shape_inference.InferenceError:
        return None


def _fixes_size(graph: Graph, node: Node) -> bool:
    if node.op == "Resize":
        return bool(node.input(3))
    shape = graph.static_shape(node.inputs[0])
    return graph.size(node.inputs[0]) != (shape[0] * shape[1] if len(shape) > 1 else 0)
