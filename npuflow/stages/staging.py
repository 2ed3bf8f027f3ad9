"""The stages before a backend: prepare, recognize the task, and calibrate."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from npuflow.backends.base import StagedModel
from npuflow.backends.simulator.estimate import estimate_graph
from npuflow.calibration.samples import count_to_hold_out, stage_samples
from npuflow.calibration.source import SampleSource
from npuflow.chips import Chip
from npuflow.chips.widths import resolve_widths
from npuflow.graph.native import native
from npuflow.graph.prepared import Prepared
from npuflow.options import CalibrationOptions, GraphOptions, Options, ScoreOptions, TaskOptions
from npuflow.progress import Event, Progress
from npuflow.request import ModelRequest
from npuflow.stages.prepare import Preparer
from npuflow.stages.recognize import HostSide, learn_host_side, preprocessing_of
from npuflow.stages.scoring_sets import (
    TOOLCHAIN_SAMPLES,
    LabelledData,
    agreement_limit,
    calibration_digests,
    read_labelled,
)
from npuflow.store.input_log import InputLog

# The native helper keeps several times a model's size. Above this, calibration takes far longer than restarting it.
_HEAVY_WEIGHT_BYTES = 16 * 2**20


@dataclass
class Staged:
    model: StagedModel
    host: HostSide
    labelled: LabelledData | None


class Stager:
    """Loads a model once, and stages it under any number of settings."""

    def __init__(
        self, model: ModelRequest, chip: Chip, inputs: InputLog, open_files: ExitStack, progress: Progress
    ) -> None:
        self.model = model
        self.chip = chip
        self.inputs = inputs
        self._open_files = open_files
        self._progress = progress
        progress(Event("prepare", model.source.label))
        self.preparer = Preparer(model.source, model.options.only(GraphOptions), inputs, progress)

    def stage(self, changes: Mapping[str, Any], folder: Path, *, slow: bool) -> Staged:
        """Put the samples into `folder`. A `slow` backend scores few of them, and measures no SNR."""
        options = self.model.options.changed(changes) if changes else self.model.options
        model = replace(self.model, options=options, widths=resolve_widths(options, self.chip))
        prepared = self.preparer.varied(options.only(GraphOptions)).verified(self.chip)
        if sum(array.nbytes for array in prepared.npu.constants.values()) > _HEAVY_WEIGHT_BYTES:
            native.release()
        estimate = estimate_graph(prepared.npu, self.chip, model.widths)
        source, host = self.host_side(prepared, options)
        scoring = options.only(ScoreOptions)
        most = scoring.score_samples or (TOOLCHAIN_SAMPLES if slow else None)
        shares = 2 if options.auto else 1  # a search takes every other sample
        labelled = read_labelled(host, scoring.data, most and most * shares, self.inputs) if scoring.data else None

        # A slow backend sets aside as many as a quick one, so that both calibrate on the same samples.
        for_agreement = agreement_limit(host, scoring) if options.calib else None
        measures_snr = not slow or options.min_snr is not None
        held_out = count_to_hold_out(len(source), options.max_samples, for_agreement)
        if not for_agreement and not measures_snr:  # nothing needs them, so only spare files are set aside
            held_out = min(held_out, max(0, len(source) - options.max_samples))
        samples = stage_samples(
            source, prepared.npu, prepared.head, options.only(CalibrationOptions), folder, held_out, self._progress
        )
        if for_agreement:
            samples.keep_held_out(most or for_agreement)
        host.processing.description["calibration_images"] = calibration_digests(samples, self.inputs)
        return Staged(StagedModel(model, prepared, estimate, samples, {}, host.processing), host, labelled)

    def host_side(self, prepared: Prepared, options: Options) -> tuple[SampleSource, HostSide]:
        calibration = options.only(CalibrationOptions)
        source = SampleSource(prepared.takes, calibration, preprocessing_of(prepared, calibration), self.inputs)
        self._open_files.callback(source.close)
        return source, learn_host_side(self.model.name, prepared, source, options.only(TaskOptions), self.inputs)
