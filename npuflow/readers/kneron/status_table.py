"""The `report on flow status` table, which pandas prints with right-aligned columns."""

import re
from dataclasses import dataclass, field

from npuflow.readers.lines import number

# A check mark after a trip through the wrong code page is several characters wide, which shifts the columns.
_MANGLED = re.compile(r"(?<= )(?:[^\x00-\x7f✗✘×]|\?|\\u2713|\\x[0-9a-f]{2})+\"?(?= |$)")
_CELL = re.compile(r"\S+(?: \S+)*")
_CHIP = re.compile(r"\bkdp\d{3}\b")


@dataclass
class Flow:
    """One call of `evaluate` or `analysis`, which print alike."""

    target: str | None = None
    phase: str | None = None
    failed_step: str | None = None
    cells: dict[str, str] = field(default_factory=dict)
    message: str | None = None
    failed: bool = False
    has_table: bool = False

    @property
    def fps(self) -> float | None:
        return number(self.cells.get("FPS")) or None


class StatusTable:
    """Fed the lines after the banner until `feed` returns False."""

    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        self._above: list[str] = []
        self._header: str | None = None
        self._lines = 0

    def feed(self, line: str) -> bool:
        text = line.strip()
        line = line.rstrip().removesuffix("\\").rstrip()
        self._lines += 1
        if not text or text.startswith("="):
            return self._lines < 40
        if self._header is not None:
            self._read_row(self._header, line)
            return False
        if re.match(r"category\s+case", text) and self._above:
            self._header = self._above[-1]
        elif chip := _CHIP.search(text):
            self._flow.target = self._flow.target or chip[0]
        self._above.append(line)
        return len(self._above) < 4

    def _read_row(self, header: str, line: str) -> None:
        """Measured from the right edge, which indentation and prefixes cannot move."""
        flow = self._flow
        line = _MANGLED.sub("✓", line.replace("\t", " "))
        shift = len(header) - len(line)
        start = 0
        for cell in _CELL.finditer(line):
            end = max(0, cell.end() + shift)
            name = header[start:end].strip()
            start = end
            if name and name != "...":
                flow.cells[name] = cell[0]
        flow.has_table = True
        if "knerex" in flow.cells:
            flow.phase = "quantize"
        for name, text in flow.cells.items():
            if text in ("x", "✗", "✘", "×") or text.startswith(("Err:", "compiler invalid")):
                flow.failed = True
                flow.failed_step = flow.failed_step or name
