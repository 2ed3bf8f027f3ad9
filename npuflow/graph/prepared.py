"""A model after the graph work."""

from dataclasses import dataclass, field
from pathlib import Path

from npuflow.graph.cut import Halves
from npuflow.graph.input_changes import Adapter
from npuflow.ir.graph import Graph
from npuflow.report import Finding, Preparation, Rewrite


@dataclass
class Prepared:
    whole: Graph
    """Before any cut."""
    halves: Halves | None
    preparation: Preparation
    rewrites: list[Rewrite]
    findings: list[Finding]
    adapters: list[Adapter] = field(default_factory=list)

    @property
    def npu(self) -> Graph:
        return self.halves.npu if self.halves else self.whole


def write_models(prepared: Prepared, folder: Path, name: str) -> dict[str, str]:
    """Write the NPU model and its tail, and return them as artifacts."""
    graphs = {"model": (f"{name}.prepared.onnx", prepared.npu)}
    if prepared.halves:
        graphs["tail"] = f"{name}.tail.onnx", prepared.halves.tail
    for file, graph in graphs.values():
        (folder / file).write_bytes(graph.to_model().SerializeToString())
    return {role: file for role, (file, _) in graphs.items()}
