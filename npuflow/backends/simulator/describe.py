"""Put an estimate into a report."""

from collections import defaultdict

from npuflow.backends.simulator.estimate import Estimate
from npuflow.backends.simulator.uncertainty import performance_of
from npuflow.chips.timing import MANUAL
from npuflow.ir.graph import Graph, Node
from npuflow.ir.operators import Trait, operator_row
from npuflow.report import CpuNode, Layer, Memory, Placement, Report, Segment


def describe(report: Report, estimate: Estimate) -> None:
    report.performance = performance_of(estimate)
    report.layers = layers_of(estimate)
    report.cpu_nodes = [cpu_node_of(estimate, node) for node in estimate.off_npu]
    report.placement = _placement(estimate)
    if estimate.compiles:
        report.memory = Memory(ddr_bytes=estimate.ddr_bytes, parts=estimate.memory, estimated=True)


def cpu_node_of(estimate: Estimate, node: Node) -> CpuNode:
    placement = estimate.placements[node]
    return CpuNode(
        name=node.name,
        op=node.op,
        origin=node.origin,
        reason=placement.reason,
        violations=list(placement.violations),
    )


def layers_of(estimate: Estimate) -> list[Layer]:
    graph = estimate.graph
    fused = {node for group in estimate.groups for node in group[1:]}
    clock_is_known = estimate.chip.timing["clock_hz"][1] == MANUAL
    layers = []
    for node in graph.nodes:
        placement = estimate.placements[node]
        cost = estimate.costs.get(node)
        layer = Layer(
            name=node.name,
            origin=node.origin,
            op=node.op,
            placement="fused" if node in fused else placement.where,
            evidence=placement.evidence,
            violations=list(placement.violations),
            macs=graph.macs(node),
            inputs=[graph.producers[name].name for name in dict.fromkeys(node.reads) if name in graph.producers],
            outputs=list(filter(None, node.outputs)),
            output_bytes=[graph.size(name) * estimate.bits.data(node) // 8 for name in node.outputs if name],
            bits=estimate.bits.data(node),
            time_ms=cost.time_ms if cost else 0.0 if placement.on_npu else None,
        )
        if operator_row(node.op).work is None:
            layer.time_ms = None
        elif cost:
            layer.cycles = float(round(cost.cycles)) if clock_is_known else None
            layer.read_bytes = round(cost.read_bytes)
            layer.write_bytes = round(cost.write_bytes)
            layer.weight_bytes = round(cost.weight_bytes)
            layer.bound = "compute" if cost.compute_ms >= cost.memory_ms else "memory"
        layers.append(layer)
    return layers


def _placement(estimate: Estimate) -> Placement:
    """Segments are the fewest turns between NPU and CPU that the data flow allows."""
    graph = estimate.graph
    turns: dict[Node, int] = {}
    members: dict[int, list[Node]] = defaultdict(list)
    arriving: dict[int, set[str]] = defaultdict(set)
    crossing = set()
    for node in graph.nodes:
        feeders = {name: graph.producers[name] for name in node.reads if name in graph.producers}
        latest = max((turns[feeder] for feeder in feeders.values()), default=0)
        turn = turns[node] = latest + (latest % 2 == estimate.placements[node].on_npu)  # even turns are the NPU's
        members[turn].append(node)
        changing = {name for name, feeder in feeders.items() if turns[feeder] % 2 != turn % 2}
        arriving[turn] |= changing
        crossing |= changing
    width = estimate.bits.edge("cpu") // 8
    unsized = {node for node in graph.nodes if node.has(Trait.WEIGHTED) and not graph.macs(node)}
    segments = [
        Segment(
            placement="cpu" if turn % 2 else "npu",
            node_count=len(nodes),
            first=nodes[0].origin,
            last=nodes[-1].origin,
            macs=None if unsized.intersection(nodes) else sum(map(graph.macs, nodes)),
            time_ms=None if turn % 2 else sum(estimate.costs[node].time_ms for node in nodes if node in estimate.costs),
            bytes_in=_bytes(graph, arriving[turn], width),
        )
        for turn, nodes in sorted(members.items())
    ]
    total = sum(segment.macs or 0 for segment in segments)
    on_npu = sum(segment.macs or 0 for segment in segments if segment.placement == "npu")
    data = {node: sum(map(graph.size, graph.data_inputs(node))) for node in graph.nodes}
    return Placement(
        cpu_data_share=sum(data[node] for node in estimate.off_npu) / (sum(data.values()) or 1),
        segments=segments,
        crossing_bytes=_bytes(graph, crossing, width),
        npu_mac_share=on_npu / total if total and not unsized else None,
    )


def _bytes(graph: Graph, tensors: set[str], width: int) -> int:
    return width * sum(map(graph.size, tensors))
