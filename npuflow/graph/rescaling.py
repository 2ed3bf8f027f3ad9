"""Exact changes of scale between layers. The float results stay the same, and the fixed-point ones may improve."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from npuflow.ir.builder import Builder, namer_for
from npuflow.ir.graph import Array, Graph, Node

_KEEP_A_SCALE = ("Relu", "LeakyRelu", "PRelu", "MaxPool")  # f(s × x) = s × f(x) for any s above 0
_LARGEST_FACTOR = 64


def scalable_pairs(graph: Graph) -> list[tuple[Node, Node]]:
    """Convolutions with constant weights, where the second alone reads the first."""
    pairs = []
    for first in filter(partial(is_plain_convolution, graph), graph.nodes):
        second = graph.sole_consumer(first.output)
        while second and second.op in _KEEP_A_SCALE and len(graph.data_inputs(second)) == 1:
            second = graph.sole_consumer(second.output)
        if second and is_plain_convolution(graph, second):
            pairs.append((first, second))
    return pairs


def equalize_channels(graph: Graph) -> tuple[Graph, int]:
    """Even out the channels of each pair, judged by the weights alone. Also returns how many pairs there were."""
    pairs = scalable_pairs(graph)
    operands = {node: weights_and_bias(graph, node) for pair in pairs for node in pair}
    for first, second in pairs:
        weights, bias = operands[first]
        later = operands[second][0]
        groups = second.attr("group", 1)
        grouped = later.reshape(groups, len(later) // groups, later.shape[1], -1)
        produced = np.linalg.norm(weights.reshape(len(weights), -1), axis=1) + np.abs(bias)
        # Weights are rounded for each output channel, so only their spread within one matters.
        relative = np.abs(grouped) / np.maximum(np.abs(grouped).max(axis=(2, 3), keepdims=True), 1e-30)
        used = relative.max(axis=(1, 3)).reshape(-1)
        alive = (produced > 0) & (used > 0)
        wanted = produced if later.shape[1] == 1 else np.sqrt(produced / np.maximum(used, 1e-30))
        middle = np.median(wanted[alive]) if alive.any() else 1
        factors = np.where(alive, np.clip(wanted / middle, 1 / _LARGEST_FACTOR, _LARGEST_FACTOR), 1)
        operands[first] = weights / factors.reshape(-1, *[1] * (weights.ndim - 1)), bias / factors
        operands[second] = (grouped * factors.reshape(groups, 1, -1, 1)).reshape(later.shape), operands[second][1]
    return with_operands(graph, operands), len(pairs)


def fold_normalization(graph: Graph) -> Graph:
    """Fold each embedded normalization into the convolution after it, where no zero padding would be shifted."""
    for name in graph.inputs:
        norm = graph.sole_consumer(name)
        layer = graph.sole_consumer(norm.output) if norm and norm.origin == name else None
        if not norm or not layer or not is_plain_convolution(graph, layer) or layer.attr("group", 1) != 1:
            continue
        if norm.op not in ("Conv", "BatchNormalization"):
            continue
        gain, offset = (graph.constants[operand] for operand in norm.inputs[1:3])
        padded = any(layer.attr("pads", [])) or layer.attr("auto_pad", "NOTSET") not in ("NOTSET", "VALID")
        if padded and offset.any():
            continue
        weights, bias = weights_and_bias(graph, layer)
        mixing = gain[:, :, 0, 0] if norm.op == "Conv" else np.diag(gain)
        folded = np.einsum("oihw,ij->ojhw", weights, mixing), bias + np.einsum("oihw,i->o", weights, offset)
        direct = replace(layer, inputs=(name, *layer.inputs[1:]))
        nodes = [direct if node is layer else node for node in graph.nodes if node is not norm]
        graph = with_operands(replace(graph, nodes=nodes), {direct: folded})
    return graph


def is_plain_convolution(graph: Graph, node: Node) -> bool:
    return node.op == "Conv" and not node.domain and graph.data_inputs(node) == [node.inputs[0]]


def weights_and_bias(graph: Graph, node: Node) -> tuple[Array, Array]:
    weights = graph.constants[node.inputs[1]]
    return weights, graph.constants.get(node.input(2), np.zeros(len(weights), np.float32))


def with_operands(graph: Graph, operands: Mapping[Node, tuple[Array, Array]]) -> Graph:
    """The new weights get new names, because another node may share the old ones."""
    build = Builder(namer_for(graph), graph.opset, "scaled", "scaled")
    nodes = [
        replace(node, inputs=(node.inputs[0], *map(build.constant, operands[node]))) if node in operands else node
        for node in graph.nodes
    ]
    return replace(graph, nodes=nodes, constants=graph.constants | build.constants)
