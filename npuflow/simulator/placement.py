"""Where each node runs, and why."""

from dataclasses import dataclass
from typing import Literal

from onnx import AttributeProto, defs

from npuflow.graph.ir import Graph, Node, all_graphs
from npuflow.report.graph import Evidence, Violation
from npuflow.simulator.rules import resizing, table
from npuflow.targets import Chip

REMOVED_OPS = ("Identity", "Dropout", "Constant")  # gone before the compiler places anything
_CONTROL_FLOW = ("If", "Loop", "Scan", "SequenceMap")


@dataclass(frozen=True)
class Verdict:
    placement: Literal["npu", "cpu", "mixed", "unsupported"]
    evidence: Evidence
    violations: tuple[Violation, ...] = ()
    """Every rule that the node breaks, the main cause first."""

    @property
    def on_npu(self) -> bool:
        return self.placement == "npu"

    @property
    def reason(self) -> str:
        return "; ".join(f"{item.seen} (limit: {item.limit})" for item in self.violations)


Verdicts = dict[Node, Verdict]


def place(graph: Graph, chip: Chip) -> Verdicts:
    return {node: judge(graph, node, chip) for node in graph.nodes}


def judge(graph: Graph, node: Node, chip: Chip) -> Verdict:
    if node.domain or not defs.has(node.op):
        return Verdict("unsupported", "documented", (_custom_operator(node),))
    if node.op in REMOVED_OPS:
        return Verdict("npu", "observed")
    support = table.OPERATORS.get(node.op, {}).get(chip.number)
    rules = {rule.id: rule for rule in table.GENERAL_RULES[chip.number]}
    rules |= {rule.id: rule for rule in (support.rules if support else ())}
    broken = [violation for rule in rules.values() if (violation := rule.check(graph, node))]
    if support is None:
        broken.insert(0, _missing_operator(node, chip))
    elif node.op in _CONTROL_FLOW:
        broken += _body_violations(node, chip)
    if support and not broken:
        return Verdict("npu", support.evidence)
    cause = broken[0].evidence
    if node.op in _CONTROL_FLOW and support is None:
        return Verdict("unsupported", cause, tuple(broken))
    if chip.number == 520 and not resizing.enlarges(graph, node):  # its firmware has nothing else
        return Verdict("unsupported", cause, tuple(broken))
    in_pieces = support is not None and support.in_pieces and len(broken) == 1
    return Verdict("mixed" if in_pieces else "cpu", cause, tuple(broken))


def _custom_operator(node: Node) -> Violation:
    return Violation(
        rule="custom-operator",
        limit="standard ONNX operators",
        seen=f"{node.domain}::{node.op}" if node.domain else f"the unknown operator {node.op}",
        fix="Export it as standard operators, or do this step on the host.",
        evidence="documented",
    )


def _missing_operator(node: Node, chip: Chip) -> Violation:
    control = node.op in _CONTROL_FLOW
    return Violation(
        rule="control-flow" if control else "operator-not-on-npu",
        limit=f"the operators of the {chip.name} NPU",
        seen=node.op,
        fix="Export one fixed path, with loops unrolled." if control else table.fix_for_missing(node.op),
        evidence="observed" if (node.op, chip.number) in table.SEEN_TO_FAIL else "documented",
    )


def _body_violations(node: Node, chip: Chip) -> list[Violation]:
    bodies = (item.g for item in node.attributes if item.type == AttributeProto.GRAPH)
    inner = {inner.op_type for body in bodies for graph in all_graphs(body) for inner in graph.node}
    missing = sorted(op for op in inner - {*REMOVED_OPS} if chip.number not in table.OPERATORS.get(op, {}))
    if not missing:
        return []
    return [
        Violation(
            rule="loop-body",
            limit="only NPU operators inside a Loop",
            seen=", ".join(missing),
            fix="Unroll the loop when exporting.",
            evidence="inferred",
        )
    ]
