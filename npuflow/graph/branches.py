"""Replace an If whose condition is known by the branch that it takes."""

from copy import deepcopy
from dataclasses import replace

from onnx import ModelProto, helper

from npuflow.ir.builder import namer_for
from npuflow.ir.graph import Graph, Node, all_graphs
from npuflow.ir.names import Namer


def take_known_branches(graph: Graph) -> Graph:
    """The same object when there is none to take."""
    decided = {node for node in graph.nodes if _is_decided(graph, node)}
    if not decided:
        return graph
    namer = namer_for(graph)
    constants = dict(graph.constants)
    nodes: list[Node] = []
    for node in graph.nodes:
        if node not in decided:
            nodes.append(node)
            continue
        branch = _taken_branch(graph, node, namer)
        constants |= branch.constants
        nodes += [replace(inner, origin=inner.origin or node.origin) for inner in branch.nodes]
    stale = {name for node in decided for name in node.outputs}  # declared to suit both branches
    shapes = {name: shape for name, shape in graph.shapes.items() if name not in stale}
    return replace(graph, nodes=nodes, constants=constants, shapes=shapes)


def _is_decided(graph: Graph, node: Node) -> bool:
    return node.op == "If" and not node.domain and node.input(0) in graph.constants


def _taken_branch(graph: Graph, node: Node, namer: Namer) -> Graph:
    """The branch, with names that are free in the outer graph, and writing the outputs of the If."""
    body = deepcopy(node.attr("then_branch" if graph.constants[node.input(0)].all() else "else_branch"))
    local = [*(item.name for item in body.initializer), *(name for inner in body.node for name in inner.output)]
    renamed = {name: namer.fresh(name) for name in local if name}
    for nested in all_graphs(body):
        for inner in nested.node:
            inner.input[:] = [renamed.get(name, name) for name in inner.input]
            inner.output[:] = [renamed.get(name, name) for name in inner.output]
        for named in (nested.input, nested.output, nested.initializer, nested.value_info):
            for item in named:
                item.name = renamed.get(item.name, item.name)
    for result, name in zip(body.output, node.outputs, strict=True):
        body.node.append(helper.make_node("Identity", [result.name], [name]))
    origins = {}
    for inner in body.node:
        given = inner.name
        inner.name = namer.fresh(given or f"{node.name}_{inner.op_type}")
        origins[inner.name] = given
    opsets = [helper.make_opsetid(*item) for item in graph.opsets.items()]
    return Graph.from_model(ModelProto(graph=body, opset_import=opsets, ir_version=8), origins)
