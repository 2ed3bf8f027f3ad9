"""Build the graph that rounds where the chip would. It is plain ONNX, at the model's own opset."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from onnx import TensorProto

from npuflow.backends.simulator.bits import BitPlan
from npuflow.backends.simulator.fixed_point.ranges import Grid, limit_of
from npuflow.backends.simulator.fusion import Group
from npuflow.graph.rescaling import is_plain_convolution, weights_and_bias
from npuflow.ir.builder import Builder, namer_for
from npuflow.ir.graph import Array, Graph, Node
from npuflow.ir.operators import Trait

_CHANNEL_SCALES_OPSET = 13


def quantized_graph(
    graph: Graph, grids: Mapping[str, Grid], bits: BitPlan, *, tables: bool = False
) -> tuple[Graph, dict[str, str]]:
    """The same inputs, outputs and tensor names; and each rounded tensor's name before rounding.

    With `tables` it runs faster, but the tensors inside a SiLU are gone.
    """
    namer = namer_for(graph)
    build = Builder(namer, graph.opset, "fixed", "fixed")
    renamed = {name: _round(build, graph, name, name, grids[name]) for name in graph.inputs if name in grids}
    raw: dict[str, str] = {}
    in_tables: set[Node] = set()
    for node in graph.nodes:
        if tables and _feeds_a_table(graph, node, grids):
            _layer_and_table(build, graph, node, renamed.get(node.inputs[0], node.inputs[0]), grids, bits)
            in_tables.update((node, *graph.silu_of(node.output)))
        if node in in_tables:
            continue
        raw.update({name: namer.fresh(f"{name}_raw") for name in node.outputs if name in grids})
        inputs = tuple(renamed.get(name, name) for name in _with_rounded_weights(build, graph, node, bits))
        build.nodes.append(replace(node, inputs=inputs, outputs=tuple(raw.get(name, name) for name in node.outputs)))
        for name in raw.keys() & node.outputs:
            _round(build, graph, raw[name], name, grids[name])
            build.finish(name)
    return replace(graph, nodes=build.nodes, constants=graph.constants | build.constants), raw


def with_lone_layers(graph: Graph, groups: list[Group], bits: BitPlan) -> tuple[Graph, dict[str, str]]:
    """The float graph, and beside each weighted layer a copy with rounded weights and exact inputs."""
    namer = namer_for(graph)
    build = Builder(namer, graph.opset, "lone", "lone")
    twins: dict[str, str] = {}
    for group in groups:
        build.nodes += group
        inputs = _with_rounded_weights(build, graph, group[0], bits)
        if inputs == group[0].inputs:
            continue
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


def _round(build: Builder, graph: Graph, source: str, like: str, grid: Grid) -> str:
    rank = len(graph.static_shape(like))
    steps = grid.steps.reshape((-1,) + (1,) * (rank - 2) if grid.steps.size > 1 else ())
    if grid.limit == limit_of(8) and not grid.device_steps and (not steps.ndim or build.opset >= _CHANNEL_SCALES_OPSET):
        scale = steps.ravel() if steps.ndim else steps
        rounded = build.add("QuantizeLinear", source, build.constant(scale), build.constant(0 * scale, np.int8))
        # Not DequantizeLinear: onnxruntime would swap the layers between two of them for integer ones that differ.
        return build.add("Mul", build.add("Cast", rounded, to=TensorProto.FLOAT), build.constant(steps))
    factor, addend = grid.device_steps or (1 / steps, 0)
    scaled = build.add("Mul", source, build.constant(factor))
    whole = build.add("Round", build.add("Add", scaled, build.constant(addend)) if addend else scaled)
    return build.add("Mul", build.clip(whole, -grid.limit - 1, grid.limit), build.constant(steps))


def _feeds_a_table(graph: Graph, layer: Node, grids: Mapping[str, Grid]) -> bool:
    silu = graph.silu_of(layer.output) if is_plain_convolution(graph, layer) else []
    is_stored = bool(silu) and all(node.output in grids for node in (layer, *silu))
    return is_stored and grids[layer.output].limit == limit_of(8)


def _layer_and_table(
    build: Builder, graph: Graph, layer: Node, source: str, grids: Mapping[str, Grid], bits: BitPlan
) -> None:
    """An 8-bit value has 256 levels, so its SiLU and both later roundings are one look-up for each channel."""
    batch, channels, *size = graph.static_shape(layer.output)
    sigmoid, product = graph.silu_of(layer.output)
    own, of_sigmoid, of_product = (grids[node.output] for node in (layer, sigmoid, product))
    steps = np.broadcast_to(own.steps, channels)
    levels = steps[:, None] * np.arange(-128, 128)
    gate = round_to((1 + np.tanh(levels / 2)) / 2, of_sigmoid.steps[:, None], of_sigmoid.limit)
    table = round_to(levels * gate, of_product.steps[:, None], of_product.limit)
    # The layer counts in steps from half a step below the lowest level, so that cutting off the fraction rounds.
    weights = (np.asarray(rounded_weights(graph, layer, bits)).T / steps).T
    bias = weights_and_bias(graph, layer)[1] / steps + 128.5
    build.nodes.append(replace(layer, inputs=(source, build.constant(weights), build.constant(bias))))
    level = build.add("Cast", build.clip(layer.output, 0, 255), to=TensorProto.INT32)
    rows = build.reshape(level, [batch, channels, -1])
    found = build.add("GatherElements", build.constant(np.tile(table, (batch, 1, 1))), rows, axis=2)
    build.reshape(found, [batch, channels, *size])
    build.finish(product.output)


def _with_rounded_weights(build: Builder, graph: Graph, node: Node, bits: BitPlan) -> tuple[str, ...]:
    weights = rounded_weights(graph, node, bits)
    return node.inputs if weights is None else (node.inputs[0], build.constant(weights), *node.inputs[2:])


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
