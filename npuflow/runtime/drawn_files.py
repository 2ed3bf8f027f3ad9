"""A folder of drawn pictures, in which only our own unchanged files are replaced. `npuflow run` shares its ledger."""

from __future__ import annotations

import contextlib
import hashlib
import io
import json
import os
from pathlib import Path
from typing import Iterable

from PIL import Image

_LEDGER = ".npuflow-drawn.json"


def encoded(picture: Image.Image, name: str) -> bytes:
    content = io.BytesIO()
    picture.save(content, "PNG" if name.endswith(".png") else "JPEG", quality=92)
    return content.getvalue()


class DrawnFiles:
    def __init__(self, folder: Path, inputs: Iterable[Path]) -> None:
        self._folder = folder
        self._reserved = {os.path.realpath(path).lower() for path in inputs}
        self._digests: dict[str, str] = {}
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
            self._digests = dict(json.loads((folder / _LEDGER).read_bytes())["files"])

    def write(self, wanted: str, picture: Image.Image) -> str:
        """A file of the user's keeps its name, and ours takes the next: `a-2.jpg`."""
        stem, suffix = os.path.splitext(wanted)
        name, number = wanted, 1
        while not self._is_free(self._folder / name):
            number += 1
            name = f"{stem}-{number}{suffix}"
        content = encoded(picture, name)
        self._folder.mkdir(parents=True, exist_ok=True)
        (self._folder / name).write_bytes(content)
        self._reserved.add(os.path.realpath(self._folder / name).lower())
        self._digests[name] = hashlib.sha256(content).hexdigest()
        (self._folder / _LEDGER).write_text(json.dumps({"schema_version": 2, "files": self._digests}), encoding="utf-8")
        return name

    def _is_free(self, path: Path) -> bool:
        if os.path.realpath(path).lower() in self._reserved or path.is_symlink():
            return False
        ours = path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == self._digests.get(path.name)
        return ours or not path.exists()
