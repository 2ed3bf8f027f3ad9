"""The prepare stage: the graph work that `check`, `prepare` and `compile` share."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from onnx import ModelProto
from onnx.reference import ReferenceEvaluator

from npuflow.chips import Chip
from npuflow.errors import NpuflowError, one_line
from npuflow.findings.model import OUTPUTS_DECIDED_BY_ROUNDING, PREPARATION_NOT_VERIFIED, SIMPLIFIER_FAILED
from npuflow.graph.cut import Halves, auto_cut, cut_at, cut_front
from npuflow.graph.floats import refuse_quantized
from npuflow.graph.input_changes import channel_last_inputs, embed_normalization, make_channels_first
from npuflow.graph.inputs import fix_input_shapes, forget_inner_shapes
from npuflow.graph.legalize import Legalized, legalize
from npuflow.graph.load import load_model
from npuflow.graph.old_forms import restate_old_forms
from npuflow.graph.pins import pin_inputs
from npuflow.graph.prepared import Prepared
from npuflow.graph.rewrites.driver import rewrite_graph
from npuflow.ir.equivalence import Comparison, MisdeclaredShapeError, compare_results, run_as_declared
from npuflow.ir.graph import Graph
from npuflow.ir.runtime import CannotRunError, Feed, Session, random_feed
from npuflow.options import GraphOptions
from npuflow.progress import Event, Progress
from npuflow.report import Preparation
from npuflow.sources import Source
from npuflow.stages.export import as_onnx
from npuflow.store.input_log import InputLog
from npuflow.text import listing

_HALF_TOLERANCE = 3e-2
_REFERENCE_MACS = 5e7  # ONNX's own evaluator is too slow for more


class Preparer:
    """Loads and legalizes a model once, then fits it to any number of chips."""

    def __init__(self, source: Source, options: GraphOptions, inputs: InputLog, progress: Progress) -> None:
        self._label = source.label
        self._options = options
        self._progress = progress
        with as_onnx(source, options, inputs, progress) as (path, self._export_steps):
            progress(Event("prepare", "loading"))
            self._original = self._load(path, inputs if source.kind == "onnx" else InputLog())
        progress(Event("prepare", "simplifying"))
        self._legal = self._legalize(simplify=True)

    def unverified(self, chip: Chip) -> Prepared:
        """Each rewrite is still checked by itself; only the run of the whole model is left out."""
        options = self._options
        graph = self._legal.graph
        steps = [*self._export_steps, *self._legal.steps]
        rewrites = list(self._legal.rewrites)
        adapters = []
        if options.channels_first and (turned := channel_last_inputs(graph)):
            graph, adapt = make_channels_first(graph)
            adapters.append(adapt)
            steps.append(f"Changed {listing(turned)} to NCHW")
        if options.embed_norm:
            graph, adapt = embed_normalization(graph, options)
            adapters.append(adapt)
            steps.append("Put the normalization into the model")
        if options.rewrite:
            graph, applied = rewrite_graph(graph, chip)
            rewrites += applied
        halves = _cut(graph, chip, options)
        npu = halves.npu if halves else graph
        head, npu = cut_front(npu, chip, options.cut_front) if options.cut_front else (None, npu)
        preparation = Preparation(
            steps=steps,
            inputs={name: list(npu.shape(name) or ()) for name in npu.inputs},
            outputs={name: list(npu.shape(name) or ()) for name in npu.outputs},
        )
        return Prepared(
            graph,
            npu,
            head,
            halves.tail if halves else None,
            preparation,
            rewrites,
            list(self._legal.findings),
            adapters,
            self._legal.graph.metadata,
        )

    def verified(self, chip: Chip) -> Prepared:
        prepared = self.unverified(chip)
        self._progress(Event("prepare", "comparing results"))
        try:
            comparison = self._compare(prepared)
            if moved := comparison.difference:
                self._legal = self._legalize(simplify=False)
                self._legal.findings.append(SIMPLIFIER_FAILED.finding(cause=moved))
                prepared = self.unverified(chip)
                comparison = self._compare(prepared)
        except CannotRunError as error:
            prepared.findings.append(PREPARATION_NOT_VERIFIED.finding(cause=one_line(error, 160)))
            return prepared
        if moved := comparison.difference:
            raise NpuflowError(
                f"Preparing {self._label} changed its results: {moved}. Nothing was written. "
                "Try --no-rewrite, or export it in float32 at opset 18 or lower."
            )
        if comparison.undecided:
            prepared.findings.append(OUTPUTS_DECIDED_BY_ROUNDING.finding(outputs=listing(comparison.undecided)))
        else:
            prepared.preparation.verified = True
        return prepared

    def _load(self, path: Path, inputs: InputLog) -> ModelProto:
        model = load_model(path, inputs)
        refuse_quantized(model, self._label)
        options = self._options
        self._export_steps += pin_inputs(model, options.pin, options.input_shape, self._label)
        shapes = {name: shape for name, shape in options.input_shape.items() if name not in options.pin}
        self._export_steps += fix_input_shapes(model, shapes, self._label)
        return model

    def _legalize(self, *, simplify: bool) -> Legalized:
        copy = ModelProto()
        copy.CopyFrom(self._original)
        return legalize(copy, self._label, simplify=simplify)

    def _compare(self, prepared: Prepared) -> Comparison:
        feed = original_feed = random_feed(prepared.whole)
        for adapt in reversed(prepared.adapters):
            original_feed = adapt(original_feed)
        types = {value.name: value.type.tensor_type.elem_type for value in self._original.graph.input}
        declared = Graph([], list(types), [], {}, {}, types, {})
        original_feed = {name: original_feed[name].astype(declared.dtype(name)) for name in types}
        original, expected = self._run_original(original_feed)
        try:
            results = dict(feed)
            for part in filter(None, (prepared.head, prepared.npu, prepared.tail)):
                results |= run_as_declared(part, results)
        except CannotRunError as error:
            return Comparison(f"the prepared model does not run ({error})")
        except MisdeclaredShapeError as error:
            return Comparison(str(error))
        tolerance = _HALF_TOLERANCE if self._legal.half_precision else 1e-4
        return compare_results(original, original_feed, expected, results, tolerance)

    def _run_original(self, feed: Feed) -> tuple[ModelProto, Feed]:
        """The file as it is, wherever it runs; otherwise with its old forms restated."""
        with suppress(CannotRunError):
            return self._original, Session(self._original).run(feed)
        model = ModelProto()
        model.CopyFrom(self._original)
        forget_inner_shapes(model)
        restate_old_forms(model)
        try:
            return model, Session(model).run(feed)
        except CannotRunError as refusal:
            graph = self._legal.graph
            if sum(map(graph.macs, graph.nodes)) > _REFERENCE_MACS or any(node.domain for node in graph.nodes):
                raise
            try:  # it knows opsets and types that onnxruntime does not yet
                results: Any = ReferenceEvaluator(model).run(None, feed)
            except Exception:
                raise refusal from None
            return model, dict(zip((value.name for value in model.graph.output), results, strict=True))


def _cut(graph: Graph, chip: Chip, options: GraphOptions) -> Halves | None:
    if options.cut is None:
        return None
    return auto_cut(graph, chip) if options.cut == "auto" else cut_at(graph, options.cut)
