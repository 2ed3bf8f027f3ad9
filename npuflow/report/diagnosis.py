"""The document of `doctor`."""

from typing import Literal

from npuflow.report.base import Document, Part


class Check(Part):
    name: str
    status: Literal["ok", "warning", "missing"]
    message: str
    fix: str | None = None


class Diagnosis(Document):
    ready: bool
    """Whether a NEF can be made here."""
    checks: list[Check]
    leftovers: list[str]
    """Containers of runs that are over."""
    archive: str | None = None
    """After `--try`: the file to attach to a bug report."""
