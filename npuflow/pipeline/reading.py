"""`report`, `diff` and `inspect`: files that already exist."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from npuflow.errors import InputError
from npuflow.readers.files import read_paths
from npuflow.readers.nef.container import read_nef
from npuflow.report import Finding, Report
from npuflow.review.diff import Diff, compare
from npuflow.review.findings import review, sort_findings
from npuflow.targets import CHIPS, find_chip

if TYPE_CHECKING:
    from npuflow.simulator.estimate import Estimate

Paths = str | Path | Sequence[str | Path]


def read_report(
    paths: Paths, *, model: str | Path | None = None, target: str | int | None = None, **options: Any
) -> Report:
    """Read logs, reports, profiles, NEFs or folders of them. Of several runs it gives the last, with all in `runs`.

    `target` names the chip where the log does not. `options` say how to load `model`.
    """
    runs = read_paths([Path(path) for path in ([paths] if isinstance(paths, str | Path) else paths)])
    if not runs:
        raise InputError("There is nothing to read. Name a log, a report or a folder.")
    for run in runs:
        stored = "npuflow" in run.provenance.versions
        if target and not run.target and run.source == "toolchain":
            run.target = find_chip(target).name
        if model:
            _explain(run, model, options)
        if not stored:
            review(run)
    return runs[0] if len(runs) == 1 else _several(runs)


def diff(old: Paths | Report, new: Paths | Report) -> Diff:
    """Compare two of anything that `read_report` reads."""
    return compare(*(side if isinstance(side, Report) else read_report(side) for side in (old, new)))


def inspect(nef: str | Path) -> Report:
    """What is in a NEF, and whether it will load."""
    return review(read_nef(Path(nef)))


def _several(runs: list[Report]) -> Report:
    """A log's last run is its outcome; the jobs of a build have no order."""
    last = runs[-1]
    report = last.model_copy(update={"runs": runs, "findings": list(last.findings)})
    others = runs[:-1]
    if any("npuflow" in run.provenance.versions for run in runs):
        status = last.status if all(run.passed for run in runs) else "failed"
        report = Report(status=status, source=last.source, runs=runs)
        others = runs
    for number, run in enumerate(others, 1):
        about = " on ".join(filter(None, (run.name, run.target))) or "unknown chip"
        errors = [finding for finding in run.findings if finding.severity == "error" and not finding.waived]
        if not errors and not run.passed:
            why = next((stage.message for stage in run.stages if stage.message), f"Its status is {run.status}.")
            errors = [Finding(id="job-failed", severity="error", message=why)]
        report.findings += [
            finding.model_copy(update={"message": f"Run {number} ({about}): {finding.message}"}) for finding in errors
        ]
    sort_findings(report)
    return report


def estimate_for(model: str | Path, target: str, options: dict[str, Any]) -> "Estimate":
    """The simulator's view of a model as it was given to the toolchain."""
    from npuflow.options import GraphOptions, parse_options  # reading a log alone needs no onnx
    from npuflow.pipeline.preparing import Preparer
    from npuflow.progress import silent
    from npuflow.simulator.estimate import estimate
    from npuflow.sources import find_source

    settings = parse_options(GraphOptions, {"rewrite": False} | options)
    return estimate(Preparer(find_source(model), settings, silent).unverified(CHIPS[target]).npu, CHIPS[target])


def _explain(run: Report, model: str | Path, options: dict[str, Any]) -> None:
    from npuflow.pipeline.assessing import cut_advice
    from npuflow.pipeline.tying import tie_to_model

    if run.source != "toolchain":
        raise InputError(f"--model explains a Kneron log, and this is from {run.source}. Leave it out.")
    if run.target not in CHIPS:
        raise InputError("The log does not name a chip that npuflow knows, which --model needs. Add --target.")
    if tie_to_model(run, estimate_for(model, run.target, options), cut_advice(str(model), run.target)) < 0.5:
        message = f"Most names in the log are not in {model}."
        fix = "Give the model that the toolchain was run on."
        run.findings.append(Finding(id="model-mismatch", severity="warning", message=message, fix=fix))
