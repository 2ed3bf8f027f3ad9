"""One answer to "is this fit to deploy?", with its reasons and the next step."""

import re
from typing import Any

from npuflow.chips import CHIPS
from npuflow.findings.accuracy import (
    ACCURACY_LOSS,
    BETTER_PREPROCESSING,
    SCORING_FAILED,
    TOO_LITTLE_TO_SCORE,
    UNKNOWN_TASK,
)
from npuflow.findings.files import INCOMPLETE_LOG
from npuflow.findings.fixed_point import (
    BLANK_SAMPLES,
    LOW_SNR,
    RANGE_COARSE,
    RANGE_COLLAPSE,
    SHALLOW_IMAGES,
    SHARED_RANGE,
    SNR_UNREACHED,
    SYNTHETIC_CALIBRATION,
)
from npuflow.findings.model import CPU_FALLBACK, FIRMWARE_LACKS_OP, FIRMWARE_UNKNOWN, MEMORY_OVER_LIMIT
from npuflow.findings.toolchain import NEF_MISMATCH_WAIVED, NO_NEF, PRECISION_MISMATCH, SEVERAL_MODELS_MAY_HANG
from npuflow.report import Accuracy, Finding, Report, Verdict
from npuflow.review.accuracy import is_ruined, shown_to_be_fine
from npuflow.review.totals import after_the_cut

_RANK = ("good", "unknown", "doubtful", "broken")
# In each list, the earlier a finding stands, the sooner it should be mended.
_NEF_DOUBTS = (NEF_MISMATCH_WAIVED, SEVERAL_MODELS_MAY_HANG)
_DOUBTS = (
    *_NEF_DOUBTS,
    BETTER_PREPROCESSING,
    RANGE_COARSE,
    ACCURACY_LOSS,
    SYNTHETIC_CALIBRATION,
    BLANK_SAMPLES,
    SHALLOW_IMAGES,
    FIRMWARE_UNKNOWN,
)
_NO_MEASURE = (UNKNOWN_TASK, TOO_LITTLE_TO_SCORE, SCORING_FAILED, SHARED_RANGE, LOW_SNR, INCOMPLETE_LOG)
_MEASURE_IT = "Compile it with --calib FOLDER to measure its accuracy."
_TO_THE_DEVICE = (
    "Try it with `npuflow run FOLDER PICTURE --on device`, and ship it with `npuflow package FOLDER --out DIR`."
)


def breaking_findings(report: Report) -> list[Finding]:
    """Those that mean the device will not run the model, or will not find anything with it."""
    fine = shown_to_be_fine(report)
    excused = {SNR_UNREACHED.id, PRECISION_MISMATCH.id, *([RANGE_COLLAPSE.id] if fine else [])}
    findings = [finding for finding in report.findings if finding.severity == "error" and finding.id not in excused]
    if report.accuracy and is_ruined(report.accuracy):
        findings = ACCURACY_LOSS.among(report.findings) + findings
    chip = CHIPS.get(report.target or "")
    return findings + (FIRMWARE_LACKS_OP.among(report.findings) if chip and chip.firmware.operators is not None else [])


def verdict_of(report: Report) -> Verdict | None:
    if report.source not in ("simulator", "toolchain", "nef"):
        return None
    own = report.model_copy(update={"findings": [finding for finding in report.findings if finding.run is None]})
    if not report.runs or report.layers:
        return _single(own)
    of_runs = [(run, run.verdict) for run in report.runs if run.verdict]
    if not of_runs or breaking_findings(own):
        return _single(own)
    comparing = report.target is None and report.name is not None  # one model on several chips: the best one counts
    run, verdict = (min if comparing else max)(of_runs, key=lambda pair: _RANK.index(pair[1].state))
    if verdict.state != "broken" and any(entry.among(own.findings) for entry in _NEF_DOUBTS):
        return _single(own)
    about = run.target if comparing else run.name or run.target
    return verdict.model_copy(
        update={"summary": f"{verdict.summary.removesuffix('.')} ({'at best, on' if comparing else 'for'} {about})."}
    )


def _single(report: Report) -> Verdict:
    if causes := breaking_findings(report):
        return _because("broken", "Not fit to deploy", causes, report)
    if report.status == "failed":
        why = next(
            (stage.message for stage in report.stages if stage.status == "failed" and stage.message), "The run failed."
        )
        return Verdict(state="broken", summary=f"Not fit to deploy: {_one_sentence(why)}")
    doubts = [finding for entry in _DOUBTS for finding in entry.among(report.findings)]
    doubts += [finding for finding in report.findings if finding.severity == "error"]
    if doubts:
        return _because("doubtful", "Doubtful", doubts, report)
    accuracy = report.accuracy
    if accuracy and shown_to_be_fine(report):
        return Verdict(
            state="good",
            summary=f"Good: {_kept(accuracy)}.",
            next_step=_TO_THE_DEVICE if report.nef else NO_NEF.finding(verify="").fix,
        )
    if causes := [finding for entry in _NO_MEASURE for finding in entry.among(report.findings)]:
        return _because("unknown", "Not known", causes, report)
    unscored = report.provenance.settings.get("task") == "none"
    step = "Leave out --task none to measure its accuracy." if unscored else _MEASURE_IT
    return Verdict(
        state="unknown",
        summary="Not known: nothing speaks against it, but its accuracy was not measured.",
        next_step=step,
    )


def in_toolchain_simulator(accuracy: Accuracy) -> str:
    """Only the image's name tells Kneron's toolchain from a stand-in."""
    return "in the toolchain's simulator" + (f" ({accuracy.image})" if accuracy.image else "")


def _kept(accuracy: Accuracy) -> str:
    where = {"simulator": "in the simulator", "toolchain": in_toolchain_simulator(accuracy)}.get(
        accuracy.source, "on the device"
    )
    if accuracy.labelled:
        return (
            f"{where} the quantized model scores {accuracy.fixed:.1f} {accuracy.metric}, "
            f"against {accuracy.float:.1f} in float"
        )
    return f"{where} the quantized model agrees with the float model to {accuracy.fixed:.1f} of 100"


def _because(state: Any, opening: str, causes: list[Finding], report: Report) -> Verdict:
    """A fix that is one command comes first, and a cut first of all, because it mends several findings at once."""
    reasons = list(dict.fromkeys(finding.id for finding in causes))
    cut_may_help = {FIRMWARE_LACKS_OP.id, MEMORY_OVER_LIMIT.id} & set(reasons) and not _cut_changes_little(report)
    related = causes + (CPU_FALLBACK.among(report.findings) if cut_may_help else [])
    step = next((finding for finding in related if finding.command), causes[0])
    return Verdict(
        state=state,
        reasons=reasons,
        summary=f"{opening}: {_one_sentence(causes[0].message)}",
        next_step=step.advice or None,
        command=step.command,
    )


def _cut_changes_little(report: Report) -> bool:
    """Whether the estimate for the cut still has most of the CPU nodes."""
    cut = after_the_cut(report)
    return cut is not None and (cut.cpu_nodes or 0) > len(report.cpu_nodes) / 2


def _one_sentence(message: str) -> str:
    """The message as the second half of a sentence. A capital stays where the word may be a name."""
    first_word = message.partition(" ")[0]
    lowered = message[:1].lower() + message[1:] if first_word in _ORDINARY_OPENINGS else message
    return re.sub(r"\. (?=[A-Z])", "; ", lowered)


_ORDINARY_OPENINGS = frozenset(
    {"The", "It", "In", "All", "No", "Every", "Which", "Stock", "Quantizing", "Calibrated", "Accuracy", "Failed"}
)


def add_verdicts(report: Report) -> Report:
    for run in (*report.runs, report):
        run.verdict = verdict_of(run)
    return report
