"""Which nodes the chip runs as one pass, storing only the last one's result."""

from npuflow.chips.placement import Placements
from npuflow.chips.rules.windows import Window
from npuflow.ir.graph import Graph, Node
from npuflow.ir.operators import Trait

Group = list[Node]


def fuse(graph: Graph, placements: Placements) -> list[Group]:
    """Every node in exactly one group, the groups in execution order."""
    groups = []
    taken = set()
    for node in graph.nodes:
        if node in taken:
            continue
        group = [node]
        while node.has(Trait.LEADS_PASS) and placements[node].on_npu:
            follower = graph.sole_consumer(group[-1].output)
            if not follower or not placements[follower].on_npu or not _joins(graph, group, follower):
                break
            group.append(follower)
        taken.update(group)
        groups.append(group)
    return groups


def _joins(graph: Graph, group: Group, follower: Node) -> bool:
    """A pass is its main work, then a scale and shift, then an activation, then a 2x2 pool."""
    if group[-1].op == "MaxPool" or len(graph.data_inputs(follower)) != 1:
        return False
    if follower.op == "MaxPool":
        window = Window.of(graph, follower)
        even = all(size % 2 == 0 for size in graph.static_shape(follower.inputs[0])[2:])
        return group[0].op == "Conv" and window.kernel == window.stride == (2, 2) and even
    if any(node.has(Trait.ACTIVATION) for node in group[1:]):
        return False
    return follower.has(Trait.ACTIVATION) or is_channel_affine(graph, follower)


def is_channel_affine(graph: Graph, node: Node) -> bool:
    if node.op == "BatchNormalization":
        return True
    if node.op not in ("Add", "Mul") or len(graph.data_inputs(node)) != 1:
        return False
    shape = next(graph.constants[name].shape for name in node.inputs if name in graph.constants)
    return sum(size > 1 for size in shape) <= 1 and graph.size(graph.data_inputs(node)[0]) == graph.size(node.output)
