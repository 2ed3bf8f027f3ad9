"""Build the graph that rounds where the chip would. It is plain ONNX, at the model's own opset."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from onnx import TensorProto

from npuflow.backends.simulator.bits import BitPlan
from npuflow.backends.simulator.fixed_point.probe import sigmoid
from npuflow.backends.simulator.fixed_point.ranges import Grid, limit_of
from npuflow.backends.simulator.fusion import Group
from npuflow.graph.fold import without_dead_nodes
from npuflow.graph.rescaling import is_plain_convolution, weights_and_bias
from npuflow.ir.builder import Builder, namer_for
from npuflow.ir.graph import Array, Graph, Node, Shape
from npuflow.ir.operators import Trait

_CHANNEL_SCALES_OPSET = 13
_MOST_TABLE_ENTRIES = 2**20
_PROPORTIONAL = ("Relu", "LeakyRelu", "PRelu", "MaxPool")


def quantized_graph(
    graph: Graph, grids: Mapping[str, Grid], bits: BitPlan, *, fast: bool = False
) -> tuple[Graph, dict[str, str]]:
    """The same inputs, outputs and tensor names; and each rounded tensor's name before rounding.

    A `fast` graph gives the same integers but for ties. Only its outputs are sure to keep their names and values.
    """
    writer = _Writer(graph, grids, bits)
    for node in graph.nodes:
        if fast and is_plain_convolution(graph, node) and graph.size(node.inputs[1]):
            writer.add_convolution(node)
        elif node not in writer.in_tables:
            writer.add(node, writer.operands(node))
    rounding = replace(graph, nodes=writer.build.nodes, constants=graph.constants | writer.build.constants)
    return without_dead_nodes(rounding) if fast else rounding, writer.raw


class _Writer:
    def __init__(self, graph: Graph, grids: Mapping[str, Grid], bits: BitPlan) -> None:
        self._graph = graph
        self._grids = grids
        self._bits = bits
        self._namer = namer_for(graph)
        self.build = Builder(self._namer, graph.opset, "fixed", "fixed")
        self.raw: dict[str, str] = {}
        self.in_tables: set[Node] = set()
        self._made_in_steps: set[str] = set()
        self._integers: dict[str, str] = {}
        self._inputs = {name: self._store(name, name) for name in graph.inputs if name in grids}

    def operands(self, node: Node) -> list[str]:
        operands = [self._inputs.get(name, name) for name in node.inputs]
        if (weights := rounded_weights(self._graph, node, self._bits)) is not None:
            operands[1] = self.build.constant(weights)
        return operands

    def add(self, node: Node, operands: Sequence[str]) -> None:
        stored = [name for name in node.outputs if name in self._grids]
        self.raw.update({name: self._namer.fresh(f"{name}_raw") for name in stored})
        outputs = tuple(self.raw.get(name, name) for name in node.outputs)
        self.build.nodes.append(replace(node, inputs=tuple(operands), outputs=outputs))
        for name in stored:
            self._store(self.raw[name], name)
            self.build.finish(name)

    def add_convolution(self, layer: Node) -> None:
        """Its weights take the steps of its input and of its result, which saves a pass over each."""
        graph, grids, build = self._graph, self._grids, self.build
        source = layer.inputs[0]
        weights = np.asarray(rounded_weights(graph, layer, self._bits))
        bias = weights_and_bias(graph, layer)[1]
        if source in self._integers:
            source, weights = self._integers[source], _times_input_steps(layer, weights, grids[source].steps)
        if stored := _stored_in_proportion(graph, layer.output, grids):
            steps = grids[stored].steps
            weights, bias = (weights.T / steps.astype(np.float32)).T, bias / steps
            self._made_in_steps.add(stored)
        if not (silu := _silu_for_a_table(graph, layer, grids)):
            self.add(layer, (source, build.constant(weights), build.constant(bias)))
            return
        # It counts from half a step below the lowest level, so that cutting off the fraction rounds.
        lifted = build.constant(bias + grids[layer.output].limit + 1.5)
        build.nodes.append(replace(layer, inputs=(source, build.constant(weights), lifted)))
        _look_up(build, layer.output, graph.static_shape(layer.output), *(grids[n.output] for n in (layer, *silu)))
        build.finish(silu[-1].output)
        self.in_tables.update(silu)

    def _store(self, source: str, name: str) -> str:
        grid, build = self._grids[name], self.build
        rank = len(self._graph.static_shape(name))
        steps = grid.steps.reshape((-1,) + (1,) * (rank - 2) if grid.steps.size > 1 else ())
        if name in self._made_in_steps:
            self._integers[name] = build.add("Round", build.clip(source, -grid.limit - 1, grid.limit))
        else:
            self._integers[name] = _in_steps(build, source, steps, grid)
        # Not DequantizeLinear: onnxruntime would swap the layers between two of them for integer ones that differ.
        return build.add("Mul", self._integers[name], build.constant(steps))


def with_lone_layers(graph: Graph, groups: list[Group], bits: BitPlan) -> tuple[Graph, dict[str, str]]:
    """The float graph, and beside each weighted layer a copy with rounded weights and exact inputs."""
    namer = namer_for(graph)
    build = Builder(namer, graph.opset, "lone", "lone")
    twins: dict[str, str] = {}
    for group in groups:
        build.nodes += group
        weights = rounded_weights(graph, group[0], bits)
        if weights is None:
            continue
        inputs = (group[0].inputs[0], build.constant(weights), *group[0].inputs[2:])
        names: dict[str, str] = {}
        for node in group:
            reads = inputs if node is group[0] else tuple(names.get(name, name) for name in node.inputs)
            names.update({name: namer.fresh(f"{name}_lone") for name in node.outputs})
            outputs = tuple(names[name] for name in node.outputs)
            build.nodes.append(replace(node, name=namer.fresh(f"{node.name}_lone"), inputs=reads, outputs=outputs))
        twins[group[-1].output] = names[group[-1].output]
    return replace(graph, nodes=build.nodes, constants=graph.constants | build.constants), twins


def round_to(values: Array, steps: Array, limit: int) -> Array:
    return np.asarray(np.clip(np.rint(values / steps), -limit - 1, limit) * steps, np.float32)


def _in_steps(build: Builder, source: str, steps: Array, grid: Grid) -> str:
    """The nearest whole number of steps, held in a float."""
    if grid.limit == limit_of(8) and not grid.device_steps and (not steps.ndim or build.opset >= _CHANNEL_SCALES_OPSET):
        scale = steps.ravel() if steps.ndim else steps
        rounded = build.add("QuantizeLinear", source, build.constant(scale), build.constant(0 * scale, np.int8))
        return build.add("Cast", rounded, to=TensorProto.FLOAT)
    factor, addend = grid.device_steps or (1 / steps, 0)
    scaled = build.add("Mul", source, build.constant(factor))
    whole = build.add("Round", build.add("Add", scaled, build.constant(addend)) if addend else scaled)
    return build.clip(whole, -grid.limit - 1, grid.limit)


def _times_input_steps(layer: Node, weights: Array, steps: Array) -> Array:
    groups = layer.attr("group", 1)
    by_group = weights.reshape(groups, -1, weights.shape[1], math.prod(weights.shape[2:]))
    factors = np.broadcast_to(steps.astype(np.float32), groups * weights.shape[1]).reshape(groups, 1, -1, 1)
    return np.reshape(by_group * factors, weights.shape)


def _silu_for_a_table(graph: Graph, layer: Node, grids: Mapping[str, Grid]) -> list[Node]:
    silu = graph.silu_of(layer.output)
    if not silu or any(node.output not in grids for node in (layer, *silu)):
        return []
    rows = max(grids[node.output].steps.size for node in (layer, *silu))
    return silu if rows * 2 * (grids[layer.output].limit + 1) <= _MOST_TABLE_ENTRIES else []


def _stored_in_proportion(graph: Graph, name: str, grids: Mapping[str, Grid]) -> str | None:
    """The next tensor to be rounded, if scaling a channel of this one scales the same channel of that alike."""
    while name not in grids:
        reader = graph.sole_consumer(name)
        if not reader or reader.op not in _PROPORTIONAL or reader.domain or name in reader.inputs[1:]:
            return None
        name = reader.output
    return name


def _look_up(build: Builder, source: str, shape: Shape, own: Grid, of_gate: Grid, of_product: Grid) -> None:
    """A stored value has few levels, so its SiLU and both later roundings are one table, with a row a channel."""
    levels = own.steps[:, None] * np.arange(-own.limit - 1, own.limit + 1)
    gates = round_to(sigmoid(levels), of_gate.steps[:, None], of_gate.limit)
    table = round_to(levels * gates, of_product.steps[:, None], of_product.limit)
    table = np.tile(table, (shape[0], 1)) if len(table) > 1 else table
    level = build.add("Cast", build.clip(source, 0, table.shape[1] - 1), to=TensorProto.INT32)
    found = build.add("GatherElements", build.constant(table), build.reshape(level, [len(table), -1]), axis=1)
    build.reshape(found, shape)


def rounded_weights(graph: Graph, node: Node, bits: BitPlan) -> Array | None:
    """Rounded for each output channel; None for a node without weights."""
    weights = graph.constants.get(node.input(1)) if node.has(Trait.WEIGHTED) else None
    if weights is None or weights.dtype.kind != "f" or not weights.size:
        return None
    channel_axis = {"Conv": 0, "ConvTranspose": 1, "Gemm": 0 if node.attr("transB") else 1}.get(
        node.op, weights.ndim - 1
    )
    others = tuple(axis for axis in range(weights.ndim) if axis != channel_axis)
    limit = limit_of(bits.weight(node))
    steps = np.maximum(np.abs(weights).max(axis=others, keepdims=True), 1e-30) / limit
    return round_to(weights, steps, limit)
