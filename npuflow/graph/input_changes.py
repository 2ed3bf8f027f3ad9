"""Changes to a model's inputs, made only on request: channel order, and normalization inside the model."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from npuflow.basics.errors import InputError
from npuflow.ir.builder import Builder, namer_for
from npuflow.ir.graph import Graph
from npuflow.ir.runtime import Feed
from npuflow.options import GraphOptions
from npuflow.request.preprocessing import (
    METADATA_KEY,
    channel_terms,
    is_channel_last,
    resolve_preprocessing,
    scaling_of,
)

# Turns a feed for the changed model into the one that gives the same results in the original.
Adapter = Callable[[Feed], Feed]

_TO_NCHW = [0, 3, 1, 2]
_TO_NHWC = [0, 2, 3, 1]


def channel_last_inputs(graph: Graph) -> list[str]:
    return [name for name in graph.inputs if is_channel_last(graph.static_shape(name))]


def make_channels_first(graph: Graph) -> tuple[Graph, Adapter]:
    names = channel_last_inputs(graph)
    for name in names:
        shape = graph.static_shape(name)
        readers = graph.consumers.get(name, [])
        nchw = tuple(shape[axis] for axis in _TO_NCHW)
        # Converters write a Reshape in place of the Transpose when there is one channel.
        turns = [
            node
            for node in readers
            if (node.op == "Transpose" and node.attr("perm") == _TO_NCHW)
            or (node.op == "Reshape" and shape[3] == 1 and graph.static_shape(node.output) == nchw)
        ]
        if len(turns) == len(readers) and not any(node.output in graph.output_set or node.captures for node in turns):
            rest = replace(graph, nodes=[node for node in graph.nodes if node not in turns])
            graph = _renamed(rest, {node.output: name for node in turns})
        else:
            build = Builder(namer_for(graph), graph.opset, f"{name}_nhwc", name)
            build.add("Transpose", name, perm=_TO_NHWC)
            graph = _prepended(graph, name, build)
        graph = replace(graph, shapes=graph.shapes | {name: nchw})
    return graph, lambda feed: feed | {name: feed[name].transpose(_TO_NHWC).copy() for name in names}


def embed_normalization(graph: Graph, options: GraphOptions) -> tuple[Graph, Adapter]:
    """Normalize in a node of its own: folded into the first Conv, it would also shift the zero padding."""
    images = resolve_preprocessing(options, graph.input_shapes, graph.metadata)
    if images.keys() & channel_last_inputs(graph):
        raise InputError("--embed-norm needs NCHW inputs, as the device feeds them. Add --channels-first.")
    if not images or any(graph.dtype(name).kind != "f" for name in images):
        raise InputError("--embed-norm needs a float image input of 1, 3 or 4 channels.")
    terms = {}
    for name, preprocessing in images.items():
        if not preprocessing.embedded:
            continue
        channels = graph.static_shape(name)[1]
        order, pixel_gain, pixel_offset = map(np.array, zip(*channel_terms(preprocessing, channels), strict=True))
        fed_gain, fed_offset = scaling_of(preprocessing.device_mode)
        gain = (pixel_gain / fed_gain).astype(np.float32)
        offset = (pixel_offset - gain * fed_offset).astype(np.float32)
        build = Builder(namer_for(graph), graph.opset, f"{name}_norm", name)
        if order.tolist() == sorted(order):
            build.batch_norm(name, gain, offset, channels)
        else:
            weights = (np.eye(channels)[order] * gain[:, None])[:, :, None, None]
            build.add("Conv", name, build.constant(weights), build.constant(offset), kernel_shape=[1, 1])
        graph = _prepended(graph, name, build)
        terms[name] = order, gain[:, None, None], offset[:, None, None]
    if not terms:
        raise InputError("--embed-norm has nothing to embed. Give --mean and --std.")

    def adapt(feed: Feed) -> Feed:
        return feed | {name: feed[name][:, order] * gain + offset for name, (order, gain, offset) in terms.items()}

    # What the metadata said of the old inputs would be applied twice by whoever compiles the prepared model.
    metadata = {key: value for key, value in graph.metadata.items() if key != METADATA_KEY}
    return replace(graph, metadata=metadata), adapt


def _prepended(graph: Graph, name: str, build: Builder) -> Graph:
    """The graph with new nodes between an input and its readers."""
    made = build.nodes[-1].output
    rest = _renamed(graph, {name: made})
    return replace(
        rest,
        nodes=[*build.nodes, *rest.nodes],
        constants=graph.constants | build.constants,
        shapes=graph.shapes | {made: graph.shapes[name]},
        types=graph.types | {made: graph.types[name]},
    )


def _renamed(graph: Graph, names: dict[str, str]) -> Graph:
    for node in graph.nodes:
        if names.keys() & node.captures:
            raise InputError(f"The input cannot be changed, because a subgraph of {node.origin!r} reads it.")
    nodes = [replace(node, inputs=tuple(names.get(name, name) for name in node.inputs)) for node in graph.nodes]
    return replace(graph, nodes=nodes)
