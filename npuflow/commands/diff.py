"""`diff`: what changed between two runs."""

from npuflow.commands.read_report import Paths, read_report
from npuflow.report import Report
from npuflow.review.diff import Diff, compare


def diff(old: Paths | Report, new: Paths | Report) -> Diff:
    """Compare two of anything that `read_report` reads."""
    return compare(*(side if isinstance(side, Report) else read_report(side) for side in (old, new)))
