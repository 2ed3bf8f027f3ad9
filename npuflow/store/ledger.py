"""The file beside our files that holds the digest of each."""

import json
from collections.abc import Mapping
from pathlib import Path

from npuflow.basics.errors import file_errors
from npuflow.store.files import read_object, replacing

# Each kind of output has its own ledger, so that they can share a folder.
RESULT_LEDGER = ".npuflow.json"
BUILD_LEDGER = ".npuflow-build.json"
DRAWN_LEDGER = ".npuflow-drawn.json"
_VERSION = 2


def read_ledger(path: Path) -> dict[str, str] | None:
    """None where there is none that holds digests."""
    digests = read_object(path).get("files")
    return digests if isinstance(digests, dict) else None


def write_ledger(path: Path, digests: Mapping[str, str], **more: object) -> None:
    with file_errors("write", path), replacing(path) as scratch:
        scratch.write_text(json.dumps({"schema_version": _VERSION, "files": digests, **more}), encoding="utf-8")
