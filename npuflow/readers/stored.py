"""What npuflow itself stored, from this release or an earlier one."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from npuflow.basics.errors import InputError, one_line
from npuflow.basics.text import read_text
from npuflow.report import Document, Report, Stage
from npuflow.report.build import Manifest
from npuflow.store.migrations import migrate
from npuflow.store.output import REPORT

MANIFEST = "manifest.json"
_MAX_STORED_BYTES = 512_000_000

DocumentT = TypeVar("DocumentT", bound=Document)


def read_stored(kind: type[DocumentT], document: Any, label: object) -> DocumentT:
    version = document.get("schema_version") if isinstance(document, dict) else None
    if not isinstance(version, int):
        raise InputError(f"{label} is not a {kind.__name__.lower()} that npuflow wrote.")
    if version > kind.model_fields["schema_version"].default:
        raise InputError(f"{label} has format version {version}, from a newer npuflow. Upgrade npuflow to read it.")
    try:
        migrate(opened := kind.model_validate(document))
        return opened
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f"{label} is damaged at {'.'.join(map(str, problem['loc']))}: {problem['msg']}.") from error


def load_stored(kind: type[DocumentT], path: Path) -> DocumentT:
    try:
        document = json.loads(read_text(path, _MAX_STORED_BYTES))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not whole JSON ({one_line(error, 100)}). Copy it again.") from error
    return read_stored(kind, document, path)


def read_build(path: Path) -> Iterator[Report]:
    """The report of each job of a build."""
    for job in load_stored(Manifest, path).jobs:
        file = path.parent / (job.dir or "") / REPORT
        if job.dir and file.is_file():
            yield load_stored(Report, file)
        else:
            stage = Stage(name="build", status="failed", message=job.message or f"{file} is missing.")
            yield Report(status="failed", source="toolchain", name=job.name, target=job.target, stages=[stage])
