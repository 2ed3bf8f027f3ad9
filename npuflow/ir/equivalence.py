"""Compare whole models: with room for their own float32 rounding, and against the shapes that they declare."""

from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, helper

from npuflow.basics.errors import NpuflowError
from npuflow.basics.text import dimensions
from npuflow.ir.builder import namer_for
from npuflow.ir.graph import STANDARD_DOMAINS, Array, Graph, all_graphs
from npuflow.ir.names import Namer
from npuflow.ir.runtime import CannotRunError, Feed, Session, first_difference

# Runtimes round these differently. Plain arithmetic is left alone, because it also computes sizes and indices.
_ROUNDED = (
    *("Conv", "ConvTranspose", "Gemm", "MatMul", "AveragePool", "GlobalAveragePool", "Sigmoid", "Softmax", "Tanh"),
    *("BatchNormalization", "InstanceNormalization", "LayerNormalization"),
)
_SCORES = ("Sigmoid", "Softmax")  # a score errs by steps of 1, however small it is itself
_ROUNDING = 2.0**-22  # two steps of float32
_TRIALS = 4
_MARGIN = 4  # a few trials do not find the largest move
_JUMP = 0.01  # a move beyond this share of the largest value is a changed decision, as in a TopK


class MisdeclaredShapeError(NpuflowError):
    """A tensor ran with another shape than the graph states, so limits and times were judged wrongly."""


@dataclass(frozen=True)
class Comparison:
    difference: str | None
    undecided: list[str] = field(default_factory=list)
    """Outputs that rounding alone changes beyond recognition, so that they could not be compared."""


def compare_results(model: ModelProto, feed: Feed, expected: Feed, actual: Feed, tolerance: float) -> Comparison:
    """Results that are further apart than `tolerance` still agree if rounding moves those of `model` as far."""
    if not (difference := first_difference(expected, actual, tolerance)):
        return Comparison(None)
    try:
        plain, again = map(Session(model).run, [feed] * 2)
        # One after another, so that each trial draws the same seeded noise every time.
        trials = list(map(Session(_with_rounding_noise(model)).run, [feed] * _TRIALS))
    except CannotRunError:
        return Comparison(difference)
    if first_difference(plain, again, 0):  # randomness would pass for rounding
        return Comparison(difference)
    settled = dict(actual)
    undecided = []
    for name, wanted in expected.items():
        if name not in actual or not first_difference({name: wanted}, actual, tolerance):
            continue
        slack = _slack(plain[name], [trial[name] for trial in trials])
        if slack is None:
            undecided.append(name)
            settled[name] = wanted
        elif wanted.shape == actual[name].shape == slack.shape:
            settled[name] = np.where(_distance(wanted, actual[name]) <= slack, wanted, actual[name])
    return Comparison(first_difference(expected, settled, tolerance), undecided)


def _slack(plain: Array, trials: list[Array]) -> Array | None:
    """How far each value may move, or None when rounding decides most of them."""
    if any(trial.shape != plain.shape for trial in trials):
        return None
    moves = np.max([_distance(plain, trial) for trial in trials], axis=0)
    moves = np.where(np.isfinite(plain), moves, 0)
    largest = np.abs(plain[np.isfinite(plain)]).max(initial=0) if plain.dtype.kind == "f" else 0
    jumped = ~(moves <= _JUMP * largest)
    if not jumped.any():
        return np.full(plain.shape, _MARGIN * moves.max(initial=0))
    return None if jumped.mean() > 0.5 else np.where(jumped, np.inf, _MARGIN * moves)


def _distance(first: Array, second: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return np.asarray(np.abs(first.astype(np.float64) - second.astype(np.float64)))


def _with_rounding_noise(model: ModelProto) -> ModelProto:
    """A copy that rounds its sums and curves differently on every run."""
    noisy = deepcopy(model)
    del noisy.graph.node[:]
    namer = Namer(name for graph in all_graphs(model.graph) for node in graph.node for name in node.output)
    for seed, node in enumerate(model.graph.node):
        noisy.graph.node.append(node)
        if node.domain in STANDARD_DOMAINS and node.op_type in _ROUNDED:
            exact = namer.fresh(f"{node.output[0]}_exact")
            factor = namer.fresh(f"{node.output[0]}_rounding")
            noisy.graph.node[-1].output[0] = exact
            op, neutral = ("Add", 0.0) if node.op_type in _SCORES else ("Mul", 1.0)
            bounds: dict[str, Any] = {"low": neutral - _ROUNDING, "high": neutral + _ROUNDING, "seed": float(seed + 1)}
            noisy.graph.node.append(helper.make_node("RandomUniformLike", [exact], [factor], **bounds))
            noisy.graph.node.append(helper.make_node(op, [exact, factor], [node.output[0]]))
    return noisy


def run_as_declared(graph: Graph, feed: Feed) -> Feed:
    """Run the graph, and hold every tensor to the shape that the graph gives it."""
    model = graph.to_model()
    namer = namer_for(graph)
    probes = {name: namer.fresh(f"{name}_shape") for name in graph.producers if name in graph.shapes}
    for name, probe in probes.items():
        model.graph.node.append(helper.make_node("Shape", [name], [probe]))
        model.graph.output.append(helper.make_tensor_value_info(probe, TensorProto.INT64, None))
    results = Session(model).run(feed)
    for name, probe in probes.items():
        ran = results.pop(probe).tolist()
        declared = graph.shapes[name]
        if len(ran) != len(declared) or any(size not in (real, -1) for size, real in zip(declared, ran, strict=True)):
            raise MisdeclaredShapeError(
                f"tensor {name!r} is declared as {dimensions(declared)} and runs as {dimensions(ran)}"
            )
    return results
