"""Hashing, and writes that are whole or absent."""

import hashlib
import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath
from typing import Any


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def value_digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch file that takes the place of `path` once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".npuflow-{secrets.token_hex(6)}.tmp")
    try:
        yield scratch
        os.replace(scratch, path)
    finally:
        scratch.unlink(missing_ok=True)


def files_below(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())


def named_files(folder: Path) -> dict[str, Path]:
    """The files below a folder, by their path within it."""
    return {path.relative_to(folder).as_posix(): path for path in files_below(folder)}


def read_object(path: Path) -> dict[str, Any]:
    """Empty unless the file holds a JSON object."""
    with suppress(OSError, ValueError, RecursionError):
        if path.is_file() and isinstance(stored := json.loads(path.read_bytes()), dict):
            return stored
    return {}


def stays_inside(name: str) -> bool:
    return bool(PurePath(name).parts) and not PurePath(name).anchor and ".." not in PurePath(name).parts
