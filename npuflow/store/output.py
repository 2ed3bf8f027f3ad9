"""An output folder: one writer at a time, results whole or absent, and the user's own files left alone."""

import errno
import json
import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from types import TracebackType
from typing import Self

from filelock import FileLock, Timeout

from npuflow.chips import Chip
from npuflow.errors import InputError, file_errors, one_line
from npuflow.findings.files import EARLIER_NEF, FOREIGN_NEF
from npuflow.report import Report

DEFAULT_ROOT = Path("npuflow-out")
REPORT = "report.json"
FAILED = "failed"  # where a failure goes when the folder holds a good run

_LEDGER = ".npuflow.json"
_LEDGER_VERSION = 1
_STAGING = ".npuflow-staging"
_COMMITTED = ".npuflow-committed"
_OLD = ".old"  # for a NEF that nothing replaces: it is kept, but can no longer pass for a NEF
_LOCK = ".npuflow.lock"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def default_folder(name: str, chip: Chip, *, prepared: bool = False) -> Path:
    """`prepare` has its own, or it would replace a NEF that took hours."""
    return DEFAULT_ROOT / f"{name}-{chip.name}{'-prepared' if prepared else ''}"


class LockedFolder:
    """Creates a folder and holds it against other runs. If nothing is left in it, it is removed again."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = FileLock(path / _LOCK, timeout=0)
        self._created: list[Path] = []

    def __enter__(self) -> Self:
        with file_errors("write to the output folder", self.path):
            self._created = [folder for folder in (self.path, *self.path.parents) if not folder.exists()]
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                self._lock.acquire()
            except Timeout:
                raise InputError(
                    f"Another npuflow run is writing to {self.path}. Wait for it, or choose another --out."
                ) from None
        return self

    def __exit__(self, _: object, error: BaseException | None, __: TracebackType | None) -> None:
        with suppress(OSError):
            (self.path / _LOCK).unlink()
        self._lock.release()
        for folder in self._created:
            with suppress(OSError):
                folder.rmdir()
        if isinstance(error, OSError):  # reading reports its own errors, so this one is from writing
            fix = "Free some disk space, or choose" if error.errno in _NO_ROOM else "Choose"
            cause = error.strerror or one_line(error)
            raise InputError(f"Cannot write to {self.path}: {cause}. {fix} another --out.") from error


class OutputFolder(LockedFolder):
    """Work goes into `staging`. One rename commits it; a run killed after that is finished by the next."""

    def __init__(self, path: Path, inputs: Iterable[Path] = ()) -> None:
        super().__init__(path)
        self.staging = path / _STAGING
        self._inputs = {file.resolve() for file in inputs}

    def __enter__(self) -> Self:
        super().__enter__()
        try:
            with file_errors("write to the output folder", self.path):
                self._roll_forward()
                shutil.rmtree(self.staging, ignore_errors=True)
                self.staging.mkdir()
        except BaseException:
            self.__exit__(None, None, None)
            raise
        return self

    def __exit__(self, _: object, error: BaseException | None, __: TracebackType | None) -> None:
        shutil.rmtree(self.staging, ignore_errors=True)
        with suppress(OSError):
            self._roll_forward()
        super().__exit__(None, error, None)

    def home_of(self, report: Report) -> Path:
        """Where this report's files will be."""
        spared = report.status == "failed" and _ledger(self.path).get("good")
        return self.path / FAILED if spared else self.path

    def publish(self, report: Report) -> Report:
        """Move the staged files and the report into place. The result's paths start from this folder."""
        home = self.home_of(report)
        ours = {*_owned(home), *(entry.name for entry in self.staging.iterdir())}
        strays = [file.name for file in home.glob("*.nef") if file.name not in ours and not self._holds_input(file)]
        if strays:
            report.findings.append(FOREIGN_NEF.finding(names=", ".join(strays)))
        for name in _owned(home):
            if name.endswith(".nef") and not (self.staging / name).exists() and not self._holds_input(home / name):
                report.findings.append(EARLIER_NEF.finding(name=name, new_name=name + _OLD))
        report.artifacts["report"] = REPORT
        (self.staging / REPORT).write_text(report.to_json(), encoding="utf-8")
        self.commit(home, good=report.status != "failed")
        if home == self.path:
            return report
        return report.model_copy(
            update={"artifacts": {key: f"{FAILED}/{name}" for key, name in report.artifacts.items()}}
        )

    def commit(self, home: Path, *, good: bool) -> None:
        staged = sorted(entry.name for entry in self.staging.iterdir())
        for name in staged:
            if self._holds_input(home / name):
                raise InputError(f"The output would overwrite the input {home / name}. Choose another --out.")
        self._settle_links(home)
        ledger = {
            "schema_version": _LEDGER_VERSION,
            "files": staged,
            "good": good,
            "aside": home != self.path,
            "keep": [name for name in _owned(home) if self._holds_input(home / name)],
        }
        (self.staging / _LEDGER).write_text(json.dumps(ledger), encoding="utf-8")
        self.staging.rename(self.path / _COMMITTED)
        with file_errors("write to the output folder", self.path):
            self._roll_forward()

    def _settle_links(self, home: Path) -> None:
        """A staged link stands for an unchanged file of this folder, which stays untouched if it is in its place."""
        in_place = _owned(home) if home == self.path else []
        for link in [path for path in self.staging.rglob("*") if path.is_symlink()]:
            name = link.relative_to(self.staging).as_posix()
            file = self.path / name
            if link.resolve() != file.resolve():
                continue
            link.unlink()
            if name not in in_place:
                try:
                    os.link(file, link)
                except OSError:
                    shutil.copyfile(file, link)

    def _holds_input(self, path: Path) -> bool:
        real = path.resolve()
        return any(file.is_relative_to(real) for file in self._inputs)

    def _roll_forward(self) -> None:
        """Safe to repeat from any point. The report goes first and comes last, so it never describes a mixture."""
        committed = self.path / _COMMITTED
        ledger = _ledger(committed)
        if ledger:
            home = self.path / FAILED if ledger.get("aside") else self.path
            home.mkdir(exist_ok=True)
            owned = _owned(home)
            new = _owned(committed)
            kept = ledger.get("keep")
            if REPORT in owned and (committed / REPORT).exists():
                _remove(home / REPORT)
            for name in set(owned) - set(new) - set(kept if isinstance(kept, list) else ()):
                if name.endswith(".nef") and (home / name).exists():
                    os.replace(home / name, home / f"{name}{_OLD}")
                _remove(home / name)
            for name in sorted(new, key=lambda name: name == REPORT):
                if (committed / name).exists():
                    if name in owned:
                        _remove(home / name)
                    _set_aside(home / name)
                    os.replace(committed / name, home / name)
            if home == self.path:
                _clear(self.path / FAILED)
            os.replace(committed / _LEDGER, home / _LEDGER)
        shutil.rmtree(committed, ignore_errors=True)


def _ledger(folder: Path) -> dict[str, object]:
    try:
        stored = json.loads((folder / _LEDGER).read_bytes())
    except (OSError, ValueError):
        return {}
    return stored if isinstance(stored, dict) else {}


def _owned(folder: Path) -> list[str]:
    """The names that the last run wrote in a folder."""
    names = _ledger(folder).get("files")
    names = names if isinstance(names, list) else []
    return [name for name in names if isinstance(name, str) and name == Path(name).name and name not in ("", "..")]


def _clear(folder: Path) -> None:
    if owned := _owned(folder):
        for name in (*owned, _LEDGER):
            _remove(folder / name)
        with suppress(OSError):
            folder.rmdir()


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _set_aside(path: Path) -> None:
    """Keep a file that is in the way and that we did not write."""
    backup = path
    while os.path.lexists(backup):
        backup = backup.with_name(backup.name + ".bak")
    if backup != path:
        path.rename(backup)
