"""The text that snpe-diagview prints."""

import re

from npuflow.readers.snpe.runtime import MOST_KEPT, TOTAL, UNITS_PER_MS, Runtime, read_value, unit_named
from npuflow.report import Layer, Report

_AMOUNT = r"(?P<value>\d[\d.,' ]{0,30}?) ?(?P<unit>cycles?|[num\u00b5\u03bc\ufffd]?s)"
_STAGE = re.compile(rf"(?:Average )?(?P<label>[a-z][\w ()/-]{{0,80}}?) ?: ?{_AMOUNT}", re.IGNORECASE)
_LAYER = re.compile(
    rf"(?P<index>\d{{1,9}}) ?: ?(?:(?P<name>.{{1,1000}}?)(?: \((?:cycles|us)\))? ?: )?{_AMOUNT}"
    r"(?: ?: ?(?P<processor>\w{1,20}))?",
    re.IGNORECASE,
)
_LAYERS_START = re.compile(r"(?:Per-)?Layer (?:Execution )?Times", re.IGNORECASE)
_FACT = re.compile(r"(Log File Created|Time Scale|Software library version): (.{1,200})", re.IGNORECASE)


class SnpeDiagview:
    def __init__(self) -> None:
        self.recognised = False
        self._runs = [Runtime()]
        self._facts: dict[str, str] = {}
        self._in_layers = False
        self._line_number = 0

    def feed(self, line: str) -> None:
        self._line_number += 1
        text = " ".join(line[:2000].split())
        if _LAYERS_START.match(text):
            self._in_layers = True
        elif self._in_layers and re.match(r"\d+ ?:", text):
            self._read_layer(text)
        elif fact := _FACT.fullmatch(text):
            self._facts[fact[1].capitalize()] = fact[2]
        elif stage := _STAGE.fullmatch(text):
            self._read_stage(stage)
        elif text.lower().startswith(f"{TOTAL.lower()}:"):
            self._runs[-1].add_damaged(self._line_number, TOTAL)

    def finish(self) -> list[Report]:
        return [run.to_report(self._facts) for run in self._runs]

    def _read_stage(self, stage: re.Match[str]) -> None:
        unit = unit_named(stage["unit"])
        value = read_value(stage["value"], unit)
        if value is None:
            self._runs[-1].add_damaged(self._line_number, stage["label"])
        elif unit in UNITS_PER_MS:
            if stage["label"].lower() == TOTAL.lower() and self._runs[-1].total_ms:
                self._runs = [*self._runs[-MOST_KEPT:], Runtime()]
            self._runs[-1].add_stage(stage["label"], value / UNITS_PER_MS[unit], {})
            self.recognised |= bool(self._runs[-1].total_ms)

    def _read_layer(self, text: str) -> None:
        run = self._runs[-1]
        row = _LAYER.fullmatch(text)
        if row is None:
            run.add_damaged(self._line_number, text)
            return
        self.recognised = True
        name = row["name"] or f"layer_{row['index']}"
        unit = unit_named(row["unit"])
        value = read_value(row["value"], unit)
        if value is None:
            run.add_damaged(self._line_number, name)
        placement = row["processor"].lower() if row["processor"] else None
        run.add_layer(Layer(name=name, origin=re.sub(r":OpId_\d+$", "", name), placement=placement), value, unit)
