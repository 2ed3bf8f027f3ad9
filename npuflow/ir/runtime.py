"""Run models with onnxruntime, and decide whether two results are the same."""

import ctypes
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Protocol

import numpy as np
from onnx import ModelProto

from npuflow.basics.errors import NpuflowError, one_line
from npuflow.basics.parallel import map_ahead
from npuflow.ir.graph import Array, Graph

Feed = dict[str, Array]

RUNS_AT_ONCE = 2
"""One run leaves cores idle between its nodes, and each further one costs memory."""


class CannotRunError(NpuflowError):
    """onnxruntime refuses the model, as it does one with custom operators."""


class Runner(Protocol):
    """Takes named arrays and gives named arrays: float, fixed point, the toolchain's simulator, or a device."""

    def run_all(self, feeds: Iterable[Feed]) -> Iterator[Feed]:
        """One result for each feed. A runner that is slow to start may take every feed before it gives any result."""


class Session:
    def __init__(
        self, model: ModelProto | bytes, *, optimized: bool = False, keeps_memory: bool = True, last_first: bool = False
    ) -> None:
        """`optimized` lets onnxruntime rewrite the graph, which is faster, but could hide a fault from a check.

        Keeping memory from run to run is faster too, but adds up where many sessions are open at once.
        Nodes run in the graph's order. With `last_first`, the last node whose result no other reads runs first, after
        just the nodes that it needs, and so on backwards.
        """
        import onnxruntime  # `check` often runs nothing, and saves this import

        onnxruntime.set_default_logger_severity(3)  # some of its warnings pass by the session's own level
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.enable_cpu_mem_arena = keeps_memory
        options.enable_mem_pattern = False  # planning it doubles the memory of the first runs
        # Waiting threads would otherwise hold the cores that decode images, or that run a second build.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        if not last_first:
            options.execution_order = onnxruntime.ExecutionOrder.PRIORITY_BASED
        if not optimized:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        try:
            self._session = onnxruntime.InferenceSession(
                model if isinstance(model, bytes) else model.SerializeToString(),
                options,
                providers=["CPUExecutionProvider"],
                enable_fallback=False,
            )
        except Exception as error:  # its errors share no base class
            raise CannotRunError(_cause(error)) from error
        self._session._model_bytes = None  # a second copy of the weights, kept only to change providers
        self.inputs = [value.name for value in self._session.get_inputs()]
        self._outputs = [value.name for value in self._session.get_outputs()]

    def run(self, feed: Mapping[str, Array]) -> Feed:
        try:
            results = self._session.run(None, {name: feed[name] for name in self.inputs})
        except Exception as error:
            raise CannotRunError(_cause(error)) from error
        return dict(zip(self._outputs, results, strict=True))

    def run_all(self, feeds: Iterable[Feed]) -> Iterator[Feed]:
        return map_ahead(self.run, feeds, RUNS_AT_ONCE)


def release_freed_memory() -> None:
    """glibc keeps what finished threads and sessions have freed, and the next session cannot use most of it."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def _cause(error: Exception) -> str:
    return one_line(str(error).rpartition("Status Message: ")[2].rpartition(" : ")[2])


def random_feed(graph: Graph, *, spread: float | None = None) -> Feed:
    """Seeded inputs: like scaled pixels, or with `spread` signed and wide enough to pass every kink."""
    random = np.random.default_rng(0)
    feed = {}
    for name in graph.inputs:
        shape = graph.static_shape(name)
        values: Array
        if graph.dtype(name).kind in "iub":
            values = random.integers(0, 256 if graph.dtype(name) == np.uint8 else 2, shape)
        elif spread:
            values = random.standard_normal(shape, np.float32) * spread
        else:
            values = random.integers(0, 256, shape) / 256  # exact in half precision too
        feed[name] = np.asarray(values, graph.dtype(name))
    return feed


def first_difference(expected: Feed, actual: Feed, tolerance: float = 1e-4) -> str | None:
    """How the first output that moved differs, or None when all agree."""
    for name, wanted in expected.items():
        if name not in actual:
            return f"output {name!r} is gone"
        if not isinstance(wanted, np.ndarray) or wanted.dtype.kind in "OUS":
            continue
        if wanted.shape != actual[name].shape:
            return f"output {name!r} has shape {actual[name].shape}, not {wanted.shape}"
        if np.array_equal(wanted, actual[name]):
            continue
        old = wanted.astype(np.float64)
        new = actual[name].astype(np.float64)
        finite = old[np.isfinite(old)]
        typical = float(np.sqrt(np.mean(finite**2))) if finite.size else 0.0
        exact = wanted.dtype.kind != "f"
        close = old == new if exact else np.isclose(new, old, 10 * tolerance, tolerance * typical, equal_nan=True)
        # Rounding can flip a near tie in an ArgMax, so a few integers may differ.
        if np.count_nonzero(~close) > (0.01 * close.size if exact else 0):
            with np.errstate(invalid="ignore"):
                worst = np.nan_to_num(np.abs(new - old)[~close], nan=np.inf).max()
            return f"output {name!r} moved by up to {worst:.3g}, where a typical value is {typical:.3g}"
    return None
