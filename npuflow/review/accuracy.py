"""What a report's accuracy means."""

from npuflow.findings.accuracy import ACCURACY_LOSS, AGREEMENT_LOSS, FINDS_NOTHING, TOO_LITTLE_TO_SCORE, TRY_AUTO
from npuflow.findings.entry import Fix
from npuflow.findings.fixed_point import LOW_SNR, OUTPUT_SATURATES, RANGE_COLLAPSE
from npuflow.report import Accuracy, Finding, Report

_NOTICEABLE_LOSS = 2.0  # points, with labels
_NOTICEABLE_WITHOUT_LABELS = 2.6  # higher, because agreement says less
_NOISE_FLOOR = 0.5
# Agreement counts every change and accuracy only the harmful ones, so the same damage costs more points of it.
AGREEMENT_PER_POINT = {"classify": 1.5, "detect": 2.5, "segment": 2.5}
_RUINED_SHARE = 1 / 3


def loses_accuracy(accuracy: Accuracy) -> bool:
    noticeable = (
        _NOTICEABLE_LOSS if accuracy.labelled else _NOTICEABLE_WITHOUT_LABELS * AGREEMENT_PER_POINT[accuracy.task]
    )
    return accuracy.drop > noticeable and accuracy.drop_low > _NOISE_FLOOR


def is_ruined(accuracy: Accuracy) -> bool:
    return loses_accuracy(accuracy) and accuracy.drop > _RUINED_SHARE * accuracy.float


def shown_to_be_fine(report: Report) -> bool:
    """A task measure outranks the proxies, unless there is reason to doubt the measure itself."""
    doubted = TOO_LITTLE_TO_SCORE.among(report.findings) or FINDS_NOTHING.among(report.findings)
    accuracy = report.accuracy
    return accuracy is not None and accuracy.source != "float" and not loses_accuracy(accuracy) and not doubted


def accuracy_findings(report: Report) -> list[Finding]:
    accuracy = report.accuracy
    if accuracy is None or not loses_accuracy(accuracy):
        return []
    entry = ACCURACY_LOSS if accuracy.labelled else AGREEMENT_LOSS
    figures = accuracy.model_dump(include={"drop", "metric", "float", "fixed"})
    blamed = [name for finding in LOW_SNR.among(report.findings) for name in finding.nodes]
    return [entry.finding(blamed, low=accuracy.drop_low, high=accuracy.drop_high, fix=more_exact(report), **figures)]


def more_exact(report: Report) -> Fix:
    """The next thing to try for a quantized model that is too far from the float one."""
    if cut := next((finding for finding in RANGE_COLLAPSE.among(report.findings) if finding.settings), None):
        return Fix(cut.advice, cut.settings)
    if report.search is None:
        return TRY_AUTO
    return Fix("Calibrate on more samples like those that the device will see, or retrain with quantization in mind.")


def calm_proxies(report: Report) -> None:
    if shown_to_be_fine(report):
        for finding in (*LOW_SNR.among(report.findings), *OUTPUT_SATURATES.among(report.findings)):
            finding.severity = "info"
            finding.fix = None
            finding.settings = {}
            finding.command = None
