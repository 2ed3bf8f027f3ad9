"""Where each node runs, and why."""

from dataclasses import dataclass
from typing import Literal

from onnx import AttributeProto, defs

from npuflow.basics.text import command
from npuflow.chips import CHIPS, Chip
from npuflow.chips.rules import resizing
from npuflow.ir.graph import Graph, Node, all_graphs
from npuflow.ir.operators import Trait, has_trait, operator_row
from npuflow.report.graph import Evidence, Violation


@dataclass(frozen=True)
class NodePlacement:
    where: Literal["npu", "cpu", "mixed", "unsupported"]
    evidence: Evidence
    violations: tuple[Violation, ...] = ()
    """Every rule that the node breaks, the main cause first."""

    @property
    def on_npu(self) -> bool:
        return self.where == "npu"

    @property
    def reason(self) -> str:
        return "; ".join(f"{item.seen} (limit: {item.limit})" for item in self.violations)


Placements = dict[Node, NodePlacement]


def place_graph(graph: Graph, chip: Chip) -> Placements:
    return {node: place_node(graph, node, chip) for node in graph.nodes}


def place_node(graph: Graph, node: Node, chip: Chip) -> NodePlacement:
    if node.domain or not defs.has(node.op):
        return NodePlacement("unsupported", "documented", (_custom_operator(node),))
    if node.has(Trait.REMOVED):
        return NodePlacement("npu", "observed")
    support = chip.operators.get(node.op)
    rules = {rule.id: rule for rule in chip.general_rules}
    rules |= {rule.id: rule for rule in (support.rules if support else ())}
    broken = [violation for rule in rules.values() if (violation := rule.check(graph, node))]
    if support is None:
        broken.insert(0, _missing_operator(graph, node, chip))
    elif node.has(Trait.CONTROL_FLOW):
        broken += _body_violations(node, chip)
    if support and not broken:
        return NodePlacement("npu", support.evidence)
    cause = broken[0].evidence
    if node.has(Trait.CONTROL_FLOW) and support is None:
        return NodePlacement("unsupported", cause, tuple(broken))
    if chip.firmware.only_upsamples and not resizing.enlarges(graph, node):
        return NodePlacement("unsupported", cause, tuple(broken))
    in_pieces = support is not None and support.in_pieces and len(broken) == 1
    return NodePlacement("mixed" if in_pieces else "cpu", cause, tuple(broken))


def _custom_operator(node: Node) -> Violation:
    return Violation(
        rule="custom-operator",
        limit="standard ONNX operators",
        seen=f"{node.domain}::{node.op}" if node.domain else f"the unknown operator {node.op}",
        fix="Export it as standard operators, or do this step on the host.",
        evidence="documented",
    )


def _missing_operator(graph: Graph, node: Node, chip: Chip) -> Violation:
    control = node.has(Trait.CONTROL_FLOW)
    return Violation(
        rule="control-flow" if control else "operator-not-on-npu",
        limit=f"the operators of the {chip.name} NPU",
        seen=node.op,
        fix=_fix_for_control_flow(graph, node) if control else _fix_for_missing(node.op),
        evidence="observed" if node.op in chip.seen_to_fail else "documented",
    )


def _fix_for_control_flow(graph: Graph, node: Node) -> str:
    """Pinning is advised when single values among the inputs decide the condition."""
    condition = node.input(0)
    read = {condition, *(name for source in graph.ancestors([condition]) for name in source.reads)}
    deciding = [name for name in graph.inputs if name in read]
    if node.op != "If" or not deciding or any(graph.size(name) != 1 for name in deciding):
        return "Export one fixed path, with loops unrolled."
    flags = command(*(word for name in deciding for word in ("--pin", f"{name}=VALUE")))
    return f"Add {flags} with the value that you use, so that the If folds away, or export one fixed path."


def _body_violations(node: Node, chip: Chip) -> list[Violation]:
    bodies = (item.g for item in node.attributes if item.type == AttributeProto.GRAPH)
    inner = {inner.op_type for body in bodies for graph in all_graphs(body) for inner in graph.node}
    missing = sorted(op for op in inner if op not in chip.operators and not has_trait(op, Trait.REMOVED))
    if not missing:
        return []
    limit, fix = "only NPU operators inside a Loop", "Unroll the loop when exporting."
    return [Violation(rule="loop-body", limit=limit, seen=", ".join(missing), fix=fix, evidence="inferred")]


def _fix_for_missing(op: str) -> str:
    having = [chip.name for chip in CHIPS.values() if op in chip.operators and not chip.operators[op].in_pieces]
    return operator_row(op).instead + (f" It is on the NPU of {', '.join(having)}." if having else "")
