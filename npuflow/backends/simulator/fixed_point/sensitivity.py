"""Which layers' rounding does the damage. A layer's own SNR cannot say: what counts is its effect on the result.

Stretches of the network are rounded alone, and the one with the largest effect is halved again and again. So the
few layers that matter are measured one by one, and the many that do not are measured together.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import ArrayLike
from onnx import TensorProto

from npuflow.backends.simulator.bits import BitPlan
from npuflow.backends.simulator.estimate import Estimate, estimate_graph
from npuflow.backends.simulator.fixed_point.agreement import Agreement
from npuflow.backends.simulator.fixed_point.quantized import rounded_weights
from npuflow.backends.simulator.fixed_point.ranges import Grid
from npuflow.backends.simulator.fusion import Group
from npuflow.basics.progress import Event, Progress
from npuflow.chips.widths import INT16
from npuflow.ir.builder import Builder, namer_for
from npuflow.ir.graph import Graph, Node
from npuflow.ir.runtime import Feed, Session

_NO_ROUNDING = 4096.0  # this much finer than the layer's own step
_NO_CLIPPING = 1e30

Distance = Callable[[Feed, Feed, Feed], float]
"""How far the result has moved, from a sample and from the NPU's exact and rounded outputs for it."""


def output_error(_: Feed, exact: Feed, rounded: Feed) -> float:
    """The noise of each output as a share of its signal, summed."""
    shares = []
    for name, values in exact.items():
        agreement = Agreement()
        agreement.add(values, rounded[name])
        shares.append(agreement.noise / agreement.signal if agreement.signal else 0)
    return sum(shares)


class _Switchboard:
    """One session in which each pass can be rounded or not, because its steps and weights are inputs."""

    def __init__(self, graph: Graph, groups: list[Group], grids: Mapping[str, Grid], bits: BitPlan) -> None:
        self._off: Feed = {}
        self._on: dict[Node, Feed] = defaultdict(dict)
        self._build = Builder(namer_for(graph), graph.opset, "switch", "switch")
        owner = {node: group[0] for group in groups for node in group}
        for node in graph.nodes:
            inputs = list(node.inputs)
            if (weights := rounded_weights(graph, node, bits)) is not None:
                inputs[1] = self._switch(owner[node], graph.constants[node.inputs[1]], weights)
            # An output's own rounding is left out: it is set by the output width, not by a layer's.
            stored = node.output in grids and node.output not in graph.output_set
            outputs = (f"{node.output}::exact", *node.outputs[1:]) if stored else node.outputs
            self._build.nodes.append(replace(node, inputs=tuple(inputs), outputs=outputs))
            if stored:
                self._round(owner[node], outputs[0], grids[node.output], len(graph.static_shape(node.output)))
                self._build.finish(node.output)
        shapes = graph.shapes | {name: value.shape for name, value in self._off.items()}
        types = graph.types | dict.fromkeys(self._off, int(TensorProto.FLOAT))
        self._session = Session(
            replace(
                graph, nodes=self._build.nodes, inputs=[*graph.inputs, *self._off], shapes=shapes, types=types
            ).to_model()
        )

    @property
    def leaders(self) -> list[Node]:
        """The first node of each pass that rounds anything, in the network's order."""
        return list(self._on)

    def run(self, feed: Feed, rounded: Iterable[Node]) -> Feed:
        return self._session.run(
            feed | self._off | {name: value for node in rounded for name, value in self._on[node].items()}
        )

    def _switch(self, leader: Node, off: ArrayLike, on: ArrayLike) -> str:
        name = f"switch::{len(self._off)}"
        self._off[name] = np.asarray(off, np.float32)
        self._on[leader][name] = np.asarray(on, np.float32)
        return name

    def _round(self, leader: Node, source: str, grid: Grid, rank: int) -> None:
        steps = grid.steps.reshape((-1,) + (1,) * (rank - 2) if grid.steps.size > 1 else ())
        add = self._build.add
        whole = add("Round", add("Mul", source, self._switch(leader, _NO_ROUNDING / steps, 1 / steps)))
        bounds = self._switch(leader, -_NO_CLIPPING, -grid.limit - 1), self._switch(leader, _NO_CLIPPING, grid.limit)
        add("Mul", add("Clip", whole, *bounds), self._switch(leader, steps / _NO_ROUNDING, steps))


def layer_effects(
    estimate: Estimate,
    grids: Mapping[str, Grid],
    feeds: Sequence[Feed],
    distance: Distance,
    measurements: int,
    progress: Progress,
) -> dict[str, float]:
    """By the name of each pass's first node: its share of the damage. A stretch that was not split shares evenly."""
    board = _Switchboard(estimate.graph, estimate.groups, grids, estimate.bits)
    leaders = board.leaders
    exact = [board.run(feed, ()) for feed in feeds]
    effects: dict[tuple[int, int], float] = {}

    def measure(bounds: Iterable[int]) -> None:
        for start, end in pairwise(bounds):
            progress(Event("rank", "finding the layers that matter", len(effects), measurements // 2 + 2))
            effects[start, end] = sum(
                distance(feed, wanted, board.run(feed, leaders[start:end]))
                for feed, wanted in zip(feeds, exact, strict=True)
            )

    measure(sorted({len(leaders) * quarter // 4 for quarter in range(5)}))
    for _ in range((measurements - 4) // 2):
        stretches = [stretch for stretch in effects if stretch[1] - stretch[0] > 1 and effects[stretch]]
        if not stretches:
            break
        start, end = max(stretches, key=lambda stretch: effects[stretch])
        del effects[start, end]
        measure((start, (start + end) // 2, end))
    total = sum(effects.values()) or 1.0
    return {
        node.name: effect / total / (end - start)
        for (start, end), effect in effects.items()
        for node in leaders[start:end]
    }


def ranked_by_worth(narrow: Estimate, effects: Mapping[str, float]) -> list[tuple[str, float]]:
    """The passes by their effect for the time that 16 bits would cost them, each with that time in milliseconds."""
    wide = estimate_graph(narrow.graph, narrow.chip, INT16)
    least = 1e-3 * narrow.latency_ms  # so that a tiny layer does not lead for no effect at all
    extra = {
        node.name: wide.costs[node].time_ms - cost.time_ms for node, cost in narrow.costs.items() if node in wide.costs
    }
    ranked = sorted(effects, key=lambda name: -effects[name] / (max(extra.get(name, 0), 0) + least or 1))
    return [(name, extra.get(name, 0)) for name in ranked]


def widening_steps(narrow: Estimate, effects: Mapping[str, float]) -> list[tuple[str, ...]]:
    """Ever longer lists of layers to widen, each adding a further share of the 8-bit time."""
    ranked = ranked_by_worth(narrow, effects)
    spent = list(accumulate(extra for _, extra in ranked))
    shares = (0.03, 0.07, 0.12, 0.2, 0.3, 0.42, 0.6, 0.9)
    counts = {max(1, sum(time <= share * narrow.latency_ms for time in spent)) for share in shares}
    return [tuple(name for name, _ in ranked[:count]) for count in sorted(counts) if count <= len(ranked)]
