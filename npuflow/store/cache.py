"""Results by content. An entry appears whole, is verified on every use, and is dropped when damaged."""

import json
import os
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout

from npuflow.report import Document, Part
from npuflow.store.digests import STAMPS_SHOW_CHANGES, let_fresh_files_settle
from npuflow.store.files import file_digest, file_digests, files_below, named_files
from npuflow.store.memo import Memo
from npuflow.text import printable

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


def _stand_in(file: Path, link: Path) -> None:
    """A symbolic link where there are any: a hard one moves the file's change time, so it would be hashed again."""
    try:
        link.symlink_to(file.absolute())
    except OSError:
        os.link(file, link)


class Cache:
    """A key is locked only while it is read or written, so no run waits for another's toolchain.

    No key means no caching, and a cache that cannot be written acts like an empty one.
    """

    def __init__(self) -> None:
        self.root = cache_dir()
        self._entries = self.root / _FORMAT / "entries"
        self._locks = self.root / _FORMAT / "locks"
        self.memo = Memo(self.root / _FORMAT / "memo")

    def has(self, key: str | None) -> bool:
        with self._verified(key) as (names, _):
            return bool(names)

    def restore(self, key: str | None, into: Path, earlier: Path | None = None) -> bool:
        """A file that is already in the folder `earlier`, unchanged, is linked from there to save copying it."""
        with self._verified(key, earlier) as (names, unchanged):
            for name in names:
                (into / name).parent.mkdir(parents=True, exist_ok=True)
                try:
                    _stand_in(unchanged[name], into / name)
                except (KeyError, OSError):
                    # Never a link to the cache's own file, which a change to the output would then damage.
                    shutil.copyfile(self._entries / str(key) / _FILES / name, into / name)
            return bool(names)

    def note_digests(self, key: str | None, published: Path) -> None:
        """Hash a new entry and the output made from it while both are in memory, so that no rebuild has to."""
        if key and STAMPS_SHOW_CHANGES:
            let_fresh_files_settle()
            with self._verified(key, published):
                pass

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
    def _verified(self, key: str | None, earlier: Path | None = None) -> Iterator[tuple[list[str], dict[str, Path]]]:
        """The entry's files if every one is as it was written, and otherwise none; and those that `earlier` has."""
        if key is None or not os.path.exists(self._entries / key):
            yield [], {}
            return
        folder = self._entries / key
        intact = list[str]()
        unchanged = dict[str, Path]()
        with ExitStack() as stack:
            with suppress(OSError, ValueError, KeyError, TypeError):
                stack.enter_context(self.lock(key))
                digests = json.loads((folder / _INDEX).read_bytes())["files"]
                files = named_files(folder / _FILES)
                unchanged = self._same_files(earlier, digests) if earlier else {}
                # What is to be copied out is always read, so the memo never vouches for bytes that go anywhere.
                found = {
                    name: self.memo.digest(path) if name in unchanged else file_digest(path)
                    for name, path in files.items()
                }
                if found == digests:
                    intact = list(found)
                    os.utime(folder / _INDEX)
            if not intact:
                shutil.rmtree(folder, ignore_errors=True)
            yield intact, unchanged

    def _same_files(self, folder: Path, digests: Mapping[str, str]) -> dict[str, Path]:
        """Only models are worth it, and nothing writes to those after they are restored."""
        found = {name: folder / name for name in digests if name.endswith((".onnx", ".nef", ".bie"))}
        found = {name: path for name, path in found.items() if os.path.isfile(path) and not path.is_symlink()}
        with suppress(OSError):
            return {name: path for name, path in found.items() if self.memo.digest(path) == digests[name]}
        return {}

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
        if removed or not max_bytes:
            self.memo.clear()
        return removed

    def lock(self, key: str, timeout: float = -1) -> FileLock:
        self._locks.mkdir(parents=True, exist_ok=True)
        return FileLock(self._locks / key, timeout=timeout)
