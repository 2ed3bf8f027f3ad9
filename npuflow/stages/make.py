"""The stages that make a result, in order: prepare, recognize, calibrate, a backend, and score."""

import shutil
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from npuflow.backends.base import JOB_FOLDER, Backend, FinishedModel, StagedModel
from npuflow.backends.simulator.backend import SimulatorBackend
from npuflow.backends.simulator.estimate import estimate_graph
from npuflow.backends.toolchain.backend import ToolchainBackend
from npuflow.backends.toolchain.interface import Toolchain
from npuflow.calibration.samples import count_to_hold_out, stage_samples
from npuflow.calibration.source import SampleSource
from npuflow.graph.prepared import write_models
from npuflow.options import CalibrationOptions, GraphOptions, ScoreOptions
from npuflow.progress import Event, Progress
from npuflow.report import Report
from npuflow.request import Request
from npuflow.stages.prepare import Preparer
from npuflow.stages.recognize import HostSide, learn_host_side, preprocessing_of, write_description
from npuflow.stages.score import score_into
from npuflow.stages.scoring_sets import (
    TOOLCHAIN_SAMPLES,
    LabelledData,
    agreement_limit,
    calibration_digests,
    read_labelled,
    unlabelled_set,
)
from npuflow.store.input_log import InputLog
from npuflow.tasks.pictures import PICTURES


@dataclass
class Staged:
    model: StagedModel
    host: HostSide
    labelled: LabelledData | None


def make(request: Request, toolchain: Toolchain | None, folder: Path, progress: Progress) -> tuple[Report, InputLog]:
    """Write the results into `folder`, and return their report with the log of what was read."""
    inputs = InputLog()
    inputs.watch(request.nefs)
    backend: Backend = ToolchainBackend(toolchain, request.options) if toolchain else SimulatorBackend()
    with ExitStack() as open_files:
        staged = [
            stage_model(request, index, backend, folder, inputs, open_files, progress)
            for index in range(len(request.models))
        ]
        report = backend.build(request, [item.model for item in staged], folder, progress)
        for item, run in zip(staged, report.runs or [report], strict=False):
            score_model(item, run, backend, folder, inputs, progress)
            if report.runs and PICTURES in run.artifacts:
                report.artifacts[PICTURES] = PICTURES
    if "job" not in report.artifacts:
        shutil.rmtree(folder / JOB_FOLDER, ignore_errors=True)
    return report, inputs


def stage_model(
    request: Request,
    index: int,
    backend: Backend,
    folder: Path,
    inputs: InputLog,
    open_files: ExitStack,
    progress: Progress,
) -> Staged:
    model = request.models[index]
    options = model.options
    progress(Event("prepare", model.source.label))
    prepared = Preparer(model.source, options.only(GraphOptions), inputs, progress).verified(request.chip)
    estimate = estimate_graph(prepared.npu, request.chip, model.widths)

    calibration = options.only(CalibrationOptions)
    preprocessing = preprocessing_of(prepared, calibration)
    source = open_files.enter_context(closing(SampleSource(prepared.takes, calibration, preprocessing, inputs)))
    scoring = options.only(ScoreOptions)
    host = learn_host_side(model.name, prepared, source, scoring, inputs)
    most = scoring.score_samples or (TOOLCHAIN_SAMPLES if backend.is_slow else None)
    labelled = read_labelled(host, scoring.data, most, inputs) if scoring.data else None

    for_agreement = agreement_limit(host, scoring, slow=backend.is_slow) if options.calib else None
    measures_snr = not backend.is_slow or options.min_snr is not None
    held_out = (
        count_to_hold_out(len(source), options.max_samples, for_agreement) if for_agreement or measures_snr else 0
    )
    staging = folder / JOB_FOLDER / "calibration" / str(index)
    samples = stage_samples(source, prepared.npu, prepared.head, calibration, staging, held_out, progress)
    host.processing.description["calibration_images"] = calibration_digests(samples, inputs)
    artifacts = write_models(prepared, folder, model.name) | write_description(host, folder)
    return Staged(
        StagedModel(model, prepared, estimate, samples, artifacts, host.processing.task is not None), host, labelled
    )


def score_model(
    staged: Staged, report: Report, backend: Backend, folder: Path, inputs: InputLog, progress: Progress
) -> None:
    host = staged.host
    samples = staged.model.samples
    report.task = host.recognition.task
    report.preprocessing = [] if samples.source.arrays_as_given else host.preprocessing
    if report.status == "failed":
        return
    if report.task is None:
        report.findings += filter(None, [host.recognition.why_not])
        return
    if staged.labelled:
        scoring_set = staged.labelled.samples
        report.findings += staged.labelled.findings(host.processing.description["calibration_images"], inputs)
    elif samples.summary.synthetic:
        return
    else:
        scoring_set = unlabelled_set(samples, samples.held_out, inputs)
    if runner := backend.runner(FinishedModel(folder, report, host.processing, host.float_model), progress):
        score_into(
            report,
            host,
            scoring_set,
            runner,
            backend.name,
            folder,
            inputs,
            staged.model.request.options.cache,
            progress,
        )
