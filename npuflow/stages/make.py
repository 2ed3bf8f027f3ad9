"""The stages that make a result, in order: prepare, calibrate, then the toolchain or the simulator."""

import shutil
from pathlib import Path

from npuflow.backends.base import JOB_FOLDER, Backend, StagedModel
from npuflow.backends.simulator.backend import SimulatorBackend
from npuflow.backends.simulator.estimate import estimate_graph
from npuflow.backends.toolchain.backend import ToolchainBackend
from npuflow.backends.toolchain.interface import Toolchain
from npuflow.calibration.samples import stage_samples
from npuflow.chips import Chip
from npuflow.graph.prepared import write_models
from npuflow.options import CalibrationOptions, GraphOptions
from npuflow.progress import Event, Progress
from npuflow.report import Report
from npuflow.request import ModelRequest, Request
from npuflow.stages.prepare import Preparer
from npuflow.store.input_log import InputLog


def make(request: Request, toolchain: Toolchain | None, folder: Path, progress: Progress) -> tuple[Report, InputLog]:
    """Write the results into `folder`, and return their report with the log of what was read."""
    inputs = InputLog()
    inputs.watch(request.nefs)
    backend: Backend = ToolchainBackend(toolchain, request.options) if toolchain else SimulatorBackend()
    models = [
        _stage(model, index, request.chip, folder, inputs, progress) for index, model in enumerate(request.models)
    ]
    report = backend.build(request, models, folder, progress)
    if "job" not in report.artifacts:
        shutil.rmtree(folder / JOB_FOLDER, ignore_errors=True)
    return report, inputs


def _stage(
    model: ModelRequest, index: int, chip: Chip, folder: Path, inputs: InputLog, progress: Progress
) -> StagedModel:
    progress(Event("prepare", model.source.label))
    prepared = Preparer(model.source, model.options.only(GraphOptions), inputs, progress).verified(chip)
    estimate = estimate_graph(prepared.npu, chip, model.widths)
    staging = folder / JOB_FOLDER / "calibration" / str(index)
    samples = stage_samples(prepared.npu, model.options.only(CalibrationOptions), staging, inputs, progress)
    return StagedModel(model, prepared, estimate, samples, write_models(prepared, folder, model.name))
