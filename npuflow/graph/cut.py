"""Cut a graph into the model for the NPU, and a head and a tail for the host."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from npuflow.basics.errors import InputError, suggest
from npuflow.chips import Chip
from npuflow.chips.placement import place_graph
from npuflow.graph.host_part import head_nodes, host_nodes, last_sigmoids
from npuflow.ir.graph import Graph, Node


@dataclass(frozen=True)
class Halves:
    npu: Graph
    tail: Graph
    """Its inputs are the NPU model's outputs, then any of the original inputs that it needs."""


def cut_off(graph: Graph, host: Collection[Node], first: Sequence[str] = ()) -> Halves:
    """`first` names tensors that lead the NPU model's outputs."""
    kept = [node for node in graph.nodes if node not in host]
    wanted = {*graph.outputs, *(name for node in host for name in node.reads)}
    crossing = list(dict.fromkeys([*first, *(name for node in kept for name in node.outputs if name in wanted)]))
    for name in crossing:
        if graph.shape(name) is None:
            raise InputError(f"Cannot cut at {name!r}: its shape is unknown. Cut at an earlier tensor.")
    read = {name for node in kept for name in node.reads}
    npu = graph.part(kept, crossing, [name for name in graph.inputs if name in read])
    return Halves(npu, graph.part(graph.ordered(host), graph.outputs, crossing))


def cut_at(graph: Graph, names: Sequence[str]) -> Halves:
    """The NPU computes these tensors, or these nodes' outputs, and nothing else."""
    tensors = _named_tensors(graph, names)
    return cut_off(graph, set(graph.nodes) - graph.ancestors(tensors), tensors)


def tensors_to_keep(graph: Graph, names: Sequence[str]) -> list[str]:
    """The tensors of a cut, which no rewrite may drop or reorder. A wrong name is left for the cut to report."""
    known = {*graph.producers, *(key for node in graph.nodes for key in (node.origin, node.name))} - {*graph.inputs}
    return _named_tensors(graph, [name for name in names if name in known])


def _named_tensors(graph: Graph, names: Sequence[str]) -> list[str]:
    by_node = {key: node for node in graph.nodes for key in (node.origin, node.name)}
    tensors: list[str] = []
    for name in names:
        if name in graph.inputs:
            raise InputError(f"Cannot cut at {name!r}: it is an input, so there is nothing before it.")
        if name not in graph.producers and name not in by_node:
            hint = suggest(name, [*graph.producers, *by_node], count=3)
            raise InputError(f"Cannot cut at {name!r}: the simplified model has no such tensor.{hint}")
        tensors += [name] if name in graph.producers else by_node[name].outputs
    return tensors


def auto_cut(graph: Graph, chip: Chip) -> Halves | None:
    host = host_nodes(graph, _off_npu(graph, chip))
    return cut_off(graph, host) if host else None


def cut_before_sigmoids(graph: Graph, halves: Halves | None) -> Halves | None:
    """The NPU then gives logits. Their range is set by the many low ones, and so covers the rare high ones too."""
    last = last_sigmoids(halves.npu if halves else graph)
    host = last.union(halves.tail.nodes if halves else ())
    return cut_off(graph, host) if last and len(host) < len(graph.nodes) else halves


def cut_front(graph: Graph, chip: Chip, where: Literal["auto"] | Sequence[str]) -> tuple[Graph | None, Graph]:
    """The head for the host, if there is anything to leave to it, and the rest."""
    nodes = (
        head_nodes(graph, _off_npu(graph, chip)) if where == "auto" else graph.ancestors(_named_tensors(graph, where))
    )
    if not nodes:
        return None, graph
    if any(name in graph.output_set for node in nodes for name in node.outputs):
        raise InputError("--cut-front would leave one of the model's outputs to the host. Name an earlier tensor.")
    halves = cut_off(graph, set(graph.nodes) - nodes)
    if scalars := [name for name in halves.npu.outputs if not graph.static_shape(name)]:
        raise InputError(f"Cannot cut the front at {scalars[0]!r}: it has no fixed shape. Name a later tensor.")
    return halves.npu, halves.tail


def _off_npu(graph: Graph, chip: Chip) -> list[Node]:
    return [node for node, placement in place_graph(graph, chip).items() if not placement.on_npu]
