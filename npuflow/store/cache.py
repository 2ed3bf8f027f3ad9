"""Results by content. An entry appears whole, is verified as it is read, and is dropped when damaged."""

import json
import os
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout

from npuflow.basics.text import printable
from npuflow.report import Document, Part
from npuflow.store.digests import current_digest, file_digests
from npuflow.store.files import files_below, named_files

_FORMAT = "v1"
_INDEX = "entry.json"
_FILES = "files"
_PARTIAL = ".partial"


class EntryInfo(Part):
    key: str
    stage: str
    label: str
    size_bytes: int
    last_used: float
    """Seconds since 1970."""


class CacheState(Document):
    dir: str
    size_bytes: int
    entries: list[EntryInfo]
    removed: list[EntryInfo]


def cache_dir() -> Path:
    return Path(os.environ.get("NPUFLOW_CACHE_DIR") or platformdirs.user_cache_dir("npuflow")).expanduser()


def _is_model_at(file: Path, digest: str) -> bool:
    """Only models are worth linking, and nothing writes to those after they are restored."""
    with suppress(OSError):
        is_model = file.suffix in (".onnx", ".nef", ".bie") and file.is_file() and not file.is_symlink()
        return is_model and current_digest(file) == digest
    return False


class Cache:
    """A key is locked only while it is read or written, so no run waits for another's toolchain.

    No key means no caching, and a cache that cannot be written acts like an empty one.
    """

    def __init__(self) -> None:
        self.root = cache_dir()
        self._entries = self.root / _FORMAT / "entries"
        self._locks = self.root / _FORMAT / "locks"

    def has(self, key: str | None) -> bool:
        with self._verified(key) as sources:
            return bool(sources)

    def restore(self, key: str | None, into: Path, earlier: Path | None = None) -> bool:
        """A model that is already in the folder `earlier` is linked from there, and our copy is not even read."""
        with self._verified(key, earlier) as sources:
            for name, source in sources.items():
                (into / name).parent.mkdir(parents=True, exist_ok=True)
                if earlier and source == earlier / name:
                    with suppress(OSError):  # Windows may forbid links
                        (into / name).symlink_to(source.absolute())
                        continue
                shutil.copyfile(source, into / name)
            return bool(sources)

    def save(self, key: str | None, files: Mapping[str, Path | str], stage: str, label: str) -> None:
        """Each value is a file to copy, or text."""
        if key is None:
            return
        partial = self._entries / f"{key}{_PARTIAL}"
        # A full cache disk must not cost the user a finished build.
        with suppress(OSError), self.lock(key):
            try:
                shutil.rmtree(partial, ignore_errors=True)
                for name, content in files.items():
                    path = partial / _FILES / name
                    path.parent.mkdir(parents=True, exist_ok=True)
                    if isinstance(content, Path):
                        shutil.copyfile(content, path)
                    else:
                        path.write_text(content, encoding="utf-8")
                digests = file_digests(named_files(partial / _FILES))
                index = {"schema_version": 1, "stage": stage, "label": label, "files": digests}
                (partial / _INDEX).write_text(json.dumps(index), encoding="utf-8")
                shutil.rmtree(self._entries / key, ignore_errors=True)
                partial.rename(self._entries / key)
            finally:
                shutil.rmtree(partial, ignore_errors=True)

    @contextmanager
    def _verified(self, key: str | None, earlier: Path | None = None) -> Iterator[dict[str, Path]]:
        """Where each of the entry's files lies as it was written; nothing if one does not."""
        if key is None or not os.path.exists(self._entries / key):
            yield {}
            return
        folder = self._entries / key
        intact = {}
        with ExitStack() as stack:
            with suppress(OSError, ValueError, KeyError, TypeError):
                stack.enter_context(self.lock(key))
                recorded = json.loads((folder / _INDEX).read_bytes())["files"]
                ours = named_files(folder / _FILES)
                at_hand = {
                    name: earlier / name for name in ours if earlier and _is_model_at(earlier / name, recorded[name])
                }
                digests = file_digests({name: path for name, path in ours.items() if name not in at_hand})
                if digests | {name: recorded[name] for name in at_hand} == recorded:
                    intact = ours | at_hand
                    os.utime(folder / _INDEX)
            if not intact:
                shutil.rmtree(folder, ignore_errors=True)
            yield intact

    def entries(self) -> list[EntryInfo]:
        """The least recently used first."""
        found = []
        for folder in self._entries.iterdir() if self._entries.is_dir() else ():
            info = EntryInfo(key=folder.name, stage="damaged", label="", size_bytes=0, last_used=0)
            with suppress(OSError, ValueError, KeyError, TypeError):
                info.size_bytes = sum(path.stat().st_size for path in files_below(folder))
                index = json.loads((folder / _INDEX).read_bytes())
                info.stage = str(index["stage"])
                info.label = str(index["label"])
                info.last_used = min((folder / _INDEX).stat().st_mtime, time.time())
            found.append(info)
        return sorted(found, key=lambda info: info.last_used)

    def state(self, removed: list[EntryInfo]) -> CacheState:
        entries = self.entries()
        size = sum(info.size_bytes for info in entries)
        return CacheState(dir=printable(self.root), size_bytes=size, entries=entries, removed=removed)

    def prune(self, max_bytes: int) -> list[EntryInfo]:
        """Remove the least recently used entries that no run holds, until the rest fit."""
        entries = self.entries()
        removed = []
        size = sum(info.size_bytes for info in entries)
        for info in entries:
            if size > max_bytes or info.stage == "damaged":
                with suppress(Timeout), self.lock(info.key.removesuffix(_PARTIAL), timeout=0):
                    shutil.rmtree(self._entries / info.key, ignore_errors=True)
                    size -= info.size_bytes
                    removed.append(info)
        return removed

    def lock(self, key: str, timeout: float = -1) -> FileLock:
        self._locks.mkdir(parents=True, exist_ok=True)
        return FileLock(self._locks / key, timeout=timeout)
