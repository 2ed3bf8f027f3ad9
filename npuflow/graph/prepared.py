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
    metadata: dict[str, str] = field(default_factory=dict)
    """What the user's model says of itself."""
    head: Graph | None = None
    """What the host runs before the NPU."""

    @property
    def tail(self) -> Graph | None:
        return self.halves.tail if self.halves else None

    @property
    def takes(self) -> Graph:
        """A graph of no nodes that has the inputs which samples are made for: those that any part reads."""
        parts = list(filter(None, (self.head, self.npu, self.tail)))
        made = {name for part in parts[:-1] for name in part.outputs if name not in part.inputs}
        owners = {name: part for part in reversed(parts) for name in part.inputs if name not in made}
        names = [name for name in dict.fromkeys([*self.whole.inputs, *owners]) if name in owners]
        shapes = {name: owners[name].static_shape(name) for name in names}
        return Graph([], names, [], {}, shapes, {name: owners[name].type(name) for name in names}, self.npu.opsets)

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
