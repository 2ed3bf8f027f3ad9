"""Fold a choice or an order of channels into the weights before it or after it, where it costs nothing."""

from collections.abc import Collection

import numpy as np

from npuflow.graph.rewrites.edits import Draft, Editor
from npuflow.ir.graph import Array, Graph, Node
from npuflow.ir.operators import Trait

_MAX_NODES = 48  # a search stops here, which keeps the work linear in the graph's size
_EACH_CHANNEL_ALONE = ("AveragePool", "MaxPool", "GlobalAveragePool", "GlobalMaxPool")


def writers_of(editor: Editor, source: str, readers: Collection[Node]) -> list[Node]:
    """The nodes from the last convolutions to the tensor, if they work for these readers alone; else none."""
    graph = editor.graph
    channels = graph.static_shape(source)[1]
    found: set[Node] = set()
    pending = [source]
    while pending:
        node = graph.producers.get(pending.pop())
        if node is None or node in readers or len(found) > _MAX_NODES or not _may_change(editor, node):
            return []
        if node in found:
            continue
        found.add(node)
        if _keeps_channels(graph, node):
            pending += graph.data_inputs(node)
        elif not _mixes_channels(graph, node, channels):
            return []
    for node in found:
        allowed = readers if node.output == source else found
        if node.output in graph.output_set or not all(reader in allowed for reader in graph.consumers[node.output]):
            return []
        if node.output != source and not all(_keeps_channels(graph, other) for other in graph.consumers[node.output]):
            return []
    return editor.ordered(found)


def write_channels(graph: Graph, draft: Draft, writers: list[Node], picked: Array) -> str:
    """A copy of the writers that gives just these channels, in this order."""
    renamed: dict[str, str] = {}
    for node in writers:
        if _keeps_channels(graph, node):
            renamed[node.output] = _copy_for(graph, draft, node, renamed, picked)
        else:
            operands = [_dense_weights(graph, node), *(graph.constants[name] for name in node.inputs[2:] if name)]
            names = [draft.at(node).constant(value[picked]) for value in operands]
            renamed[node.output] = draft.copy(node, [node.inputs[0], *names], group=1)
    return renamed[writers[-1].output]


def fold_into_readers(editor: Editor, node: Node) -> None:
    """Drop a convolution that only picks channels, by moving the weights of the convolutions that follow."""
    graph = editor.graph
    picked = _picked_by(graph, node)
    if picked is None or not editor.is_free(node):
        return
    channels = graph.static_shape(node.inputs[0])[1]
    readers = _readers_of(editor, node, channels)
    if not readers:
        return
    if not np.array_equal(np.sort(picked), np.arange(channels)):
        # Readers of a selection must take the whole source, so the wider weights may not outgrow the saving.
        direct = all(_mixes_channels(graph, reader, channels) for reader in readers)
        if not direct:
            return
        added = sum(graph.size(reader.inputs[1]) for reader in readers) * (channels / len(picked) - 1)
        if added > channels * len(picked):
            return
    draft = Draft(editor, [node])
    renamed = {node.output: node.inputs[0]}
    places = {node.output: picked}  # where each of a tensor's channels lies in its stand-in
    for reader in readers:
        inputs = graph.data_inputs(reader)
        if reader.op == "Concat":
            sizes = [graph.static_shape(name)[1] for name in reader.inputs]
            parts = zip(reader.inputs, sizes, np.cumsum([0, *sizes[:-1]]), strict=True)
            places[reader.output] = np.concatenate([places.get(name, np.arange(size)) + at for name, size, at in parts])
            renamed[reader.output] = draft.copy(reader, [renamed.get(name, name) for name in reader.inputs])
            continue
        if not all(name in places for name in inputs):
            return
        place = places[inputs[0]]
        if not all(np.array_equal(places[name], place) for name in inputs):
            return
        if _keeps_channels(graph, reader):
            places[reader.output] = place
            renamed[reader.output] = _copy_for(graph, draft, reader, renamed, np.argsort(place))
            continue
        weights = _dense_weights(graph, reader)
        width = channels if inputs[0] == node.output else len(place)
        moved = np.zeros((len(weights), width, *weights.shape[2:]), np.float32)
        np.add.at(moved.swapaxes(0, 1), place, weights.swapaxes(0, 1))
        draft.copy(reader, [renamed[inputs[0]], draft.at(reader).constant(moved), *reader.inputs[2:]], group=1)
        draft.at(reader).finish(reader.output)
    editor.keep(draft, "channels-into-next-weights", "A choice of channels folded into the convolutions after it")


def _readers_of(editor: Editor, start: Node, channels: int) -> list[Node]:
    """Every node from this one to the next convolutions, if nothing else sees the order of its channels."""
    graph = editor.graph
    found: set[Node] = set()
    pending = [start.output]
    while pending:
        name = pending.pop()
        if name in graph.output_set or len(found) > _MAX_NODES:
            return []
        for node in graph.consumers.get(name, []):
            if node in found:
                continue
            if not _may_change(editor, node):
                return []
            found.add(node)
            if _keeps_channels(graph, node) or (node.op == "Concat" and node.attr("axis") in (1, -3)):
                pending.append(node.output)
            elif not _mixes_channels(graph, node, channels):
                return []
    return editor.ordered(found)


def _may_change(editor: Editor, node: Node) -> bool:
    return editor.is_free(node) and len(node.outputs) == 1 and not editor.off_npu(node)


def _picked_by(graph: Graph, node: Node) -> Array | None:
    weights = graph.constants.get(node.input(1))
    if node.op != "Conv" or weights is None or weights.shape[2:] != (1, 1) or node.input(2):
        return None
    if node.attr("group", 1) != 1 or any(node.attr("pads", [])) or max(node.attr("strides", [1])) > 1:
        return None
    picked: Array = weights[:, :, 0, 0].argmax(axis=1)
    only_ones = np.count_nonzero(weights) == len(weights) and np.all(weights[np.arange(len(weights)), picked] == 1)
    return picked if only_ones else None


def _keeps_channels(graph: Graph, node: Node) -> bool:
    """Whether each channel of the result comes from the same channel of the inputs."""
    shapes = [graph.static_shape(name) for name in (node.output, *graph.data_inputs(node))]
    if any(len(shape) != 4 or shape[1] != shapes[0][1] for shape in shapes):
        return False
    if node.op == "Conv":
        return len(shapes) == 2 and node.inputs[1] in graph.constants and node.attr("group", 1) == shapes[0][1] > 1
    return node.has(Trait.POINTWISE) or node.op in _EACH_CHANNEL_ALONE


def _mixes_channels(graph: Graph, node: Node, channels: int) -> bool:
    """Whether it is a convolution that takes any order. Groups are filled with zeros if that is the cheaper way."""
    if node.op != "Conv" or graph.data_inputs(node) != [node.inputs[0]] or _keeps_channels(graph, node):
        return False
    return bool(graph.size(node.inputs[1]) * (node.attr("group", 1) - 1) <= channels**2)


def _dense_weights(graph: Graph, node: Node) -> Array:
    weights = graph.constants[node.inputs[1]]
    groups = node.attr("group", 1)
    dense = np.zeros((groups, len(weights) // groups, groups, *weights.shape[1:]), np.float32)
    for group, part in enumerate(np.split(weights, groups)):
        dense[group, :, group] = part
    return dense.reshape(len(weights), -1, *weights.shape[2:])


def _copy_for(graph: Graph, draft: Draft, node: Node, renamed: dict[str, str], picked: Array) -> str:
    """A node that keeps channels apart, for these of its channels."""
    inputs = []
    for name in node.inputs:
        value = graph.constants.get(name)
        if value is None:
            inputs.append(renamed.get(name, name))
            continue
        axis = 0 if node.op in ("Conv", "BatchNormalization") else value.ndim - 3
        varies = axis >= 0 and value.shape[axis] > 1
        inputs.append(draft.at(node).constant(value.take(picked, axis)) if varies else name)
    return draft.copy(node, inputs, group=len(picked)) if node.op == "Conv" else draft.copy(node, inputs)
