"""Put an estimate into a report."""

from collections import defaultdict

from npuflow.graph.ir import Graph, Node
from npuflow.report import CpuNode, Layer, Memory, Performance, Placement, Report, Segment
from npuflow.simulator.estimate import Estimate
from npuflow.targets.timing import MANUAL, STATED, fit_error

_NARROWEST_RANGE = 0.15  # five or six networks a chip cannot support a tighter claim


def describe(report: Report, found: Estimate) -> None:
    report.performance = performance_of(found)
    report.layers = layers_of(found)
    report.cpu_nodes = [cpu_node_of(found, node) for node in found.off_npu]
    report.placement = _placement(found)
    if found.compiles:
        report.memory = Memory(ddr_bytes=found.ddr_bytes, parts=found.memory, estimated=True)


def performance_of(found: Estimate) -> Performance:
    if found.fps is None:
        return Performance(estimated=True)
    error = fit_error(found.chip.number)
    spread = max(error.worst, _NARROWEST_RANGE)
    return Performance(
        fps=found.fps,
        latency_ms=found.latency_ms,
        estimated=True,
        fps_low=found.fps / (1 + spread),
        fps_high=found.fps / (1 - spread),
        median_error=error.median,
    )


def cpu_node_of(found: Estimate, node: Node) -> CpuNode:
    verdict = found.verdicts[node]
    return CpuNode(
        name=node.name,
        op=node.op,
        origin=node.origin,
        reason=verdict.reason,
        violations=list(verdict.violations),
    )


def layers_of(found: Estimate) -> list[Layer]:
    graph = found.graph
    fused = {node for group in found.groups for node in group[1:]}
    clock_is_known = STATED[found.chip.number]["clock_hz"][1] == MANUAL
    layers = []
    for node in graph.nodes:
        verdict = found.verdicts[node]
        cost = found.costs.get(node)
        layer = Layer(
            name=node.name,
            origin=node.origin,
            op=node.op,
            placement="fused" if node in fused else verdict.placement,
            evidence=verdict.evidence,
            violations=list(verdict.violations),
            macs=graph.macs(node),
            inputs=[graph.producers[name].name for name in dict.fromkeys(node.reads) if name in graph.producers],
            outputs=list(filter(None, node.outputs)),
            output_bytes=[graph.size(name) * found.bits.data(node) // 8 for name in node.outputs if name],
            bits=found.bits.data(node),
            time_ms=cost.time_ms if cost else 0.0 if verdict.on_npu else None,
        )
        if cost:
            layer.cycles = round(cost.cycles) if clock_is_known else None
            layer.read_bytes = round(cost.read_bytes)
            layer.write_bytes = round(cost.write_bytes)
            layer.weight_bytes = round(cost.weight_bytes)
            layer.bound = "compute" if cost.compute_ms >= cost.memory_ms else "memory"
        layers.append(layer)
    return layers


def _placement(found: Estimate) -> Placement:
    """Segments are the fewest turns between NPU and CPU that the data flow allows."""
    graph = found.graph
    turns: dict[Node, int] = {}
    members: dict[int, list[Node]] = defaultdict(list)
    arriving: dict[int, set[str]] = defaultdict(set)
    crossing = set()
    for node in graph.nodes:
        feeders = {name: graph.producers[name] for name in node.reads if name in graph.producers}
        latest = max((turns[feeder] for feeder in feeders.values()), default=0)
        turn = turns[node] = latest + (latest % 2 == found.verdicts[node].on_npu)  # even turns are the NPU's
        members[turn].append(node)
        changing = {name for name, feeder in feeders.items() if turns[feeder] % 2 != turn % 2}
        arriving[turn] |= changing
        crossing |= changing
    width = found.bits.edge("cpu") // 8
    segments = [
        Segment(
            placement="cpu" if turn % 2 else "npu",
            node_count=len(nodes),
            first=nodes[0].origin,
            last=nodes[-1].origin,
            macs=sum(map(graph.macs, nodes)),
            time_ms=None if turn % 2 else sum(found.costs[node].time_ms for node in nodes if node in found.costs),
            bytes_in=_bytes(graph, arriving[turn], width),
        )
        for turn, nodes in sorted(members.items())
    ]
    total = sum(segment.macs or 0 for segment in segments)
    on_npu = sum(segment.macs or 0 for segment in segments if segment.placement == "npu")
    return Placement(
        segments=segments,
        crossing_bytes=_bytes(graph, crossing, width),
        npu_mac_share=on_npu / total if total else None,
    )


def _bytes(graph: Graph, tensors: set[str], width: int) -> int:
    return width * sum(map(graph.size, tensors))
