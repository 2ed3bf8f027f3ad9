"""Where a NEF's models lie in memory, from batch_compile's log, fw_info.txt and ioinfo.csv."""

import re

from npuflow.readers.kneron.run import Run
from npuflow.report import CpuNode, NefModel, NefTensor

PARTS = ("input", "output", "work", "commands", "weights", "setup")

_HEX = r"0x([0-9a-fA-F]{1,16})"
_ID = re.compile(r"\bid: \[?(\d{1,10})")
_VERSION = re.compile(rf"\bversion: \[?{_HEX}")
_REGION = re.compile(rf"addr: {_HEX}, size: {_HEX}")
_END = re.compile(rf"(?:end addr |dram_addr_end \[){_HEX}")
_BRACKETED = re.compile(rf"\w+ \[{_HEX}\]")
_NAME = re.compile(r"\[([^\[\]]{1,200})\]")
IOINFO_ROW = r"""["']? *([ioc])["']?([,;\t]) ?["']?(\d{1,4})["']?\2(.{1,300}?)((?:\2 ?["']?\d{1,9}["']?){3,4})[,;\t]*"""


class MemoryMap:
    def __init__(self, run: Run) -> None:
        self.run = run
        self._model: NefModel | None = None
        self._name: str | None = None

    def feed(self, text: str) -> None:
        if name := _NAME.fullmatch(text):
            self._name = name[1]
        if found := _ID.search(text):
            self._model = self.run.model(int(found[1]))
            self._model.name = self._name or self._model.name
            self._model.memory = {}
            self._model.addresses = {}
        if end := _END.search(text):
            self.run.end_address = int(end[1], 16)
        if "total bin size" in text and not self.run.failure:
            self.run.stage("compile").status = "ok"
        model = self._model
        if model is None:
            return
        if version := _VERSION.search(text):
            model.version = int(version[1], 16)
        elif (region := _REGION.search(text)) and len(model.memory) < len(PARTS):
            part = PARTS[len(model.memory)]
            model.addresses[part] = int(region[1], 16)
            model.memory[part] = int(region[2], 16)
        elif text.startswith(("size: input", "addr: input")):
            values = dict(zip(PARTS, (int(value, 16) for value in _BRACKETED.findall(text)), strict=False))
            (model.memory if text.startswith("size") else model.addresses).update(values)


def read_ioinfo_row(run: Run, row: re.Match[str]) -> None:
    name = row[4].strip("\"' ")
    sizes = [int(size) for size in re.findall(r"\d+", row[5])]
    model = run.model(None)
    if len(model.inputs) + len(model.outputs) + len(run.cpu_nodes) > 10_000:
        return
    if row[1] == "c":
        run.cpu_nodes.append(CpuNode(name=name))
    else:
        (model.inputs if row[1] == "i" else model.outputs).append(NefTensor(name=name, shape=[1, *sizes][-4:]))
