"""Findings about a graph on a chip: why nodes leave the NPU, and what is known to go wrong."""

from collections import defaultdict
from collections.abc import Collection

from npuflow.graph.front import channel_last_inputs
from npuflow.graph.ir import Node
from npuflow.report import Finding
from npuflow.review.findings import firmware_finding
from npuflow.review.totals import count_by_op
from npuflow.simulator.estimate import Estimate
from npuflow.text import dimensions, listing, plural

_EVIDENCE = {"documented": "documented", "observed": "seen in a real run", "inferred": "inferred"}


def placement_findings(found: Estimate, host: Collection[Node], cut_advice: str) -> list[Finding]:
    """One finding a cause. `host` holds the nodes that a cut would take away."""
    by_cause: dict[tuple[bool, str, str, bool], list[Node]] = defaultdict(list)
    for node in found.off_npu:
        verdict = found.verdicts[node]
        # Too many axes is the cause that the other broken rules follow from.
        cause = next((item for item in verdict.violations if item.rule == "rank-over-4"), verdict.violations[0])
        about_op = cause.rule in ("operator-not-on-npu", "custom-operator", "control-flow")
        by_cause[verdict.placement == "unsupported", cause.rule, node.op if about_op else "", node in host].append(node)
    findings = []
    for (fatal, rule, op, cuttable), nodes in sorted(by_cause.items(), key=lambda item: -len(item[1])):
        cause = next(item for item in found.verdicts[nodes[0]].violations if item.rule == rule)
        one = len(nodes) == 1
        outcome = f"cannot run on {found.chip.name}" if fatal else f"fall{'s' if one else ''} to the CPU"
        if found.verdicts[nodes[0]].placement == "mixed":
            outcome = f"run{'s' if one else ''} partly on the CPU"
        why = f"the NPU has no {cause.seen}" if op else f"{cause.seen}; the NPU's limit is {cause.limit}"
        subject = f"{nodes[0].op} {nodes[0].origin}" if one else f"{len(nodes)} nodes"
        kinds = "" if one else f" They are {count_by_op(node.op for node in nodes)}."
        findings.append(
            Finding(
                id="unsupported-op" if fatal else "cpu-fallback",
                severity="error" if fatal else "warning",
                message=f"{subject} {outcome}: {why} ({_EVIDENCE[cause.evidence]}).{kinds}",
                nodes=_origins(nodes),
                fix=cut_advice if cuttable else f"{cause.fix} {_why_not_cut(found, nodes)}".strip(),
            )
        )
    return findings


def _why_not_cut(found: Estimate, nodes: list[Node]) -> str:
    graph = found.graph
    after = {nodes[0]}
    for node in graph.nodes:
        if any(graph.producers.get(name) in after for name in node.reads):
            after.add(node)
    total = sum(map(graph.macs, graph.nodes))
    share = sum(map(graph.macs, after)) / total if total else 0
    return f"No cut helps: {nodes[0].origin} is in mid-network, with {share:.0%} of the MACs after it." if share else ""


def hazard_findings(found: Estimate) -> list[Finding]:
    graph = found.graph
    chip = found.chip
    findings = []
    depthwise = [node for node in graph.nodes if node.op == "ConvTranspose" and node.attr("group", 1) > 1]
    computed = [node for node in graph.nodes if node.op == "Resize" and len(graph.data_inputs(node)) > 1]
    for nodes, what, fix in (
        (depthwise, "A depthwise ConvTranspose", "Use Resize followed by a depthwise Conv."),
        (computed, "A Resize with computed sizes", "Export it with fixed sizes or scales."),
    ):
        if nodes:
            message = f"{what} crashed the v0.33.1 compiler on kdp720: {listing(_origins(nodes))}."
            findings.append(
                Finding(
                    id="compiler-crash-risk",
                    severity="warning",
                    message=message,
                    nodes=_origins(nodes),
                    fix=fix,
                )
            )
    smooth = [node for node in found.off_npu if node.op == "Resize" and node.attr("mode", "nearest") != "nearest"]
    if chip.number == 520 and smooth:
        findings.append(firmware_finding("Stock kdp520 firmware upsamples in nearest mode only", _origins(smooth)))
    if chip.max_inputs and len(graph.inputs) > chip.max_inputs:
        findings.append(
            Finding(
                id="too-many-inputs",
                severity="error",
                message=f"The model has {len(graph.inputs)} inputs and {chip.name} takes {chip.max_inputs}.",
                fix="Stack the inputs along the channels, or choose another chip.",
            )
        )
    if names := channel_last_inputs(graph):
        findings.append(
            Finding(
                id="channel-last-input",
                severity="warning",
                message=f"Input {names[0]} is {dimensions(graph.static_shape(names[0]))}, channels last; "
                "the device feeds images as NCHW.",
                fix="Add --channels-first, which changes the model's input.",
            )
        )
    if unknown := [node for node in graph.nodes if graph.shape(node.output) is None and found.verdicts[node].on_npu]:
        findings.append(
            Finding(
                id="unknown-shapes",
                severity="warning",
                message=f"The shapes of {plural(len(unknown), 'node')} are unknown, so their limits were not "
                "checked and their time is left out.",
                nodes=_origins(unknown),
                fix="Replace the custom operator or control flow before them.",
            )
        )
    return findings


def _origins(nodes: list[Node]) -> list[str]:
    return list(dict.fromkeys(node.origin for node in nodes))
