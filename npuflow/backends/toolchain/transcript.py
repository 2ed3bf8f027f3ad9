"""The raw log of a run, and where each of its stages starts."""

import re
import time
from dataclasses import dataclass
from typing import IO

from npuflow.backends.toolchain.secret import Redactor, Secret
from npuflow.basics.progress import Event, Progress

_MARK = re.compile(rb"\[npuflow\] (\w+) started(?: model=(\d{1,3}))?(?:: (\w{1,20}))?\r?\n")
_COUNT = re.compile(rb"\[npuflow\] (\w+) (\d{1,9})/(\d{1,9})\r?\n")
_MARK_BYTES = 80
_DETAIL_SECONDS = 0.1


@dataclass(frozen=True)
class Section:
    stage: str
    model: int | None
    offset: int


class Transcript:
    def __init__(self, file: IO[bytes], secret: Secret | None, names: list[str], progress: Progress) -> None:
        self.sections: list[Section] = []
        self._file = file
        self._names = names
        self._progress = progress
        self._redactor = Redactor(secret)
        self._written = 0
        self._tail = b""
        self._shown = 0.0

    def feed(self, chunk: bytes) -> None:
        self._write(self._redactor.feed(chunk))

    def finish(self) -> None:
        self._write(self._redactor.finish())

    def _write(self, chunk: bytes) -> None:
        self._file.write(chunk)
        self._file.flush()
        data = self._tail + chunk
        start = self._written - len(self._tail)
        self._written += len(chunk)
        end = 0
        for mark in _MARK.finditer(data):
            model = int(mark[2]) if mark[2] else None
            end = mark.end()
            if len(self.sections) < 1000:
                self.sections.append(Section(mark[1].decode(), model, start + mark.start()))
                about = self._names[model] if model is not None and len(self._names) > max(1, model) else ""
                self._progress(Event(mark[1].decode(), (mark[3] or b"").decode() or about))
        for count in _COUNT.finditer(data, end):
            end = count.end()
            self._progress(Event(count[1].decode(), "in the toolchain", int(count[2]), int(count[3])))
        self._tail = data[end:][-_MARK_BYTES:]
        last = re.split(rb"[\r\n]", data[end:][-300:].strip())[-1]
        if (
            last
            and self.sections
            and not last.startswith(b"[npuflow]")
            and time.monotonic() > self._shown + _DETAIL_SECONDS
        ):
            self._shown = time.monotonic()
            text = re.sub(r"\x1b\[[0-9;]*m", "", last.decode(errors="replace"))
            self._progress(Event(self.sections[-1].stage, text, passing=True))
