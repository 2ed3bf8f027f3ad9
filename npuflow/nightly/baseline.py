"""Judge a job against an earlier build."""

from collections import Counter
from pathlib import Path

from npuflow.errors import InputError
from npuflow.nightly.config import Tolerance
from npuflow.readers.stored import MANIFEST, load_stored
from npuflow.report import GateResult, Report
from npuflow.report.build import Figures, JobResult, Manifest
from npuflow.review.diff import cpu_node_keys
from npuflow.text import listing, megabytes

Baseline = dict[tuple[str, str], dict[str, Figures]]


def load_baseline(path: Path) -> Baseline:
    file = path / MANIFEST if path.is_dir() else path
    if not file.is_file():
        raise InputError(f"The baseline {path} has no {MANIFEST}. Name an earlier build's output folder.")
    jobs = load_stored(Manifest, file).jobs
    return {(job.name, job.target): good_figures(job) for job in jobs}


def good_figures(job: JobResult) -> dict[str, Figures]:
    return job.last_good if job.status == "failed" else job.models


def figures_of(report: Report) -> Figures:
    return Figures(
        source=report.source,
        fps=report.performance.fps,
        snr_db=report.snr_db,
        snr_source=report.quantization.snr_source if report.quantization else None,
        ddr_bytes=report.memory.ddr_bytes,
        cpu_nodes=list(cpu_node_keys(report, {}).elements()),
    )


def compare_with_baseline(
    old: Figures | None, new: Figures, tolerance: Tolerance
) -> tuple[list[GateResult], list[str]]:
    """The gates, and every change in words."""
    if old is None or old.fps is None:
        return [], ["No baseline figures for this job."]
    if old.source != new.source:
        return [], [f"Not compared: the baseline's figures are the {old.source}'s, and these are the {new.source}'s."]
    gates = []
    changes = []

    def note(gate: str, passed: bool, changed: bool, message: str) -> None:
        gates.append(GateResult(gate=f"baseline_{gate}", passed=passed, message=message))
        if changed:
            changes.append(message)

    if new.fps is not None:
        message = f"FPS {old.fps:.4g} to {new.fps:.4g} ({new.fps / old.fps - 1:+.1%})" if old.fps else ""
        note("fps", new.fps >= old.fps * (1 - tolerance.fps), abs(new.fps - old.fps) > 1e-3 * old.fps, message)
    if old.snr_db is not None and new.snr_db is not None and old.snr_source == new.snr_source:
        drop = old.snr_db - new.snr_db
        note("snr", drop <= tolerance.snr_db, abs(drop) >= 0.05, f"SNR {old.snr_db:.1f} to {new.snr_db:.1f} dB")
    gained, lost = (
        list(Counter(left.cpu_nodes) - Counter(right.cpu_nodes)) for left, right in ((new, old), (old, new))
    )
    note("cpu_nodes", not gained, bool(gained), f"new CPU nodes: {listing(gained, 5) or 'none'}")
    if lost:
        changes.append(f"no longer on the CPU: {listing(lost, 5)}")
    if old.ddr_bytes and new.ddr_bytes and megabytes(old.ddr_bytes) != megabytes(new.ddr_bytes):
        changes.append(f"memory {megabytes(old.ddr_bytes)} to {megabytes(new.ddr_bytes)}")
    return gates, changes
