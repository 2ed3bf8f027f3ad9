"""What earlier runs found out about files. A note counts only while its proof still holds."""

import json
import os
import shutil
from contextlib import suppress
from pathlib import Path

from npuflow.store.digests import read_settled, signature
from npuflow.store.files import file_digest, replacing, value_digest

_VERSION = 1


class Memo:
    """One small file a path, so runs need no lock. A note that cannot be read or written only costs time."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def digest(self, path: Path) -> str:
        """The file is read unless its signature is the one that it had, at rest, when it was last read."""
        if known := self.recall(path, value_digest(signature(path))):
            return known
        digest, settled = read_settled(path, file_digest)
        if settled:
            self.note(path, value_digest(settled), digest)
        return digest

    def recall(self, path: Path, proof: str) -> str | None:
        with suppress(OSError, ValueError, KeyError, TypeError):
            stored = json.loads(self._file(path).read_bytes())
            if stored["schema_version"] == _VERSION and stored["proof"] == proof:
                return str(stored["digest"])
        return None

    def note(self, path: Path, proof: str, digest: str) -> None:
        with suppress(OSError), replacing(self._file(path)) as fresh:
            fresh.write_text(json.dumps({"schema_version": _VERSION, "proof": proof, "digest": digest}), "utf-8")

    def clear(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _file(self, path: Path) -> Path:
        return self._folder / f"{value_digest(os.path.abspath(path))}.json"
