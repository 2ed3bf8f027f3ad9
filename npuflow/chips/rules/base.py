"""What a rule is."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from npuflow.report.graph import Evidence, Violation

if TYPE_CHECKING:  # a chip's record is read by cached builds too, which never import onnx
    from npuflow.ir.graph import Graph, Node

Test = Callable[["Graph", "Node"], str | None]


@dataclass(frozen=True)
class Rule:
    """`test` returns the value that it saw when the node breaks the limit. Unknown shapes break none."""

    id: str
    limit: str
    fix: str
    evidence: Evidence
    test: Test

    def check(self, graph: Graph, node: Node) -> Violation | None:
        seen = self.test(graph, node)
        if seen is None:
            return None
        return Violation(rule=self.id, limit=self.limit, seen=seen, fix=self.fix, evidence=self.evidence)


def rule(limit: str, fix: str, evidence: Evidence = "documented") -> Callable[[Test], Rule]:
    return lambda test: Rule(test.__name__.replace("_", "-"), limit, fix, evidence, test)


def rank(graph: Graph, tensor: str) -> int | None:
    shape = graph.shape(tensor)
    return None if shape is None else len(shape)


def positive_axes(graph: Graph, node: Node, axes: list[int]) -> list[int]:
    count = rank(graph, node.input(0))
    return sorted(axis % count if count else axis for axis in axes)
