"""An SNPE benchmark, as Markdown tables or as CSV. Each runtime has its own group of columns."""

import csv
import re
from itertools import dropwhile

from npuflow.basics.errors import InputError
from npuflow.readers.snpe.runtime import CYCLES, MOST_KEPT, TOTAL, UNITS_PER_MS, Runtime, read_value, unit_named
from npuflow.report import Layer, Report

_LAYER = re.compile(r"\(Name:(.{1,1000}) Type:(\w{1,80})\)", re.IGNORECASE)
_LAYER_START = re.compile(r"layer_\d|.{0,40}\(Name:", re.IGNORECASE)
_FACTS = ("Model", "Total ", "Converter ", "SNPE", "Configuration", "Execution", "Input ", "Device", "Runs")
_PROCESSOR = "(?:CPU|GPU|DSP|AIP|HTA|HTP)"
_RUNTIME = re.compile(rf"{_PROCESSOR}\w{{0,20}}", re.IGNORECASE)
_HEADING = re.compile(r"(\w{1,60}?)[_ ]timing\b", re.IGNORECASE)
_FIGURE = re.compile(r"(avg|max|min)[^(]{0,20}(?:\((.{1,20})\))?", re.IGNORECASE)
_MARKDOWN_BAR = re.compile(rf"(?<!\\)\|(?!{_PROCESSOR})|(?<![\w\\])\||(?<=\d)\|")  # but not the one in CPU|DSP
_MOST_RUNTIMES = 32


class SnpeTables:
    def __init__(self) -> None:
        self.recognised = False
        self._runtimes: dict[str, Runtime] = {}
        self._headings: list[str] = []
        self._groups = [(self._runtime(""), CYCLES)]  # each group of columns, and its unit
        self._has_header = False
        self._width = 4  # the columns of one group
        self._average = 0  # which of a group's three figures is the average
        self._facts: dict[str, str] = {}
        self._rollup: dict[str, str] = {}
        self._line_number = 0
        self._heading_line = -1

    def feed(self, line: str) -> None:
        self._line_number += 1
        cells = list(dropwhile(lambda cell: not cell, _cells(line.strip()[:20_000])))
        if not cells or self._read_heading(cells) or self._read_header(cells):
            return
        is_numbered = read_value(cells[0], "") is not None and len(cells) > 1
        label, *rest = cells[is_numbered:]
        filled = [cell for cell in rest if cell]
        if self._read_row(label, rest if len(self._groups) > 1 else filled) or not filled:
            return
        if self.recognised and len(filled) <= 2 and read_value(filled[0], CYCLES) is not None:
            if len(self._rollup) < MOST_KEPT:
                self._rollup[f"roll-up/{label}"] = filled[0]
        elif label.startswith(_FACTS) and len(self._facts) < MOST_KEPT:
            self._facts[label.rstrip(":")] = " ".join(filled)

    def finish(self) -> list[Report]:
        found = [runtime for runtime in self._runtimes.values() if runtime.layers or runtime.stages or runtime.damaged]
        return [runtime.to_report(self._facts | self._rollup) for runtime in found]

    def _runtime(self, name: str) -> Runtime:
        return self._runtimes.setdefault(name, Runtime(name or None))

    def _read_heading(self, cells: list[str]) -> bool:
        names = [match[1].upper() for cell in cells if (match := _HEADING.match(cell))]
        if not names or not _HEADING.match(cells[0]):
            return False
        self._headings = names
        self._heading_line = self._line_number
        return True

    def _read_header(self, cells: list[str]) -> bool:
        figures = [(column, match) for column, cell in enumerate(cells) if (match := _FIGURE.match(cell))]
        if len(figures) < 3:
            return False
        kinds = [match[1].lower() for _, match in figures]
        # With a column missing, a neighbour would be taken for the average.
        is_whole = len(set(kinds[:3])) == 3 and kinds == kinds[:3] * (len(kinds) // 3)
        if not is_whole and self._heading_line == self._line_number - 1:
            raise InputError(f"lacks avg, max or min for a runtime in its header, line {self._line_number}. Mend it.")
        if len(set(kinds[:3])) < 3:
            return False
        self._has_header = True
        self._average = next((at for at, (_, match) in enumerate(figures[:3]) if match[1].lower() == "avg"), 0)
        starts = [item for item in figures if item[1][1].lower() == figures[0][1][1].lower()][:_MOST_RUNTIMES]
        self._width = starts[1][0] - starts[0][0] if len(starts) > 1 else 4
        names = self._headings
        if len(set(names)) != len(starts) or len(self._runtimes) > _MOST_RUNTIMES:
            names = [str(number) for number in range(1, len(starts) + 1)] if len(starts) > 1 else [""]
        self._groups = [
            (self._runtime(name), CYCLES if CYCLES in match.string.lower() else unit_named(match[2] or "us"))
            for name, (_, match) in zip(dict.fromkeys(names), starts, strict=True)
        ]
        return True

    def _read_row(self, label: str, cells: list[str]) -> bool:
        """Whether the row is a layer or a stage, of any runtime."""
        is_layer = bool(_LAYER_START.match(label))
        is_timed = is_layer or label.lower() == TOTAL.lower()
        taken = False
        for index, (runtime, unit) in enumerate(self._groups):
            group = cells[index * self._width :][: self._width]
            if unit != CYCLES and unit not in UNITS_PER_MS and not is_timed:
                continue  # a table of memory or power
            if group and not any(group) and any(cells):
                continue  # this runtime has no such row
            values = [value for cell in group[:3] if (value := read_value(cell, unit)) is not None]
            processors = "|".join(cell for cell in group[1:] if _RUNTIME.match(cell))
            if not is_timed and not (processors and values):
                continue
            whole = len(values) == 3
            if not whole and not self._has_header:
                continue
            taken = True
            layer = _LAYER.search(label)
            if not whole or (is_layer and not layer):
                runtime.add_damaged(self._line_number, layer[1] if layer else label)
            details = {"min": f"{min(values):.0f}", "max": f"{max(values):.0f}", "runtime": processors} if whole else {}
            if layer:
                placement = processors.partition("|")[0].lower() or None
                row = Layer(name=layer[1], origin=layer[1], op=layer[2], placement=placement, columns=details)
                runtime.add_layer(row, values[self._average] if whole else None, unit)
            elif whole and not is_layer:
                runtime.add_stage(label, values[self._average] / UNITS_PER_MS.get(unit, 1000), details)
            self.recognised |= bool(runtime.layers or runtime.total_ms)
        return taken


def _cells(text: str) -> list[str]:
    if text.startswith("|"):
        return [cell.replace("\\|", "|").strip() for cell in _MARKDOWN_BAR.split(text)]
    unquoted = re.sub(r'"[^"]*"', "", text)
    separator = max(",;\t", key=lambda mark: unquoted.count(mark) * (1 if mark == "," else 3))
    try:
        return [cell.strip() for cell in next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])]
    except csv.Error:
        return []
