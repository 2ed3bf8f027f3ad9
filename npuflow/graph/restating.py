"""Replace single nodes of a file by others, before ONNX's own tools see it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from onnx import ModelProto, NodeProto, helper, numpy_helper

from npuflow.basics.text import plural
from npuflow.graph.load import replace_nodes
from npuflow.ir.builder import Builder
from npuflow.ir.graph import STANDARD_DOMAINS, Graph, Node, Shape, all_graphs
from npuflow.ir.names import Namer


@dataclass
class Site:
    """One node, and the builder that takes what stands in for it."""

    model: ModelProto
    node: Node
    build: Builder

    @cached_property
    def graph(self) -> Graph:
        return Graph.from_model(self.model)

    def shape(self, operand: int) -> Shape:
        """With -1 for an unknown size, and empty for an unknown rank."""
        name = self.node.input(operand)
        stored = (tuple(item.dims) for item in self.model.graph.initializer if item.name == name)
        return next(stored, None) or self.graph.shape(name) or ()

    def restate(self, *inputs: str, **changes: Any) -> None:
        """Keep the node, with other inputs or attributes. None removes an attribute."""
        kept = [item for item in self.node.attributes if item.name not in changes]
        added = [helper.make_attribute(name, value) for name, value in changes.items() if value is not None]
        self.build.nodes.append(replace(self.node, inputs=inputs or self.node.inputs, attributes=(*kept, *added)))


Repair = Callable[[Site], str | None]
"""Adds what stands in for the node, and says how it was read. None leaves the node."""


def opset_of(model: ModelProto) -> int:
    return next(item.version for item in model.opset_import if item.domain in STANDARD_DOMAINS)


def _kind(node: NodeProto) -> tuple[str, str]:
    return "" if node.domain in STANDARD_DOMAINS else node.domain, node.op_type


def restate(model: ModelProto, repairs: Mapping[tuple[str, str], Repair]) -> list[str]:
    """Change the model in place, and return what was done. The repairs go by domain and operator."""
    opset = opset_of(model)
    graphs = list(all_graphs(model.graph))
    if not any(_kind(node) in repairs for graph in graphs for node in graph.node):
        return []
    names = [name for graph in graphs for node in graph.node for name in (node.name, *node.output)]
    names += [value.name for graph in graphs for value in graph.input]
    namer = Namer([*names, *(tensor.name for graph in graphs for tensor in graph.initializer)])
    counts: dict[tuple[str, str], int] = {}
    for graph in reversed(graphs):  # inner graphs first, because replacing nodes copies them
        nodes = []
        for proto in graph.node:
            repair = repairs.get(_kind(proto))
            build = Builder(namer, opset, proto.name or proto.op_type, proto.name)
            if not repair or not (how := repair(Site(model, Node.from_proto(proto, proto.name), build))):
                nodes.append(proto)
                continue
            counts[proto.op_type, how] = counts.get((proto.op_type, how), 0) + 1
            graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in build.constants.items())
            outputs = proto.output if proto.domain in STANDARD_DOMAINS else proto.output[:1]
            made = [*build.nodes[:-1], replace(build.nodes[-1], outputs=tuple(outputs))]
            if len(made) == 1:  # at once, because the shapes of later nodes may depend on it
                proto.CopyFrom(replace(made[0], name=proto.name).to_proto())
            nodes += [node.to_proto() for node in made]
        if len(nodes) != len(graph.node):
            replace_nodes(graph, nodes)
    if counts:
        model.ir_version = max(model.ir_version, 4)  # before that, a constant had to be an input too
    return [f"Read {plural(count, f'{op} node')} {how}" for (op, how), count in counts.items()]
