"""The graph work that `check`, `prepare` and `compile` share."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from onnx import ModelProto
from onnx.reference import ReferenceEvaluator

from npuflow.errors import NpuflowError, one_line
from npuflow.graph import front
from npuflow.graph.cut import Halves, cut_at, cut_off
from npuflow.graph.floats import refuse_quantized
from npuflow.graph.heads import decode_head, host_nodes
from npuflow.graph.inputs import fix_input_shapes
from npuflow.graph.ir import Graph
from npuflow.graph.legalize import Legalized, legalize, simplifier_failed
from npuflow.graph.load import load_model
from npuflow.graph.rewrites.driver import rewrite_graph
from npuflow.graph.runtime import CannotRunError, Feed, Session, first_difference, random_feed
from npuflow.options import GraphOptions
from npuflow.pipeline.exporting import as_onnx
from npuflow.progress import Event, Progress
from npuflow.report import Finding, Preparation, Rewrite
from npuflow.simulator.placement import judge, place
from npuflow.simulator.rules.table import OPERATORS
from npuflow.sources import Source
from npuflow.targets import Chip
from npuflow.text import listing

_HALF_TOLERANCE = 3e-2
_REFERENCE_MACS = 5e7  # ONNX's own evaluator is too slow for more


@dataclass
class Prepared:
    whole: Graph
    """Before any cut."""
    halves: Halves | None
    preparation: Preparation
    rewrites: list[Rewrite]
    findings: list[Finding]
    adapters: list[front.Adapter] = field(default_factory=list)

    @property
    def npu(self) -> Graph:
        return self.halves.npu if self.halves else self.whole


class Preparer:
    """Loads and legalizes a model once, then fits it to any number of chips."""

    def __init__(self, source: Source, options: GraphOptions, progress: Progress) -> None:
        self._label = source.label
        self._options = options
        self._progress = progress
        with as_onnx(source, options, progress) as (path, self._export_steps):
            progress(Event("prepare", "loading"))
            self._original = self._load(path)
        progress(Event("prepare", "simplifying"))
        self._legal = self._legalize(simplify=True)

    def unverified(self, chip: Chip) -> Prepared:
        """Each rewrite is still checked by itself; only the run of the whole model is left out."""
        options = self._options
        graph = self._legal.graph
        steps = [*self._export_steps, *self._legal.steps]
        rewrites = list(self._legal.rewrites)
        adapters = []
        if options.channels_first and (turned := front.channel_last_inputs(graph)):
            graph, adapt = front.make_channels_first(graph)
            adapters.append(adapt)
            steps.append(f"Changed {listing(turned)} to NCHW")
        if options.embed_norm:
            graph, adapt = front.embed_normalization(graph, options)
            adapters.append(adapt)
            steps.append("Put the normalization into the model")
        if options.rewrite:
            graph, applied = fit_to_chip(graph, chip)
            rewrites += applied
        halves = _cut(graph, chip, options)
        npu = halves.npu if halves else graph
        preparation = Preparation(
            steps=steps,
            inputs={name: list(npu.shape(name) or ()) for name in npu.inputs},
            outputs={name: list(npu.shape(name) or ()) for name in npu.outputs},
        )
        return Prepared(graph, halves, preparation, rewrites, list(self._legal.findings), adapters)

    def verified(self, chip: Chip) -> Prepared:
        prepared = self.unverified(chip)
        self._progress(Event("prepare", "comparing results"))
        try:
            moved = self._difference(prepared)
            if moved:
                self._legal = self._legalize(simplify=False)
                self._legal.findings.append(simplifier_failed(moved))
                prepared = self.unverified(chip)
                moved = self._difference(prepared)
        except CannotRunError as error:
            prepared.findings.append(_not_verified(error))
            return prepared
        if moved:
            raise NpuflowError(
                f"Preparing {self._label} changed its results: {moved}. Nothing was written. "
                "Try --no-rewrite, or export it in float32 at opset 18 or lower."
            )
        prepared.preparation.verified = True
        return prepared

    def _load(self, path: Path) -> ModelProto:
        model = load_model(path)
        refuse_quantized(model, self._label)
        self._export_steps += fix_input_shapes(model, self._options.input_shape, self._label)
        return model

    def _legalize(self, *, simplify: bool) -> Legalized:
        copy = ModelProto()
        copy.CopyFrom(self._original)
        return legalize(copy, self._label, simplify=simplify)

    def _difference(self, prepared: Prepared) -> str | None:
        feed = original_feed = random_feed(prepared.whole)
        for adapt in reversed(prepared.adapters):
            original_feed = adapt(original_feed)
        expected = self._run_original(original_feed)
        try:
            results = Session(prepared.npu.to_model()).run(feed)
            if prepared.halves:
                results = Session(prepared.halves.tail.to_model()).run(feed | results)
        except CannotRunError as error:
            return f"the prepared model does not run ({error})"
        return first_difference(expected, results, _HALF_TOLERANCE if self._legal.half_precision else 1e-4)

    def _run_original(self, feed: Feed) -> Feed:
        model = self._original
        types = {value.name: value.type.tensor_type.elem_type for value in model.graph.input}
        declared = Graph([], list(types), [], {}, {}, types, {})
        feed = {name: feed[name].astype(declared.dtype(name)) for name in types}
        try:
            return Session(model).run(feed)
        except CannotRunError as refusal:
            graph = self._legal.graph
            if sum(map(graph.macs, graph.nodes)) > _REFERENCE_MACS or any(node.domain for node in graph.nodes):
                raise
            try:  # it knows opsets and types that onnxruntime does not yet
                results: Any = ReferenceEvaluator(model).run(None, feed)
            except Exception:
                raise refusal from None
            return dict(zip((value.name for value in model.graph.output), results, strict=True))


def fit_to_chip(graph: Graph, chip: Chip) -> tuple[Graph, list[Rewrite]]:
    def documented(op: str) -> bool:
        support = OPERATORS.get(op, {}).get(chip.number)
        return support is not None and support.evidence == "documented"

    return rewrite_graph(graph, lambda part, node: judge(part, node, chip).on_npu, documented, decode_head(graph))


def auto_cut(graph: Graph, chip: Chip) -> Halves | None:
    host = host_nodes(graph, [node for node, verdict in place(graph, chip).items() if not verdict.on_npu])
    return cut_off(graph, host) if host else None


def _cut(graph: Graph, chip: Chip, options: GraphOptions) -> Halves | None:
    if options.cut is None:
        return None
    return auto_cut(graph, chip) if options.cut == "auto" else cut_at(graph, options.cut)


def _not_verified(error: CannotRunError) -> Finding:
    return Finding(
        id="not-verified",
        severity="warning",
        message=f"onnxruntime cannot run the model, so its results were not compared: {one_line(error, 160)}",
        fix="Compare the prepared model with the original in your own runtime.",
    )


def write_models(prepared: Prepared, folder: Path, name: str) -> dict[str, str]:
    """Write the NPU model and its tail, and return them as artifacts."""
    graphs = {"model": (f"{name}.prepared.onnx", prepared.npu)}
    if prepared.halves:
        graphs["tail"] = f"{name}.tail.onnx", prepared.halves.tail
    for file, graph in graphs.values():
        (folder / file).write_bytes(graph.to_model().SerializeToString())
    return {role: file for role, (file, _) in graphs.items()}
