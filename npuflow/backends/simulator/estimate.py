"""Time and memory for a graph on a chip."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from npuflow.backends.simulator.bits import BitPlan, plan_bits
from npuflow.backends.simulator.fusion import Group, fuse
from npuflow.backends.simulator.lowering import lower
from npuflow.backends.simulator.traffic import schedule
from npuflow.chips import Chip
from npuflow.chips.fit import timing_of
from npuflow.chips.placement import Placements, place_graph
from npuflow.chips.timing import Timing
from npuflow.chips.widths import Widths
from npuflow.ir.graph import Graph, Node
from npuflow.report import Measures

INT8 = Widths()


@dataclass(slots=True)
class Cost:
    cycles: float = 0
    read_bytes: float = 0
    write_bytes: float = 0
    weight_bytes: float = 0
    compute_ms: float = 0
    memory_ms: float = 0

    @property
    def time_ms(self) -> float:
        return self.compute_ms + self.memory_ms


@dataclass
class Estimate:
    graph: Graph
    chip: Chip
    placements: Placements
    groups: list[Group]
    bits: BitPlan
    costs: dict[Node, Cost]
    memory: dict[str, int]

    @cached_property
    def latency_ms(self) -> float:
        return sum(cost.time_ms for cost in self.costs.values())

    @cached_property
    def off_npu(self) -> list[Node]:
        return [node for node in self.graph.nodes if not self.placements[node].on_npu]

    @cached_property
    def compiles(self) -> bool:
        return all(self.placements[node].where != "unsupported" for node in self.off_npu)

    @property
    def fps(self) -> float | None:
        """None where there is nothing to time: no NPU work, or a model that cannot be compiled."""
        return 1000 / self.latency_ms if self.latency_ms and self.compiles else None

    @property
    def ddr_bytes(self) -> int:
        return sum(self.memory.values())

    @property
    def measures(self) -> Measures:
        return Measures(cpu_nodes=len(self.off_npu), fps=self.fps, ddr_bytes=self.ddr_bytes)


def estimate_graph(
    graph: Graph,
    chip: Chip,
    widths: Widths = INT8,
    *,
    effects: Mapping[str, float] | None = None,
    timing: Timing | None = None,
) -> Estimate:
    timing = timing or timing_of(chip)
    placements = place_graph(graph, chip)
    groups = fuse(graph, placements)
    bits = plan_bits(graph, groups, widths, chip, effects)
    program = lower(graph, groups, placements, bits, timing)
    traffic = schedule(program.passes, timing.sram_bytes)
    costs: dict[Node, Cost] = defaultdict(Cost)
    on_compute, on_memory = (chip.own_fit.compute, chip.own_fit.memory) if chip.own_fit else (1, 1)
    for step in program.passes[:1]:
        costs[step.node].compute_ms = 1000 * timing.fixed_cycles / timing.clock_hz * on_compute
    for step, read, written in zip(program.passes, traffic.read, traffic.written, strict=True):
        compute = step.cycles / timing.clock_hz
        fetch = step.weight_bytes / timing.weight_bandwidth
        # Weights arrive while the array computes; in the logs, maps are moved before and after it.
        waiting = max(0.0, fetch - compute) + timing.weight_exposure * min(fetch, compute)
        moving = (read + written) / timing.bandwidth
        cost = costs[step.node]
        cost.cycles += step.cycles
        cost.read_bytes += read
        cost.write_bytes += written
        cost.weight_bytes += step.weight_bytes
        cost.compute_ms += 1000 * compute * on_compute
        cost.memory_ms += 1000 * (waiting + moving) * timing.traffic_factor * on_memory
    memory = {
        "input": sum(buffer.size for buffer in program.edges if buffer.role == "input"),
        "output": sum(buffer.size for buffer in program.edges if buffer.role == "output"),
        "work": traffic.work_bytes + program.cpu_bytes,
        "commands": timing.command_bytes * len(program.passes),
        "weights": sum(step.weight_bytes for step in program.passes),
    }
    return Estimate(
        graph, chip, placements, groups, bits, dict(costs), {key: int(size) for key, size in memory.items()}
    )
