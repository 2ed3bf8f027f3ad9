"""How much arithmetic each node does. Where a shape or an operator is unknown it is estimated, and never 0."""

import math
from collections.abc import Iterable

from npuflow.ir.graph import Graph, Node
from npuflow.ir.operators import Trait

_RECURRENT = ("LSTM", "GRU", "RNN")
# These multiply by weights too, but no chip has them, so `Graph.macs` does not count them.
_OTHER_LAYERS = (*_RECURRENT, "Einsum", "DeformConv", "ConvInteger", "MatMulInteger")


def estimated_macs(graph: Graph) -> dict[Node, int]:
    """For each node that has any. A layer of unknown size applies its weights all over the last map that is known."""
    guessed: dict[str, int] = {}

    def places(name: str) -> int:
        return guessed.get(name) or _places(graph, name)

    def places_left(node: Node) -> int:
        fed = max(map(places, graph.data_inputs(node)), default=1)
        strides = node.attr("strides", ()) if node.has(Trait.WINDOWED) and node.op != "ConvTranspose" else ()
        return 1 if node.op.startswith("Global") else max(1, fed // max(1, math.prod(strides)))

    macs = {}
    for node in graph.nodes:
        for name in node.outputs:
            if not graph.size(name):
                guessed[name] = places_left(node)
        if node.has(Trait.WEIGHTED):
            macs[node] = graph.macs(node) or places_left(node) * max(1, _weights(graph, node))
        elif node.op in _RECURRENT:
            macs[node] = (math.prod(graph.static_shape(node.input(0))[:2]) or 1) * _weights(graph, node)
        elif node.domain or node.op in _OTHER_LAYERS or node.has(Trait.CONTROL_FLOW):
            macs[node] = places(node.output) * _weights(graph, node)
    return {node: count for node, count in macs.items() if count}


def share_of(whole: Graph, parts: Iterable[Graph]) -> float:
    """The share of the arithmetic of `whole` that these parts of it do."""
    macs = estimated_macs(whole)
    names = {node.name for part in parts for node in part.nodes}
    return sum(count for node, count in macs.items() if node.name in names) / max(1, sum(macs.values()))


def _places(graph: Graph, name: str) -> int:
    """The pixels of a map, or the rows of anything else."""
    shape = graph.static_shape(name)
    return math.prod(shape[:1] + shape[2:] if len(shape) >= 4 else shape[:-1])


def _weights(graph: Graph, node: Node) -> int:
    constants = (graph.constants[name] for name in node.reads if name in graph.constants)
    nested = (tensor for attribute in node.attributes for tensor in attribute.g.initializer)
    shapes = [*(value.shape for value in constants), *(tuple(tensor.dims) for tensor in nested)]
    return sum(math.prod(shape) for shape in shapes if sum(size > 1 for size in shape) > 1 or node.has(Trait.WEIGHTED))
