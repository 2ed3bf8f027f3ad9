"""Which nodes the chip runs as one pass, storing only the last one's result."""

from npuflow.graph.ir import Graph, Node
from npuflow.simulator.placement import Verdicts
from npuflow.simulator.rules.windows import Window

ACTIVATIONS = frozenset({"Relu", "LeakyRelu", "PRelu", "Clip"})
_LEADERS = frozenset({"Conv", "ConvTranspose", "Gemm", "MatMul", "Add", "Sub", "BatchNormalization"})

Group = list[Node]


def fuse(graph: Graph, verdicts: Verdicts) -> list[Group]:
    """Every node in exactly one group, the groups in execution order."""
    groups = []
    taken = set()
    for node in graph.nodes:
        if node in taken:
            continue
        group = [node]
        while node.op in _LEADERS and verdicts[node].on_npu:
            follower = graph.sole_consumer(group[-1].output)
            if not follower or not verdicts[follower].on_npu or not _joins(graph, group, follower):
                break
            group.append(follower)
        taken.update(group)
        groups.append(group)
    return groups


def _joins(graph: Graph, group: Group, follower: Node) -> bool:
    """A pass is its main work, then a scale and shift, then an activation, then a 2x2 pool."""
    done = {node.op for node in group[1:]}
    if "MaxPool" in done or len(graph.data_inputs(follower)) != 1:
        return False
    if follower.op == "MaxPool":
        window = Window.of(graph, follower)
        even = all(size % 2 == 0 for size in graph.static_shape(follower.inputs[0])[2:])
        return group[0].op == "Conv" and window.kernel == window.stride == (2, 2) and even
    if done & ACTIVATIONS:
        return False
    return follower.op in ACTIVATIONS or is_channel_affine(graph, follower)


def is_channel_affine(graph: Graph, node: Node) -> bool:
    if node.op == "BatchNormalization":
        return True
    if node.op not in ("Add", "Mul") or len(graph.data_inputs(node)) != 1:
        return False
    shape = next(graph.constants[name].shape for name in node.inputs if name in graph.constants)
    return sum(size > 1 for size in shape) <= 1 and graph.size(graph.data_inputs(node)[0]) == graph.size(node.output)
