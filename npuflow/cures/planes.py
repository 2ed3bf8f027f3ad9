"""Carry a SiLU's result as a fine 8-bit plane for the many small values, and a coarse one for the few large.

The fine plane is the SiLU of the input clipped near zero. That also drops the far negative side, which a SiLU ignores
and which would otherwise set the step. The coarse plane is the Relu of the rest, for the channels that need it.
The layers after read both, and so add them up before anything is rounded.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from npuflow.cures.sites import Site
from npuflow.graph.rescaling import weights_and_bias
from npuflow.ir.builder import Builder, namer_for
from npuflow.ir.graph import Array, Graph, Node
from npuflow.ir.runtime import Feed, Session

_BEND = 6.0  # beyond it, a SiLU is within 0.015 of a Relu
_RARE = 0.002  # of a channel's values. The toolchain's default range clips half as many
_WIDEST_RATIO = 24  # of a coarse plane's weights to a fine one's, which share 8 bits


def heavy_channels(graph: Graph, site: Site, feeds: Iterable[Feed]) -> Array:
    """Those that pass the bend more than rarely. Without any, the coarse plane and its time are saved."""
    layers = graph.part(graph.ordered(graph.ancestors([site.layer.output])), [site.layer.output], graph.inputs)
    results = Session(layers.to_model(), optimized=True).run_all(feeds)
    shares = [(result[site.layer.output] > _BEND).mean(axis=(0, 2, 3)) for result in results]
    return np.flatnonzero(np.mean(shares, axis=0) > _RARE)


def channels_past_the_bend(highest: Array) -> Array:
    """With a coarse plane for each of these, nothing is clipped."""
    return np.flatnonzero(highest > _BEND)


def split_into_planes(graph: Graph, site: Site, highest: Array, heavy: Array) -> Graph:
    """`highest` is the largest value of each channel. Only the `heavy` ones get a coarse plane."""
    build = Builder(namer_for(graph), graph.opset, f"{site.layer.name}_planes", site.layer.origin)
    weights, bias = _dense_weights(graph, site.layer), weights_and_bias(graph, site.layer)[1]
    count = len(weights)
    batch, _, *size = graph.static_shape(site.output)
    shapes = dict(graph.shapes)

    def noted(tensor: str, channels: int) -> str:
        shapes[tensor] = (batch, channels, *size)
        return tensor

    def layer(weights: Array, bias: Array) -> str:
        return noted(_convolution(build, site.layer, site.layer.inputs[0], weights, bias), len(weights))

    # The chip's Clip starts at zero, so each sign gets channels of its own, which a second layer joins.
    signs = noted(build.clip(layer(np.r_[weights, -weights], np.r_[bias, -bias]), 0, _BEND), 2 * count)
    joining = build.constant(np.c_[np.eye(count), -np.eye(count)][..., None, None])
    near = noted(build.add("Conv", signs, joining, kernel_shape=[1, 1]), count)
    planes = noted(build.add("Mul", near, noted(build.add("Sigmoid", near), count)), count)
    widths = np.clip(highest[heavy] / _BEND - 1, 1, _WIDEST_RATIO)
    if heavy.size:
        beyond = layer(weights[heavy] / widths.reshape(-1, 1, 1, 1), (bias[heavy] - _BEND) / widths)
        coarse = noted(build.add("Relu", beyond), len(heavy))
        planes = noted(build.add("Concat", planes, coarse, axis=1), count + len(heavy))
    made: dict[Node, list[Node]] = {site.layer: list(build.nodes), **{node: [] for node in site.between}}
    for reader in site.readers:
        own = _dense_weights(graph, reader)
        both = np.concatenate([own, own[:, heavy] * widths.reshape(-1, 1, 1)], axis=1)
        _convolution(build, reader, planes, both, weights_and_bias(graph, reader)[1])
        made[reader] = [replace(build.nodes[-1], name=reader.name, origin=reader.origin, outputs=reader.outputs)]
    return replace(
        graph,
        nodes=[new for node in graph.nodes for new in made.get(node, [node])],
        constants=graph.constants | build.constants,
        shapes=shapes,
        types=graph.types | {node.output: graph.type(site.output) for node in made[site.layer]},
    )


def _dense_weights(graph: Graph, layer: Node) -> Array:
    """The weights of a grouped convolution as those of a plain one, with zeros between the groups."""
    weights = graph.constants[layer.inputs[1]]
    groups = layer.attr("group", 1)
    blocks = np.einsum("goihw,gf->gofihw", weights.reshape(groups, -1, *weights.shape[1:]), np.eye(groups))
    return np.asarray(blocks.reshape(len(weights), -1, *weights.shape[2:]))


def _convolution(build: Builder, like: Node, source: str, weights: Array, bias: Array) -> str:
    """A plain convolution with the window of another."""
    output = build.add("Conv", source, build.constant(weights), build.constant(bias))
    window = tuple(attribute for attribute in like.attributes if attribute.name != "group")
    build.nodes[-1] = replace(build.nodes[-1], attributes=window)
    return output
