"""Findings about whether the model still does its task."""

from npuflow.findings.entry import Entry, Fix

TRY_AUTO = Fix("Let npuflow search for settings that keep it accurate.", {"auto": True})
_NAME_THE_TASK = (
    "Add --task classify, detect or segment, and for a detector --decode NAME or --decode FILE.py:FUNCTION."
)

ACCURACY_LOSS = Entry(
    "accuracy-loss",
    "warning",
    "Quantizing loses {drop:.1f} points of {metric}, "
    "from {float:.1f} to {fixed:.1f} (95% interval of the loss: {low:.1f} to {high:.1f}).",
)
AGREEMENT_LOSS = Entry(
    "accuracy-loss",
    "warning",
    "The quantized model agrees with the float model to only {fixed:.1f} of 100 ({metric}, without labels), "
    "so it is likely to be less accurate.",
)
BETTER_PREPROCESSING = Entry(
    "preprocessing-suspect",
    "warning",
    "The float model scores {current:.1f} {metric} with this preprocessing and {better:.1f} with "
    "{description}, on {count}.",
)
FINDS_NOTHING = Entry(
    "preprocessing-suspect",
    "warning",
    "The float model finds nothing in {count}{alternative}.",
    "Check --norm, --mean, --std and --color against the training, and that the images show the model's objects.",
)
UNKNOWN_TASK = Entry(
    "unknown-task",
    "info",
    "Accuracy was not measured, because npuflow cannot tell what the outputs mean: {cause}.",
    _NAME_THE_TASK,
)
TASK_NOT_COVERED = Entry(
    "unknown-task",
    "info",
    "Accuracy was not measured, because npuflow does not cover the task {task}.",
    "Add --decode FILE.py:FUNCTION to score it as upright boxes.",
)
TOO_LITTLE_TO_SCORE = Entry(
    "few-scored",
    "info",
    "Accuracy could not be judged, because {cause}.",
    "Give --calib more samples like those that the device will see, or add labelled --data.",
)
SCORING_FAILED = Entry(
    "not-verified", "warning", "Accuracy was not measured, because the quantized model could not be run: {cause}"
)
SCORED_ON_CALIBRATION = Entry(
    "scored-on-calibration",
    "warning",
    "{count} of the {total} scoring images were also used to calibrate, so the accuracy may look better than it is.",
    "Calibrate and score on different images.",
)
DATA_NOTE = Entry("data-note", "info", "{note}")
