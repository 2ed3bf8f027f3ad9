"""Ask the toolchain about a model without quantizing it."""

import tempfile
from pathlib import Path

import numpy as np
import onnx

from npuflow.backends.simulator.assessment import assess
from npuflow.backends.simulator.estimate import Estimate
from npuflow.backends.toolchain.interface import Toolchain
from npuflow.backends.toolchain.job import Job, JobModel, analysis_keywords, evaluate_keywords
from npuflow.backends.toolchain.learning import remember_figure
from npuflow.backends.toolchain.node_names import map_to_user_nodes
from npuflow.backends.toolchain.results import EXPLAIN_FAILURES, PREDICTIONS, figures_report
from npuflow.backends.toolchain.running import run_job
from npuflow.basics.progress import Progress
from npuflow.basics.text import printable
from npuflow.graph.prepared import Prepared
from npuflow.ir.graph import Graph
from npuflow.ir.runtime import random_feed
from npuflow.options import Options
from npuflow.report import Report


def write_job_model(graph: Graph, index: int, estimate: Estimate, options: Options, folder: Path) -> JobModel:
    path = f"models/model{index}.onnx"
    (folder / "models").mkdir(parents=True, exist_ok=True)
    onnx.save(graph.to_model(), folder / path)
    widths = estimate.bits.widths
    return JobModel(
        onnx=path,
        inputs=list(graph.inputs),
        outputs=list(graph.outputs),
        evaluate=evaluate_keywords(options, widths),
        analysis=analysis_keywords(options, widths, []),
    )


def evaluate_in_toolchain(
    toolchain: Toolchain,
    name: str,
    prepared: Prepared,
    estimate: Estimate,
    options: Options,
    progress: Progress,
    *,
    cut_only: bool,
) -> Report:
    """The CPU nodes and the FPS are Kneron's. The reasons, the memory and the advice are the simulator's."""
    with tempfile.TemporaryDirectory(prefix="npuflow-") as scratch:
        folder = Path(scratch, "job")
        entry = write_job_model(estimate.graph, 0, estimate, options, folder)
        (folder / entry.calibration).mkdir()
        feed = random_feed(estimate.graph)  # for the check that Kneron's optimizer changes nothing
        for position, input_name in enumerate(entry.inputs):
            np.save(folder / entry.calibration / f"000000_{position}.npy", feed[input_name])
        job = Job(action="evaluate", platform=str(estimate.chip.number), timeout=options.timeout, models=[entry])
        outcome = run_job(toolchain, job, folder, Path(scratch, "log"), options.memory, None, progress)
        report = figures_report(0, job, outcome)
    predicted = assess(name, prepared, estimate, cut_only=cut_only)
    map_to_user_nodes(report, estimate)
    for key in ("name", "preparation", "rewrites", "cut", "advice", "memory"):
        setattr(report, key, getattr(predicted, key))
    report.status = "failed" if outcome.failure else "evaluated"
    report.stages += [outcome.failure] if outcome.failure else []
    report.performance.simulator_fps = estimate.fps
    report.findings = outcome.findings + [
        item
        for item in predicted.findings
        if item.id not in PREDICTIONS or (outcome.failure and item.id in EXPLAIN_FAILURES)
    ]
    report.provenance.image = toolchain.identity.label
    report.provenance.image_digest = toolchain.identity.digest
    if version := outcome.record.get("version"):
        report.provenance.versions["toolchain"] = printable(version)
    if options.cache:
        remember_figure(report, estimate, toolchain.identity)
    return report
