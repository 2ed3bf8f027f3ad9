"""What a rewrite costs in 8-bit fixed point, judged on random data because no samples are at hand."""

import hashlib
import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

import numpy as np

from npuflow.ir.builder import Builder, namer_for
from npuflow.ir.graph import Array, Graph, Node
from npuflow.ir.operators import Trait
from npuflow.ir.runtime import Feed, Session

MOST_LOSS_DB = 6.0  # one bit
_AMPLE_DB = 36.0  # about what one 8-bit layer keeps, so a loss above this level does not show
_NO_ERROR_DB = 150.0
_SPREADS = (0.25, 2.0, 16.0)
_LIMIT = 127
_VALUES_WANTED = 2048  # a small result is drawn several times, or chance would decide
_MOST_DRAWS = 32
_FEW_VALUES = 16  # bounds, axes and pads are no longer than this; weights are
_SCALES_WITH_INPUT = Trait.WINDOWED | Trait.RESIZES


@dataclass(frozen=True)
class Cost:
    """The SNR of the original and of its rewrite, at the input scale where the rewrite loses most."""

    before_db: float
    after_db: float

    @property
    def loss_db(self) -> float:
        return max(0.0, self.before_db - self.after_db)

    @property
    def too_high(self) -> bool:
        return self.loss_db > MOST_LOSS_DB and self.after_db < _AMPLE_DB


class RoundingTest:
    """Remembers its answers, because a network repeats its blocks."""

    def __init__(self) -> None:
        self._costs: dict[tuple[bytes, bytes], Cost] = {}

    def cost(self, old: Graph, new: Graph) -> Cost | None:
        """None where the old nodes only move values, which any exact form does without arithmetic."""
        if all(node.has(Trait.MOVES) or node.op == "Concat" for node in old.nodes):
            return None
        key = _signature(old), _signature(new)
        if key not in self._costs:
            self._costs[key] = _measure(old, new)
        return self._costs[key]


def snr_db(pairs: Iterable[tuple[Array, Array]]) -> float:
    """Over pairs of wanted and actual values. Where the wanted value is not finite, nothing counts."""
    signal = 0.0
    noise = 0.0
    for wanted, actual in pairs:
        finite = np.isfinite(wanted)
        reference = wanted[finite].astype(np.float64)
        signal += float(np.square(reference).sum())
        noise += float(np.square(np.nan_to_num(actual[finite], posinf=0, neginf=0) - reference).sum())
    if not noise:
        return _NO_ERROR_DB
    return min(_NO_ERROR_DB, 10 * math.log10(signal / noise)) if signal else -_NO_ERROR_DB


def _measure(old: Graph, new: Graph) -> Cost:
    """The original would run in float on the CPU, so only its inputs and outputs are rounded."""
    exact = Session(old.to_model())
    on_cpu = Session(_rounding(old, old.outputs).to_model())
    on_npu = Session(_rounding(_with_rounded_weights(new), _stored(new)).to_model())
    random = np.random.default_rng(0)
    count = min(_MOST_DRAWS, math.ceil(_VALUES_WANTED / max(1, sum(map(old.size, old.outputs)))))
    draws = [
        {name: random.standard_normal(shape, np.float32) for name, shape in old.input_shapes.items()}
        for _ in range(count)
    ]
    costs = []
    for spread in (1.0,) if all(node.has(_SCALES_WITH_INPUT) for node in old.nodes) else _SPREADS:
        feeds = [{name: values * spread for name, values in draw.items()} for draw in draws]
        wanted = list(exact.run_all(feeds))
        if any(np.isnan(values).any() for values in wanted[0].values()):  # such as a root, which takes no negatives
            feeds = [{name: np.abs(values) for name, values in feed.items()} for feed in feeds]
            wanted = list(exact.run_all(feeds))
        costs.append(Cost(_agreement(wanted, on_cpu.run_all(feeds)), _agreement(wanted, on_npu.run_all(feeds))))
    return max(costs, key=lambda cost: (cost.too_high, cost.loss_db))


def _agreement(wanted: list[Feed], actual: Iterable[Feed]) -> float:
    return snr_db((one[name], other[name]) for one, other in zip(wanted, actual, strict=True) for name in one)


def _stored(graph: Graph) -> set[str]:
    """The tensors that the chip rounds. It applies an activation before it stores the result of a pass."""

    def is_stored(node: Node) -> bool:
        reader = graph.sole_consumer(node.output)
        fused = node.has(Trait.LEADS_PASS) and reader is not None and reader.has(Trait.ACTIVATION)
        return not fused and not node.has(Trait.SELECTS)

    return {node.output for node in graph.nodes if is_stored(node)} | graph.output_set


def _with_rounded_weights(graph: Graph) -> Graph:
    constants = dict(graph.constants)
    for name in {node.input(1) for node in graph.nodes if node.op == "Conv"} & constants.keys():
        weights = constants[name]
        steps = np.maximum(np.abs(weights).max(axis=tuple(range(1, weights.ndim)), keepdims=True), 1e-30) / _LIMIT
        constants[name] = np.asarray(np.rint(weights / steps) * steps, weights.dtype)
    return replace(graph, constants=constants)


def _rounding(graph: Graph, tensors: Collection[str]) -> Graph:
    """The graph with its inputs and these tensors rounded to 8 bits, each over the range that it has in that run."""
    namer = namer_for(graph)
    build = Builder(namer, graph.opset, "fixed", "fixed")

    def rounded(source: str) -> str:
        magnitude = build.add("Abs", source)
        # A division by zero must not set the range: the chip would clip it.
        finite = build.add("Where", build.add("Less", magnitude, build.constant(np.inf)), magnitude, build.constant(0))
        peak = build.add("Max", build.add("ReduceMax", finite, keepdims=0), build.constant(1e-30))
        step = build.add("Div", peak, build.constant(_LIMIT))
        return build.add("Mul", build.clip(build.add("Round", build.add("Div", source, step)), -_LIMIT, _LIMIT), step)

    renamed = {name: rounded(name) for name in graph.inputs}
    for node in graph.nodes:
        build.nodes.append(replace(node, inputs=tuple(renamed.get(name, name) for name in node.inputs)))
        raw = {name: namer.fresh(f"{name}_raw") for name in node.outputs if name in tensors}
        build.nodes[-1] = replace(build.nodes[-1], outputs=tuple(raw.get(name, name) for name in node.outputs))
        for name, source in raw.items():
            rounded(source)
            build.finish(name)
    return replace(graph, nodes=build.nodes, constants=graph.constants | build.constants)


def _signature(graph: Graph) -> bytes:
    """Equal for graphs that differ only in their names, and in the details of weights of the same magnitude."""
    numbers = {name: index for index, name in enumerate([*graph.inputs, *graph.constants, *graph.producers])}
    wiring = [(node.op, [numbers.get(name) for name in node.inputs]) for node in graph.nodes]
    digest = hashlib.sha256(repr((wiring, [graph.shape(name) for name in numbers])).encode())
    for node in graph.nodes:
        digest.update(b"".join(attribute.SerializeToString() for attribute in node.attributes))
    for values in graph.constants.values():
        magnitude = np.frexp(np.abs(values).max(initial=0))[1]
        digest.update((magnitude if values.size > _FEW_VALUES else values).tobytes())
    return digest.digest()
