"""How many bits each layer computes in, for a precision."""

from collections.abc import Mapping
from dataclasses import dataclass

from npuflow.backends.simulator.fusion import Group
from npuflow.chips.widths import MIXED, Widths
from npuflow.errors import InputError, suggest
from npuflow.ir.graph import Graph, Node

# Kneron does not publish how mixed modes choose. We widen layers up to this share of the MACs.
_WIDE_SHARE = {"mix-light": 0.1, "mix-balance": 0.5}
_BITS = {"int4": 4, "int8": 8, "int16": 16}


@dataclass(frozen=True)
class BitPlan:
    widths: Widths
    wide_data: frozenset[Node] = frozenset()
    wide_weights: frozenset[Node] = frozenset()

    def data(self, node: Node) -> int:
        return 16 if node in self.wide_data else _BITS.get(self.widths.datapath, 8)

    def weight(self, node: Node) -> int:
        return 16 if node in self.wide_weights else _BITS.get(self.widths.weight, 8)

    def edge(self, which: str) -> int:
        return _BITS[self.widths.modes[which]]


def plan_bits(graph: Graph, groups: list[Group], widths: Widths, noise: Mapping[str, float] | None = None) -> BitPlan:
    """`noise` is each layer's own error by node name; without it, mixed modes widen the cheapest layers."""
    known = {name for node in graph.nodes for name in (node.name, node.origin)}
    for name in widths.wide_nodes:
        if name not in known:
            raise InputError(f"--wide-nodes: the NPU model has no node {name!r}.{suggest(name, known)}")
    asked = set(widths.wide_nodes)
    named = {node for group in groups for node in group if any({n.name, n.origin} & asked for n in group)}

    def widened(mode: str) -> frozenset[Node]:
        if mode not in MIXED:
            return frozenset(named)
        budget = _WIDE_SHARE.get(mode, widths.flops_ratio) * sum(map(graph.macs, graph.nodes))
        chosen = set(named)
        for group in sorted(groups, key=lambda group: -_worth(graph, group, noise)):
            if (cost := _work(graph, group)) <= budget:
                budget -= cost
                chosen.update(group)
        return frozenset(chosen)

    return BitPlan(widths, widened(widths.datapath), widened(widths.weight))


def _work(graph: Graph, group: Group) -> int:
    """MACs, counting a pass without weights as a 3x3 depthwise one, so that it is not free to widen."""
    return graph.macs(group[0]) or 9 * graph.size(group[-1].output)


def _worth(graph: Graph, group: Group, noise: Mapping[str, float] | None) -> float:
    return (noise.get(group[-1].name, 0.0) if noise else 1.0) / (_work(graph, group) + 1)
