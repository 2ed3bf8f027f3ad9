"""One report."""

from pathlib import Path

from npuflow.basics.text import decibels, figure, listing, megabytes, rough
from npuflow.judge.catalogue.model import MEMORY_OVER_LIMIT
from npuflow.judge.catalogue.toolchain import NO_NEF
from npuflow.render import summary
from npuflow.render.screen import STYLES, Screen
from npuflow.render.search import config_lines, search_line, trial_header, trial_rows
from npuflow.render.terminal.findings import show_findings
from npuflow.render.terminal.nef import show_nef
from npuflow.render.terminal.parts import show_gates, show_row, show_verdict
from npuflow.report import Report
from npuflow.report.search import Search


def show_report(screen: Screen, report: Report, folder: Path | None = None, verbose: bool = False) -> None:
    show_verdict(screen, report.verdict, summary.changes(report), with_next_step=True)
    if failed := dict.fromkeys(gate.gate for gate in report.gates if not gate.passed):
        screen.paragraph("Failed gates: ", f"{', '.join(failed)} (see below).", STYLES["error"], indent=2)
    screen.gap()
    screen.paragraph("", f"{summary.title(report)}: {summary.status_text(report)}")
    screen.lines[-1].stylize(f"bold {STYLES[summary.tone(report)]}")
    comparing = bool(report.runs and report.name) and report.target is None and report.source != "snpe"
    for label, text in summary.headline_rows(report):
        show_row(screen, label, text)
    if report.source == "nef":
        show_nef(screen, report, verbose)
    elif not report.preparation:
        _logged(screen, report)
    if report.runs:
        _runs(screen, report)
    for run in (report, *report.runs):
        if run.search:
            _search(screen, run.search)
    if report.quantization and report.quantization.trials:
        trials = [
            (
                f"{'*' if trial.chosen else ' '} {trial.precision}",
                "-" if trial.snr_db is None else f"~{decibels(trial.snr_db)}",
                f"~{rough(trial.fps)}",
            )
            for trial in report.quantization.trials
        ]
        screen.table(("Precisions tried (* chosen)", "SNR dB", "FPS"), trials)
    if not comparing or verbose:
        show_findings(screen, report, verbose)
    if report.advice and (report.status != "compiled" or summary.tone(report) != "good"):
        screen.gap()
        rows = [
            (
                item.change + " (retrain)" * item.needs_retraining + " (export again)" * item.needs_export,
                f"~{rough(item.fps)}",
                str(item.cpu_nodes),
                f"~{megabytes(item.ddr_bytes)}" if item.ddr_bytes else "-",
            )
            for item in report.advice
        ]
        screen.table(("What would help (estimates)", "FPS", "CPU nodes", "Memory"), rows)
    if verbose and report.cpu_nodes:
        screen.gap()
        for node in report.cpu_nodes:
            screen.paragraph(
                "  ",
                f"{node.origin or node.name or 'unnamed'} ({node.op or '?'}): {node.reason or 'on the CPU'}",
                indent=4,
            )
    if verbose and (declined := [item for item in report.rewrites if not item.applied]):
        screen.gap()
        for item in declined:
            screen.paragraph("  ", f"{item.name} on {listing(item.nodes)}: {item.detail}", indent=4)
    show_gates(screen, report.gates)
    if folder:
        _files(screen, report, folder)
    if reducing := report.facts.get("reduce"):
        screen.paragraph("", "Find the nodes that make it fail:", indent=2, command=reducing)
    show_verdict(screen, report.verdict, with_next_step=False)
    for finding in NO_NEF.among(report.findings):
        screen.paragraph("", f"{finding.message} {finding.fix}")


def _search(screen: Screen, search: Search) -> None:
    screen.gap()
    screen.paragraph("Search: ", search_line(search), "bold", indent=2)
    screen.table(trial_header(search), trial_rows(search), left=2)
    screen.paragraph("", "To make this build without a search:", command=search.command, indent=2)
    if lines := config_lines(search):
        screen.paragraph("", "Or, in a model's entry of a build config:")
        for line in lines:
            screen.line(("  " + line, "bold"))


def _logged(screen: Screen, report: Report) -> None:
    if report.source == "toolchain" and report.stages:
        show_row(screen, "Stages", ", ".join(f"{stage.name} {stage.status}" for stage in report.stages))
    if ids := [str(model.id) for model in report.models if model.id is not None]:
        show_row(screen, "Model id", ", ".join(ids))
    if report.op_totals:
        types = ", ".join(f"{item.op} {item.share:.1%}" for item in report.op_totals[:4])
        show_row(screen, "Layers", f"{len(report.layers)}; by time: {types}")


def _runs(screen: Screen, report: Report) -> None:
    screen.gap()
    rows = []
    for run in report.runs[-25:]:
        speed = run.performance
        memory = run.memory
        spread = f" ({rough(speed.fps_low)}-{rough(speed.fps_high)})" if speed.fps_low else ""
        over = "!" if MEMORY_OVER_LIMIT.among(run.findings) else ""
        size = "~" * memory.estimated + megabytes(memory.ddr_bytes) + over if memory.ddr_bytes else "-"
        status = "unsupported" if summary.is_unsupported(run) else run.status
        on_cpu = None if run.runtime else run.cpu_node_count
        rows.append((summary.title(run), status, summary.fps_text(run) + spread, figure(on_cpu), size))
    screen.table(("Run", "Status", "FPS", "CPU nodes", "Memory"), rows, left=2)
    if any(run.performance.estimated for run in report.runs):
        screen.paragraph("  ", "~ simulator's estimate, without CPU time;  ! over the chip's limit")


def _files(screen: Screen, report: Report, folder: Path) -> None:
    screen.gap()
    screen.paragraph("", f"Wrote to {folder}: {', '.join(report.artifacts.values())}", indent=2)
    if report.artifacts.get("report", "").count("/"):
        screen.paragraph("", f"The other files in {folder} are from an earlier run, not from this one.")
    if rerun := report.facts.get("rerun"):
        screen.paragraph("", "Run the same job again:", indent=2, command=rerun)
