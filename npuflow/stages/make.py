"""The stages that make a result, in order: search if asked, prepare and calibrate, a backend, and score."""

import shutil
from contextlib import ExitStack
from pathlib import Path

from npuflow.backends.base import JOB_FOLDER, Backend, FinishedModel
from npuflow.backends.simulator.backend import SimulatorBackend
from npuflow.backends.toolchain.backend import ToolchainBackend
from npuflow.backends.toolchain.interface import Toolchain
from npuflow.graph.prepared import write_models
from npuflow.progress import Event, Progress
from npuflow.report import Report
from npuflow.request import Request
from npuflow.stages.auto.search import search_settings
from npuflow.stages.auto.shortlist import Shortlist
from npuflow.stages.recognize import write_description
from npuflow.stages.score import score_into
from npuflow.stages.scoring_sets import (
    unlabelled_set,
)
from npuflow.stages.staging import Staged, Stager
from npuflow.store.input_log import InputLog
from npuflow.tasks.pictures import PICTURES


def make(request: Request, toolchain: Toolchain | None, folder: Path, progress: Progress) -> tuple[Report, InputLog]:
    """Write the results into `folder`, and return their report with the log of what was read."""
    inputs = InputLog()
    inputs.watch(request.nefs)
    backend: Backend = ToolchainBackend(toolchain, request.options) if toolchain else SimulatorBackend()
    with ExitStack() as open_files:
        stagers = [Stager(model, request.chip, inputs, open_files, progress) for model in request.models]
        searches = [
            search_settings(stager, folder / "search", progress) if stager.model.options.auto else None
            for stager in stagers
        ]
        while True:
            report = _build_and_score(request, stagers, searches, backend, folder, inputs, progress)
            runs = zip(searches, report.runs or [report], strict=False)
            again = [search.judge(run) for search, run in runs if search]
            if not any(again):
                break
            progress(Event("auto", "That build missed the aim, so the next candidate is built.", notice=True))
            shutil.rmtree(folder)
            folder.mkdir()
    if "job" not in report.artifacts:
        shutil.rmtree(folder / JOB_FOLDER, ignore_errors=True)
    return report, inputs


def _build_and_score(
    request: Request,
    stagers: list[Stager],
    searches: list[Shortlist | None],
    backend: Backend,
    folder: Path,
    inputs: InputLog,
    progress: Progress,
) -> Report:
    staged = []
    for index, (stager, search) in enumerate(zip(stagers, searches, strict=True)):
        item = stager.stage(
            search.settings if search else {}, folder / JOB_FOLDER / "calibration" / str(index), slow=backend.is_slow
        )
        item.model.artifacts = write_models(item.model.prepared, folder, stager.model.name) | write_description(
            item.host, folder
        )
        item.labelled = item.labelled.half(1) if search and item.labelled else item.labelled
        staged.append(item)
    report = backend.build(request, [item.model for item in staged], folder, progress)
    for item, run in zip(staged, report.runs or [report], strict=False):
        score_model(item, run, backend, folder, inputs, progress)
        if report.runs and PICTURES in run.artifacts:
            report.artifacts[PICTURES] = PICTURES
    return report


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
