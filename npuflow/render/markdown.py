"""Markdown for a pull request or a CI summary."""

import re
from collections.abc import Iterable, Sequence

from npuflow.render import summary
from npuflow.report import Report
from npuflow.report.build import Manifest
from npuflow.review.diff import Diff
from npuflow.review.totals import has_times, slowest
from npuflow.text import printable

_MOST_ROWS = 10
_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;", "@": "&#64;", "#": "&#35;"}


def markdown_text(value: object) -> str:
    """No markup, link, mention or issue reference can come from a name."""
    text = re.sub(r"[<>&@#]", lambda match: _ENTITIES[match[0]], printable(value))
    return re.sub(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", r"\\\g<0>", text)


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = ["| " + " | ".join(map(markdown_text, row)) + " |" for row in rows]
    return "\n".join(["| " + " | ".join(header) + " |", "|---" * len(header) + "|", *lines]) if lines else ""


def _bullets(rows: Iterable[tuple[str, str]]) -> str:
    return "\n".join(f"- **{markdown_text(label)}:** {markdown_text(text)}" for label, text in rows)


def _document(*blocks: str) -> str:
    return "\n\n".join(filter(None, blocks)) + "\n"


def report_markdown(report: Report) -> str:
    layers = [(name, summary.figure(cost), f"{share:.1%}") for name, cost, share in slowest(report, _MOST_ROWS)]
    runs = [
        (summary.title(run), run.status, summary.fps_text(run), summary.figure(run.cpu_node_count))
        for run in report.runs
    ]
    return _document(
        f"## {markdown_text(summary.title(report))}: {summary.status_text(report)}",
        f"**{markdown_text(report.verdict.summary)}**" if report.verdict else "",
        _bullets(summary.headline_rows(report)),
        _table(("Run", "Status", "FPS", "CPU nodes"), runs),
        _table(
            ("Severity", "Finding", "What", "Fix"),
            ((item.severity, item.id, item.message, item.fix or "") for item in report.findings),
        ),
        _bullets((f"Gate {gate.gate} {'passed' if gate.passed else 'failed'}", gate.message) for gate in report.gates),
        _table(
            ("What would help", "Estimate"),
            ((item.change, summary.measures_text(item)) for item in report.advice),
        ),
        _table(("Slowest layers", "ms" if has_times(report) else "Cycles", "Share"), layers),
        _table(
            ("Operator", "Layers", "Share"),
            ((item.op, item.count, f"{item.share:.1%}") for item in report.op_totals[:_MOST_ROWS]),
        ),
    )


def diff_markdown(diff: Diff) -> str:
    unit = "share of time" if diff.basis == "share" else "ms"
    return _document(
        f"## {markdown_text(summary.side_text(diff.old))} to {markdown_text(summary.side_text(diff.new))}",
        _table(summary.RUNS_HEADER, summary.diff_run_rows(diff)),
        _table(("Figure", "Old", "New", "Change"), summary.diff_rows(diff)),
        _bullets(summary.diff_notes(diff)),
        *(
            _table(
                (f"{heading} ({unit})", "Old", "New", "Change"),
                ((move.name, *summary.move_cells(diff, move)) for move in moves[:_MOST_ROWS]),
            )
            for heading, moves in (("Layers", diff.layers), ("Operators", diff.ops))
        ),
    )


def build_markdown(manifest: Manifest) -> str:
    notes = (
        (f"{job.name} on {job.target}", text)
        for job in manifest.jobs
        for text in (job.message, *job.changes, *job.notes)
        if text
    )
    return _document(
        f"## npuflow build {'passed' if manifest.passed else 'failed'}",
        markdown_text(summary.build_line(manifest)),
        _table(summary.BUILD_HEADER, map(summary.job_cells, manifest.jobs)),
        _bullets(notes),
    )
