"""What the simulator has to say about a prepared model: estimates, causes and advice."""

from dataclasses import replace

from npuflow.graph.cut import cut_off
from npuflow.graph.heads import host_nodes, mixing_concats
from npuflow.graph.ir import Graph, Node
from npuflow.pipeline.preparing import Prepared
from npuflow.report import Advice, Cut, Finding, Report, Stage
from npuflow.simulator.causes import hazard_findings, placement_findings
from npuflow.simulator.describe import describe
from npuflow.simulator.estimate import Estimate, estimate
from npuflow.simulator.whatif import with_leaky_relu, with_smaller_input
from npuflow.sources import Source
from npuflow.targets import CHIPS, Chip
from npuflow.text import command, dimensions, listing

_WORTHWHILE_GAIN = 1.05


def cut_advice(label: str, target: str) -> str:
    line = command("npuflow", "compile", label, "--target", target, "--cut", "auto")
    return f"Leave the head to the host, keeping your other flags: {line}"


def assess(source: Source, prepared: Prepared, found: Estimate, *, advise: bool = True) -> Report:
    report = Report(
        status="evaluated" if found.compiles else "failed",
        source="simulator",
        name=source.name,
        target=found.chip.name,
        preparation=prepared.preparation,
        rewrites=prepared.rewrites,
    )
    describe(report, found)
    host = host_nodes(found.graph, found.off_npu)
    causes = placement_findings(found, host, cut_advice(source.label, found.chip.name))
    report.findings = [*causes, *hazard_findings(found), *prepared.findings]
    report.stages = [
        Stage(name="prepare", phase="prepare", status="ok"),
        Stage(
            name="evaluate",
            phase="evaluate",
            status="ok" if found.compiles else "failed",
            fps=report.performance.fps,
            latency_ms=report.performance.latency_ms,
            message=next((item.message for item in causes if item.id == "unsupported-op"), None),
        ),
    ]
    if prepared.halves:
        report.cut = Cut(
            tensors=list(found.graph.outputs),
            host_nodes=[node.origin for node in prepared.halves.tail.nodes],
            before=estimate(prepared.whole, found.chip, found.bits.widths).measures,
            after=found.measures,
        )
    if advise:
        trunk = cut_off(found.graph, host).npu if host and _has_shapes(found.graph, host) else None
        report.advice = _advice(found, trunk)
    return report


def shared_range_risk(source: Source, found: Estimate) -> list[Finding]:
    """For runs without samples, which cannot measure `range-collapse`."""
    mixing = mixing_concats(found.graph)
    host = host_nodes(found.graph, ()) if mixing else set()
    names = [node.origin for node in mixing if node in host]
    if not names:
        return []
    return [
        Finding(
            id="shared-range",
            severity="info",
            message=f"{listing(names)} put scores in one range with larger values, where 8 bits may lose them; "
            "`compile` measures it.",
            nodes=names,
            fix=cut_advice(source.label, found.chip.name),
        )
    ]


def _has_shapes(graph: Graph, host: set[Node]) -> bool:
    crossing = (name for node in host for name in node.reads if graph.producers.get(name) not in host)
    return all(graph.shape(name) is not None for name in crossing)


def _advice(found: Estimate, trunk: Graph | None) -> list[Advice]:
    graph = found.graph
    chip = found.chip
    widths = found.bits.widths
    advice = []
    base = found
    also = ""

    def like(changed: Graph, on: Chip = chip) -> Estimate:
        """At the same precision, as far as the nodes that were widened are still there."""
        names = {name for node in changed.nodes for name in (node.name, node.origin)}
        return estimate(changed, on, replace(widths, wide_nodes=tuple(filter(names.__contains__, widths.wide_nodes))))

    def offer(id_: str, change: str, changed: Estimate, against: Estimate, retrain: bool = False) -> None:
        faster = (changed.fps or 0) > _WORTHWHILE_GAIN * (against.fps or 0)
        if changed.compiles and (faster or len(changed.off_npu) < len(against.off_npu)):
            advice.append(Advice(id=id_, change=change, needs_retraining=retrain, **dict(changed.measures)))

    if trunk:
        base = like(trunk)
        graph = trunk
        also = "cut, and "
        offer("cut", "--cut auto", base, found)
    if leaky := with_leaky_relu(graph):
        offer("leaky-relu", f"{also}SiLU to LeakyRelu", like(leaky), base, retrain=True)
    if smaller := with_smaller_input(graph):
        size = dimensions(smaller.static_shape(smaller.inputs[0])[2:])
        offer("smaller-input", f"{also}a {size} input", like(smaller), base)
    # The newest chip is the fastest on every published network, and has the most operators.
    if chip.number != 730:
        offer("other-chip", f"{also}--target kdp730", like(graph, CHIPS["kdp730"]), base)
    return advice
