"""model_fx_report.json, model_fx_report.html and ioinfo.json."""

import re
from collections.abc import Iterable, Mapping
from html.parser import HTMLParser
from typing import Any

from npuflow.readers.kneron.nodes import MAX_ROWS, NodeTable, is_node_header
from npuflow.readers.kneron.run import NO_FPS, Run
from npuflow.report import NefTensor

_CHIP_KEY = re.compile(r"(kdp\d{3})/(.+)")
# `↑` means "as the row above"; these are what the wrong code page makes of it.
_ARROWS = {
    "?",
    "???",
    *("↑".encode().decode(page, "replace") for page in ("cp1252", "cp437", "cp850", "latin-1", "ascii")),
}


def read_summary(summary: Mapping[str, Any]) -> list[Run]:
    """A run for each chip in the report; none when it is not one."""
    runs: dict[str, Run] = {}
    general = {key: str(value) for key, value in summary.items() if not _CHIP_KEY.fullmatch(key)}
    for key, value in summary.items():
        if match := _CHIP_KEY.fullmatch(key):
            phase = "quantize" if f"{match[1]}/bie" in summary else "evaluate"
            runs.setdefault(match[1], Run(match[1])).summarize(phase, match[2], str(value))
    found = list(runs.values()) or ([Run()] if {"docker_version", "gen fx model report"} & general.keys() else [])
    for run in found:
        for key, value in general.items():
            run.note(key, value)
        if not any(stage.fps for stage in run.stages.values()):
            run.fail(next(iter(run.stages), None), message=NO_FPS)
    return found


def read_ioinfo(document: Mapping[str, Any], file_name: str) -> list[Run]:
    sides = [document.get("input"), document.get("output")]
    if not all(
        isinstance(side, list) and side and all(isinstance(item, dict) and "shape" in item for item in side)
        for side in sides
    ):
        return []
    run = Run()
    model_id = re.search(r"_modelid_(\d{1,10})(?:_|/)ioinfo", file_name)
    model = run.model(int(model_id[1]) if model_id else None)
    model.inputs, model.outputs = ([_tensor(item) for item in side or ()] for side in sides)
    run.stage("compile").status = "ok"
    return [run]


def _tensor(item: Mapping[str, Any]) -> NefTensor:
    def as_list(value: Any) -> Any:
        return value if isinstance(value, list) else [] if value is None else [value]

    tensor = NefTensor(
        name=item.get("name"),
        shape=item["shape"],
        onnx_shape=item.get("onnx_shape"),
        layout=item.get("data_format"),
        bits=item.get("bitw"),
        radix=as_list(item.get("radix")),
        scale=as_list(item.get("scale")),
        channel_axis=item.get("ch_dim"),
        stride=item.get("stride"),
    )
    if tensor.stride:  # negative strides are written as unsigned
        tensor.stride = [stride - 2**32 if stride >= 2**31 else stride for stride in tensor.stride]
    return tensor


class _Tables(HTMLParser):
    """Every table's cells, with the heading above it."""

    def __init__(self) -> None:
        super().__init__()
        self.tables: list[tuple[str, list[list[str]]]] = []
        self.open = False
        self._heading = ""
        self._text: list[str] = []

    def handle_starttag(self, tag: str, attrs: object) -> None:
        if tag == "table":
            self.tables.append((self._heading, []))
            self.open = True
        elif tag == "tr" and self.tables and len(self.tables[-1][1]) <= MAX_ROWS:
            self.tables[-1][1].append([])
        elif tag in ("td", "th", "h1", "h2"):
            self._text = []

    def handle_data(self, data: str) -> None:
        if len(self._text) < 1000:
            self._text.append(data)

    def handle_endtag(self, tag: str) -> None:
        if tag == "table":
            self.open = False
        elif tag in ("h1", "h2"):
            self._heading = "".join(self._text).strip()
        elif tag in ("td", "th") and self.tables and self.tables[-1][1]:
            cell = "".join(self._text).strip()
            self.tables[-1][1][-1].append("↑" if cell in _ARROWS else cell)


def read_html(lines: Iterable[str]) -> list[Run]:
    parser = _Tables()
    for line in lines:
        parser.feed(line)
    nodes = [(heading, rows) for heading, rows in parser.tables if rows and is_node_header(rows[0])]
    pairs = (row for heading, rows in parser.tables for row in rows if len(row) == 2 and row[0])
    runs = read_summary({row[0]: row[1] for row in pairs})
    for run in runs:
        for heading, (header, *rows) in nodes:
            if heading == run.target or len(runs) == 1:
                run.table = NodeTable(header, [row for row in rows if len(row) == len(header)], parser.open)
        if parser.open and not nodes:  # cut off inside the summary, which says nothing of the run
            run.stages = {}
            run.stopped_midway = True
    return runs
