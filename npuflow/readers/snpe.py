"""A Qualcomm SNPE benchmark, as Markdown tables or as CSV."""

import csv
import re

from npuflow.readers.kneron.nodes import MAX_ROWS
from npuflow.report import Layer, Performance, Report, Stage

_LAYER = re.compile(r"\(Name:(.{1,1000}) Type:(\w{1,80})\)")
_TOTAL = "Total Inference Time"
_FACTS = ("Model", "Total ", "Converter ", "SNPE", "Configuration", "Execution", "Input ", "Device", "Runs")
_RUNTIME = re.compile(r"(?:CPU|GPU|DSP|AIP|HTA|HTP)\w{0,20}", re.IGNORECASE)
_NUMBER = re.compile(r"\d{1,20}(?:[.,]\d{1,20})?(?:[eE]\+?\d{1,2})?")
_GROUPED = re.compile(r"\d{1,3}(?:[, \u202f']\d{3})+")


class Snpe:
    def __init__(self) -> None:
        self._report = Report(status="evaluated", source="snpe")
        self._average = 0  # which of a row's three figures is the average
        self._unit = ""
        self._rollup: dict[str, str] = {}

    @property
    def recognised(self) -> bool:
        return bool(self._report.layers) or self._report.performance.latency_ms is not None

    def feed(self, line: str) -> None:
        cells = _cells(line.strip()[:20_000])
        if len(cells) < 2:
            return
        figures = [cell.lower() for cell in cells if cell.lower().startswith(("avg", "max", "min"))][:3]
        if len(figures) == 3:
            self._average = next((index for index, cell in enumerate(figures) if cell.startswith("avg")), 0)
            self._unit = "cycle" if "cycle" in figures[0] else "us"
            return
        label_at = 1 if _NUMBER.fullmatch(cells[0]) else 0
        label = cells[label_at]
        rest = cells[label_at + 1 :]
        values = [value for cell in rest[:3] if (value := _value(cell, self._unit)) is not None]
        if len(values) == 3:
            self._row(label, values[self._average], values, [cell for cell in rest[3:5] if _RUNTIME.match(cell)])
        elif self._report.layers and values and len(rest) <= 2 and len(self._rollup) < 500:
            self._rollup[f"roll-up/{label}"] = rest[0]
        elif label.startswith(_FACTS) and rest and len(self._report.facts) < 500:
            self._report.facts[label.rstrip(":")] = " ".join(rest)

    def _row(self, label: str, average: float, values: list[float], runtimes: list[str]) -> None:
        report = self._report
        details = {"min": f"{min(values):.0f}", "max": f"{max(values):.0f}", "runtime": "|".join(runtimes)}
        if layer := _LAYER.search(label):
            if len(report.layers) < MAX_ROWS:
                in_cycles = self._unit != "us"
                report.layers.append(
                    Layer(
                        name=layer[1],
                        origin=layer[1],
                        op=layer[2],
                        placement=runtimes[0].lower() if runtimes else None,
                        cycles=average if in_cycles else None,
                        time_ms=None if in_cycles else average / 1000,
                        columns=details,
                    )
                )
        elif (runtimes or label == _TOTAL) and len(report.stages) < 500:
            report.stages.append(Stage(name=label, status="ok", latency_ms=average / 1000, details=details))
            if label == _TOTAL and average:
                report.performance = Performance(fps=1e6 / average, latency_ms=average / 1000)

    def finish(self) -> Report:
        self._report.facts |= self._rollup
        self._report.name = self._report.facts.get("Model Name")
        return self._report


def _cells(text: str) -> list[str]:
    if text.startswith("|"):
        cells = text.replace("\\|", "|").split("|")
    else:
        separator = max(",;\t", key=lambda mark: re.sub(r'"[^"]*"', "", text).count(mark) * (1 if mark == "," else 3))
        try:
            cells = (
                next(csv.reader([text], delimiter=separator, skipinitialspace=True), []) if separator in text else []
            )
        except csv.Error:
            cells = []
    return [cell for cell in map(str.strip, cells) if cell]


def _value(cell: str, unit: str) -> float | None:
    """Groups of three digits are thousands, except that a time may have one point."""
    points = 1 if unit == "cycle" else 2
    if _GROUPED.fullmatch(cell) or re.fullmatch(rf"\d{{1,3}}(?:\.\d{{3}}){{{points},}}", cell):
        return float(re.sub(r"\D", "", cell[:30]))
    return float(cell.replace(",", ".")) if _NUMBER.fullmatch(cell) else None
