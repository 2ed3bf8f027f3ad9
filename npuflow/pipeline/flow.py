"""The flow of a compile: prepare, calibrate, then the toolchain or the simulator."""

import shutil
from pathlib import Path

from npuflow.calibration.samples import stage_samples
from npuflow.errors import InputError, ToolchainUnavailableError
from npuflow.pipeline.batching import combine_reports
from npuflow.pipeline.preparing import Preparer, write_models
from npuflow.pipeline.request import ModelRequest, Request
from npuflow.pipeline.simulating import Staged, simulate
from npuflow.pipeline.toolchain_flow import JOB_FOLDER, run_toolchain
from npuflow.progress import Event, Progress
from npuflow.report import Finding, Report
from npuflow.review.findings import review
from npuflow.simulator.estimate import estimate
from npuflow.targets import Chip
from npuflow.toolchain.place import Place
from npuflow.toolchain.secret import MODES, load_secret


def run_flow(request: Request, place: Place | None, folder: Path, progress: Progress) -> Report:
    """Write the results into `folder`, and return their report."""
    options = request.options
    if place is None and (request.nefs or options.encrypt):
        kind = InputError if options.backend == "simulator" else ToolchainUnavailableError
        raise kind("Combining or encrypting NEFs needs the toolchain. `npuflow doctor` shows how to get it.")
    secret = load_secret(MODES.get(options.encrypt or ""), options.key_file, options.key_material)
    staged = [_stage(model, index, request.chip, folder, progress) for index, model in enumerate(request.models)]
    if place:
        report = run_toolchain(request, staged, place, secret, folder, progress)
    else:
        report = combine_reports(request, [review(simulate(item, folder, progress)) for item in staged])
        report.findings.append(_simulated_only(options.verify))
    if "job" not in report.artifacts:
        shutil.rmtree(folder / JOB_FOLDER, ignore_errors=True)
    return review(report)


def _stage(model: ModelRequest, index: int, chip: Chip, folder: Path, progress: Progress) -> Staged:
    progress(Event("prepare", model.source.label))
    prepared = Preparer(model.source, model.options, progress).verified(chip)
    found = estimate(prepared.npu, chip, model.widths)
    samples = stage_samples(prepared.npu, model.options, folder / JOB_FOLDER / "calibration" / str(index), progress)
    return Staged(model, prepared, found, samples, write_models(prepared, folder, model.name))


def _simulated_only(verify: bool) -> Finding:
    return Finding(
        id="no-nef",
        severity="info",
        message="No NEF was made: these are the simulator's estimates." + (" --verify was not run." if verify else ""),
        fix="A NEF needs Kneron's toolchain. `npuflow doctor` shows how to get it.",
    )
