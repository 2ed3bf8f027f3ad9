"""Reports, diffs, splits and builds on one screen."""

from collections.abc import Sequence
from pathlib import Path

from npuflow.basics.text import decibels, dimensions, figure, listing, megabytes, megabytes_beside, plural, rough
from npuflow.judge.catalogue.files import FILE_SET_ASIDE
from npuflow.judge.catalogue.model import HOTSPOT, MEMORY_OVER_LIMIT
from npuflow.judge.catalogue.toolchain import NO_NEF
from npuflow.render import comparison, summary
from npuflow.render.screen import STYLES, Screen
from npuflow.render.search import config_lines, search_line, trial_header, trial_rows
from npuflow.report import Finding, GateResult, NefTensor, Report, Verdict
from npuflow.report.build import Manifest
from npuflow.report.diff import Diff
from npuflow.report.search import Search
from npuflow.report.split import Split

_LABEL = 12
_MOST_FINDINGS = 6
_MOST_ROWS = 8


def show_report(screen: Screen, report: Report, folder: Path | None = None, verbose: bool = False) -> None:
    _verdict(screen, report.verdict, summary.changes(report), with_next_step=True)
    if failed := dict.fromkeys(gate.gate for gate in report.gates if not gate.passed):
        screen.paragraph("Failed gates: ", f"{', '.join(failed)} (see below).", STYLES["error"], indent=2)
    screen.gap()
    screen.paragraph("", f"{summary.title(report)}: {summary.status_text(report)}")
    screen.lines[-1].stylize(f"bold {STYLES[summary.tone(report)]}")
    comparing = bool(report.runs and report.name) and report.target is None and report.source != "snpe"
    for label, text in summary.headline_rows(report):
        _row(screen, label, text)
    if report.source == "nef":
        _nef(screen, report, verbose)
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
        _findings(screen, report, verbose)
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
    _verdict(screen, report.verdict, with_next_step=False)
    for finding in NO_NEF.among(report.findings):
        screen.paragraph("", f"{finding.message} {finding.fix}")


def _verdict(
    screen: Screen, verdict: Verdict | None, changes: Sequence[tuple[str, str]] = (), *, with_next_step: bool
) -> None:
    """It stands first for the reader, and last for the one who sees only the end of the output."""
    if verdict is None:
        return
    is_long_repeat = not with_next_step and len(verdict.summary) > screen.width
    sentence = f"{verdict.summary.partition(':')[0]}; the reason is at the top." if is_long_repeat else verdict.summary
    _answer(screen, sentence, summary.verdict_tone(verdict))
    for label, text in changes:
        screen.paragraph(f"{label}: ", text, "bold", indent=2)
    if with_next_step and verdict.next_step:
        screen.paragraph("Next: ", verdict.next_step, "bold", indent=2, command=verdict.command)


def _answer(screen: Screen, sentence: str, tone: str, most: int = 4) -> None:
    start = len(screen.lines)
    screen.paragraph("", sentence, most=most)
    for line in screen.lines[start:]:
        line.stylize(f"bold {STYLES[tone]}")


def _search(screen: Screen, search: Search) -> None:
    screen.gap()
    screen.paragraph("Search: ", search_line(search), "bold", indent=2)
    screen.table(trial_header(search), trial_rows(search), left=2)
    screen.paragraph("", "To make this build without a search:", command=search.command, indent=2)
    if lines := config_lines(search):
        screen.paragraph("", "Or, in a model's entry of a build config:")
        for line in lines:
            screen.line(("  " + line, "bold"))


def _row(screen: Screen, label: str, text: str) -> None:
    screen.paragraph(f"  {label}".ljust(_LABEL), text, "dim", most=4)


def _logged(screen: Screen, report: Report) -> None:
    if report.source == "toolchain" and report.stages:
        _row(screen, "Stages", ", ".join(f"{stage.name} {stage.status}" for stage in report.stages))
    if ids := [str(model.id) for model in report.models if model.id is not None]:
        _row(screen, "Model id", ", ".join(ids))
    if report.op_totals:
        types = ", ".join(f"{item.op} {item.share:.1%}" for item in report.op_totals[:4])
        _row(screen, "Layers", f"{len(report.layers)}; by time: {types}")


def _nef(screen: Screen, report: Report, verbose: bool) -> None:
    nef = report.nef
    memory = report.memory
    assert nef
    size, limit = megabytes_beside(nef.size_bytes, memory.flash_limit_bytes or 0)
    _row(screen, "Flash", f"{size} of {limit}" if memory.flash_limit_bytes else f"{size}; the limit is not known")
    _row(
        screen,
        "File",
        f"CRC {nef.file_crc:08x} holds; encryption: {nef.encryption}; format {nef.format_version}",
    )
    _row(
        screen,
        "Made by",
        f"compiler {nef.compiler_version or 'unknown'}; {nef.toolchain_version or 'toolchain unknown'}",
    )
    for model in report.models:
        screen.gap()
        sizes = f"; {megabytes(sum(model.memory.values()))}" if model.memory else ""
        screen.paragraph(
            f"Model {model.id}",
            f" {model.name or ''} version {model.version}{sizes}".replace("  ", " "),
            "bold",
            indent=2,
        )
        rows = [
            _tensor(side, tensor)
            for side, tensors in (("in", model.inputs), ("out", model.outputs))
            for tensor in tensors
        ]
        if rows:
            screen.table(("Tensor", "Shape", "Layout", "Radix", "Scale"), rows if verbose else rows[:16], left=3)
        for tensor in model.inputs:
            modes = " or ".join(tensor.device_modes or ()) or "none; prepare frames on the host"
            screen.paragraph("  ", f"Device normalization for {tensor.name or 'the input'}: {modes}")


def _tensor(side: str, tensor: NefTensor) -> tuple[str, ...]:
    def span(values: list[int] | list[float]) -> str:
        return " to ".join(dict.fromkeys(f"{value:.4g}" for value in (min(values), max(values)))) if values else "-"

    return (
        f"{side} {tensor.name or ''}",
        dimensions(tensor.shape),
        tensor.layout or "-",
        span(tensor.radix),
        span(tensor.scale),
    )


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


def _findings(screen: Screen, report: Report, verbose: bool) -> None:
    def shown_elsewhere(finding: Finding) -> bool:
        return finding.id in (NO_NEF.id, FILE_SET_ASIDE.id) or (finding.id == HOTSPOT.id and finding.severity == "info")

    findings = [finding for finding in report.findings if not shown_elsewhere(finding)]
    failure = next((stage.message for stage in report.stages if stage.status == "failed"), None) or ""
    next_command = report.verdict and report.verdict.command
    next_step = report.verdict and report.verdict.next_step
    answer = report.verdict.summary if report.verdict and not verbose else ""
    # The other commands would still give a broken build, so they wait until the next step is taken.
    mend_first = bool(next_command and not verbose and report.verdict and report.verdict.state == "broken")
    groups = [[finding] for finding in findings] if verbose else _folded(findings)
    by_fix: dict[str | None, list[list[Finding]]] = {}
    pressing = [
        group
        for group in groups
        if not mend_first or group[0].severity == "error" or group[0].command in (None, next_command)
    ]
    shown = groups if verbose else pressing[:_MOST_FINDINGS]
    for group in shown:
        by_fix.setdefault(group[0].command or group[0].fix, []).append(group)
    if findings:
        screen.gap()
    for alike in by_fix.values():
        for finding, *repeats in alike:
            _finding(screen, finding, repeats, quoted=finding.message in failure or finding.message[1:] in answer)
        label = "  Fix: " if len(alike) == 1 else f"  Fix for these {len(alike)}: "
        first = alike[0][0]
        if first.fix and (first.command or first.fix) == (next_command or next_step):
            screen.paragraph(label, "the next step, at the top.", "dim")
        elif first.fix and not (mend_first and first.command):
            screen.paragraph(label, first.fix, "dim", indent=4, most=4, command=first.command)
    if rest := [item for group in groups if group not in shown for item in group]:
        screen.paragraph(
            "",
            f"And {len(rest)} more ({listing(dict.fromkeys(item.id for item in rest))}); --verbose shows all.",
        )


def _finding(screen: Screen, finding: Finding, repeats: list[Finding], *, quoted: bool) -> None:
    label = f"{'waived' if finding.waived else finding.severity} {finding.id}: "
    screen.paragraph(label, "see above." if quoted else finding.message, STYLES[finding.severity], indent=2, most=4)
    if repeats:
        runs = listing(dict.fromkeys(item.run for item in repeats if item.run), 5)
        screen.paragraph("  ", f"And {len(repeats)} more like it{f', for {runs}' * bool(runs)}; --verbose shows all.")


def _folded(findings: list[Finding]) -> list[list[Finding]]:
    """Findings of one kind with one fix. Those without a fix are alike only when they say the same."""
    groups: dict[tuple[object, ...], list[Finding]] = {}
    for finding in findings:
        gist = finding.fix or finding.message.removeprefix(f"{finding.run}: ")
        groups.setdefault((finding.id, finding.severity, gist), []).append(finding)
    return list(groups.values())


def show_gates(screen: Screen, gates: list[GateResult]) -> None:
    if gates:
        screen.gap()
    for gate in gates:
        screen.paragraph(
            f"gate {gate.gate} {'passed' if gate.passed else 'FAILED'}: ",
            gate.message,
            STYLES["good" if gate.passed else "error"],
            indent=2,
        )


def _files(screen: Screen, report: Report, folder: Path) -> None:
    screen.gap()
    screen.paragraph("", f"Wrote to {folder}: {', '.join(report.artifacts.values())}", indent=2)
    if report.artifacts.get("report", "").count("/"):
        screen.paragraph("", f"The other files in {folder} are from an earlier run, not from this one.")
    if rerun := report.facts.get("rerun"):
        screen.paragraph("", "Run the same job again:", indent=2, command=rerun)


def show_diff(screen: Screen, diff: Diff) -> None:
    _answer(screen, diff.conclusion.summary, comparison.tone(diff), most=8)
    if (verdict := diff.new.verdict) and verdict.next_step:
        screen.paragraph("Next: ", verdict.next_step, "bold", indent=2, command=verdict.command)
    screen.gap()
    if diff.runs:
        screen.table(comparison.RUNS_HEADER, comparison.run_rows(diff), left=3)
        screen.gap()
        screen.paragraph("", "The run that fared worst:")
    for label, text in comparison.side_rows(diff):
        screen.paragraph(f"{label}: ", text, "bold", most=4)
    screen.gap()
    screen.table(comparison.FIGURES_HEADER, comparison.figure_rows(diff))
    for remark in comparison.remarks(diff):
        screen.paragraph("  ", remark)
    for heading, notes in (
        ("What was changed", comparison.difference_rows(diff)),
        ("What came of it", comparison.effect_rows(diff)),
    ):
        if notes:
            screen.gap()
            screen.line((heading, "bold"))
        for label, text in notes:
            screen.paragraph(f"  {label}: ", text, "dim", indent=4, most=4)
    for heading, moves, most in (("Layers", diff.layers, _MOST_ROWS), ("Operators", diff.ops, 4)):
        if moves:
            screen.gap()
            rows = [(move.name, *comparison.move_cells(diff, move)) for move in moves[:most]]
            screen.table((f"{heading} ({comparison.move_unit(diff)})", "Old", "New", "Change"), rows)
    show_gates(screen, diff.gates)


def show_split(screen: Screen, split: Split, folder: Path | None) -> None:
    def time(value: float) -> str:
        return f"~{rough(value)}" if split.estimated else figure(value)

    speed = f" ({time(1000 / split.bottleneck_ms)} FPS)" if split.bottleneck_ms else ""
    screen.paragraph(
        f"{plural(len(split.stages), 'stage')}: ",
        f"{time(split.bottleneck_ms)} ms{speed} against {time(split.single_device_ms)} ms on one device, "
        f"{'~' * split.estimated}{split.speedup:.2f}x, at {split.link_gbps:g} Gbit/s"
        + ". Figures marked ~ are the simulator's estimates."
        * split.estimated,
        "bold",
    )
    rows = [
        (
            f"{stage.layers[0][-22:]} .. {stage.layers[-1][-22:]}",
            str(len(stage.layers)),
            time(stage.time_ms),
            time(stage.transfer_ms),
            "~" * split.estimated + megabytes(stage.memory_bytes) if stage.memory_bytes else "-",
        )
        for stage in split.stages
    ]
    screen.table(("Stage", "Layers", "Time ms", "Link ms", "Memory"), rows)
    for note in split.notes:
        screen.paragraph("", note)
    show_gates(screen, split.gates)
    if folder and split.stages[0].model:
        screen.paragraph("", f"Wrote to {folder}: {', '.join(str(stage.model) for stage in split.stages)}", indent=2)


def show_build(screen: Screen, manifest: Manifest, folder: Path | None) -> None:
    _verdict(screen, summary.build_verdict(manifest), with_next_step=True)
    screen.gap()
    screen.table(summary.BUILD_HEADER, map(summary.job_cells, manifest.jobs), left=4)
    for job in manifest.jobs:
        if job.message:
            screen.paragraph(f"{job.name} on {job.target}: ", job.message, STYLES["error"], indent=2)
        for model, lines in job.mend.items():
            screen.paragraph("", f"To mend it, add these lines to the entry of {model} in the config:")
            for line in lines:
                screen.line((f"    {line}", "bold"))
        for change in (*job.changes, *job.notes):
            screen.paragraph(f"{job.name} on {job.target}: ", change, "dim", indent=2, most=2)
    screen.gap()
    screen.paragraph("", summary.build_line(manifest) + (f" See {folder / 'index.html'}." if folder else ""))
