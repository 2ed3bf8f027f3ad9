"""The data files that a report names. A result may be used again for the same bytes under other names."""

import re
from collections.abc import Mapping

from npuflow.report import Calibration, Comparison, Report


def names_data_files(report: Report) -> bool:
    return any(calibration.skipped for calibration in _calibrations(report)) or bool(_comparisons(report))


def rename_data_files(report: Report, new_names: Mapping[str, str]) -> None:
    """Call this before the review, which words the findings that hold these names."""
    for comparison in _comparisons(report):
        comparison.input = new_names.get(comparison.input, comparison.input)
    for calibration in _calibrations(report):
        calibration.skipped = [_renamed(entry, new_names) for entry in calibration.skipped]


def _comparisons(report: Report) -> list[Comparison]:
    return [item for run in (report, *report.runs) if run.accuracy for item in run.accuracy.comparisons]


def _calibrations(report: Report) -> list[Calibration]:
    quantizations = (run.quantization for run in (report, *report.runs))
    return [quantization.calibration for quantization in quantizations if quantization and quantization.calibration]


def _renamed(entry: str, new_names: Mapping[str, str]) -> str:
    """An entry is a name, then its cause in brackets. Either may hold brackets too."""
    for bracket in reversed(list(re.finditer(r" \(", entry))):
        if (name := entry[: bracket.start()]) in new_names:
            return new_names[name] + entry[bracket.start() :]
    return entry
