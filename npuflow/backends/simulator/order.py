"""An order of execution that follows from a graph's structure alone.

What stays on the chip depends on the order. The order in which a file lists its nodes, their names, and the order of
an Add's operands are accidents of the export, and must change no figure.
"""

import zlib

from npuflow.ir.graph import Graph, Node

_COMMUTATIVE = ("Add", "Mul", "Sum", "Mean", "Max", "Min")


def execution_order(graph: Graph) -> dict[Node, int]:
    """Each node's position. A branch is finished before the next begins, and of two equals the longer goes first."""
    feeders: dict[Node, list[Node]] = {}
    depths: dict[Node, int] = {}
    prints: dict[Node, int] = {}  # a digest of all that leads to a node; only integers hash alike in every process
    for node in graph.nodes:
        before = [graph.producers[name] for name in node.reads if name in graph.producers]
        if node.op in _COMMUTATIVE:
            before.sort(key=lambda feeder: (-depths[feeder], prints[feeder]))
        feeders[node] = before
        depths[node] = 1 + max(map(depths.__getitem__, before), default=0)
        sizes = sorted(map(graph.size, filter(None, (*node.inputs, *node.outputs))))
        readers = sum(len(graph.consumers.get(name, ())) for name in node.outputs)
        prints[node] = hash((zlib.crc32(node.op.encode()), readers, *sizes, *map(prints.__getitem__, before)))
    ends = [graph.producers[name] for name in graph.outputs if name in graph.producers]
    waiting = [*ends, *graph.nodes][::-1]
    order: dict[Node, int] = {}
    while waiting:
        if first := [feeder for feeder in feeders[waiting[-1]] if feeder not in order]:
            waiting += reversed(first)
        else:
            order.setdefault(waiting.pop(), len(order))
    return order
