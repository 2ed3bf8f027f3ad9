"""Findings about the files that were read, and the folder that was written."""

from npuflow.judge.catalogue.entry import Entry

INCOMPLETE_LOG = Entry(
    "incomplete-log",
    "warning",
    "The log stops before the run ends.",
    "If the log is whole, the run was killed; lack of memory is the usual reason.",
)
MODEL_MISMATCH = Entry(
    "model-mismatch",
    "warning",
    "Most names in the log are not in {model}.",
    "Give the model that the toolchain was run on.",
)
FOREIGN_NEF = Entry(
    "foreign-nef",
    "warning",
    "{names} in the output folder is not from this run.",
    "Move it away, so that nobody takes it for this model's.",
)
EARLIER_NEF = Entry("earlier-nef", "info", "An earlier run's {name} was renamed to {new_name}.")
FILE_SET_ASIDE = Entry(
    "file-set-aside", "info", "{note}", about="A file that npuflow did not make was in the way, and was renamed."
)
JOB_FAILED = Entry("job-failed", "error", "{cause}", about="A job stopped before it had a build, and why.")
