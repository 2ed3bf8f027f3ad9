"""`check` and `prepare`: the graph work and the simulator's estimates, with no samples and no toolchain."""

from pathlib import Path
from typing import Any

from npuflow.errors import InputError
from npuflow.options import CheckOptions, parse_options
from npuflow.pipeline.assessing import assess, shared_range_risk
from npuflow.pipeline.preparing import Prepared, Preparer, write_models
from npuflow.pipeline.provenance import input_files, model_files, now, versions
from npuflow.progress import Progress, silent
from npuflow.report import Provenance, Report
from npuflow.report.run import Status
from npuflow.review.findings import review
from npuflow.simulator.estimate import estimate
from npuflow.sources import Source, find_source
from npuflow.store.output import OutputFolder, default_folder
from npuflow.targets import CHIPS, Chip, find_chip
from npuflow.targets.widths import Widths, resolve_widths


def check(model: str | Path, target: str | int, *, progress: Progress = silent, **options: Any) -> Report:
    """Predict placement, FPS and memory. With the target `all`, `runs` holds a report for each chip."""
    source = find_source(model)
    settings = parse_options(CheckOptions, options)
    compare = str(target).strip().lower() == "all"
    chips = _chips_with(settings) if compare else {(chip := find_chip(target)): resolve_widths(settings, chip)}
    preparer = Preparer(source, settings, progress)
    runs = [
        _describe(source, preparer.unverified(chip), chip, widths, advise=not compare) for chip, widths in chips.items()
    ]
    report = runs[0]
    if compare:
        status: Status = "evaluated" if any(run.passed for run in runs) else "failed"
        findings = [
            finding.model_copy(update={"message": f"{run.target}: {finding.message}"})
            for run in runs
            for finding in run.findings
        ]
        report = Report(status=status, source="simulator", name=source.name, runs=runs, findings=findings)
    report.provenance = _provenance(model_files(source, settings), settings)
    return report


def prepare(
    model: str | Path,
    target: str | int,
    out: str | Path | None = None,
    *,
    progress: Progress = silent,
    **options: Any,
) -> Report:
    """Write the model as the toolchain wants it, and report what is still off the NPU."""
    source = find_source(model)
    settings = parse_options(CheckOptions, options)
    chip = find_chip(target)
    widths = resolve_widths(settings, chip)
    files = model_files(source, settings)
    with OutputFolder(Path(out) if out else default_folder(source.name, chip, prepared=True), files) as folder:
        prepared = Preparer(source, settings, progress).verified(chip)
        report = _describe(source, prepared, chip, widths, advise=True)
        report.status = "prepared"
        report.provenance = _provenance(files, settings)
        report.artifacts = write_models(prepared, folder.staging, source.name)
        return folder.publish(report)


def _chips_with(settings: CheckOptions) -> dict[Chip, Widths]:
    chips = {}
    refusal = None
    for chip in CHIPS.values():
        try:
            chips[chip] = resolve_widths(settings, chip)
        except InputError as error:
            refusal = error
    if refusal and not chips:
        raise refusal
    return chips


def _describe(source: Source, prepared: Prepared, chip: Chip, widths: Widths, *, advise: bool) -> Report:
    found = estimate(prepared.npu, chip, widths)
    report = assess(source, prepared, found, advise=advise)
    report.findings += shared_range_risk(source, found)
    return review(report)


def _provenance(files: list[Path], settings: CheckOptions) -> Provenance:
    return Provenance(
        inputs=input_files("model", files),
        versions=versions(),
        settings=settings.model_dump(mode="json"),
        created=now(),
    )
