"""The node table, and the several ways in which releases name CPU nodes."""

import re
from dataclasses import dataclass, field

from npuflow.readers.lines import number, whole
from npuflow.report import CpuNode, Layer

MAX_ROWS = 200_000

_PLACEMENTS = {"NPU & CPU": "mixed"}
_ON_THE_CPU = ("cpu", "mixed")
_ABSENT = frozenset({"", "None", "NaN", "nan", "<NA>", "N/A"})
_MADE_BY_COMPILER = re.compile(r"(?:_split)?(?:_KNX_|_KNOPT_|_TxpOpt_|_KNERON_).*|_o\d+_kn$")
_COLUMNS = {
    "node": "name",
    "node origin": "origin",
    "type": "type",
    "runtime(ms)": "time_ms",
    "mac_cycle": "cycles",
    "rdma_amount(byte)": "read_bytes",
    "wdma_amount(byte)": "write_bytes",
    "weight_amount(byte)": "weight_bytes",
}
# Exporters name nodes after their operator; the log has no column for it.
_OP_IN_NAME = re.compile(r"(?:^|/|^node_)([A-Z][a-z]+(?:[A-Z][a-z]+)*|PRelu|MatMul)(?:_\d+)?$")


@dataclass
class NodeTable:
    header: list[str]
    rows: list[list[str] | str] = field(default_factory=list)
    """A console's rows stay text until they are needed, because most tables of a long log are dropped."""
    cut_short: bool = False

    def add(self, line: str) -> None:
        if len(self.rows) < MAX_ROWS:
            self.rows.append(line)

    @property
    def incomplete(self) -> bool:
        """Rows are numbered, though not in order, so a high number shows that others are missing."""
        firsts = (row.partition(",")[0] if isinstance(row, str) else row[0] for row in self.rows)
        numbers = [whole(first) or 0 for first in firsts] if not self.header[0] else []
        return self.cut_short or not self.rows or max(numbers, default=0) > len(self.rows) < MAX_ROWS

    def layers(self) -> list[Layer]:
        layers = []
        timed = set()
        above: list[str] = []
        keys = [_COLUMNS.get(column.lower()) for column in self.header]
        for row in self.rows:
            cells = _rejoined(split_cells(row), self.header) if isinstance(row, str) else row
            if "↑" in cells:
                cells = [
                    above[index] if cell == "↑" and index < len(above) else cell for index, cell in enumerate(cells)
                ]
            above = cells
            known = {}
            others = {}
            for column, key, cell in zip(self.header, keys, cells, strict=False):
                if cell in _ABSENT or not column:
                    continue
                if key:
                    known[key] = cell
                else:
                    others[column] = cell
            layer = _layer(known, others)
            command = (others.get("node backend"), others.get("CMD_node_idx"), layer.time_ms)
            layer.repeated = bool(layer.time_ms and command[0] and command in timed)
            timed.add(command)
            layers.append(layer)
        return layers


def split_cells(text: str) -> list[str]:
    text = text.removesuffix(",")
    return [cell.strip() for cell in (f"{text} " if text.endswith(",") else text).split(", ")]


def count_cells(text: str) -> int:
    """How many `split_cells` would give."""
    return text.count(", ") + text.endswith(",,") + 1


def _rejoined(cells: list[str], header: list[str]) -> list[str]:
    """Cells such as `[8, 8]` hold the separator."""
    surplus = len(cells) - len(header)
    if not surplus:
        return cells
    joined: list[str] = []
    for cell in cells:
        if surplus and joined and joined[-1].count("[") > joined[-1].count("]"):
            joined[-1] += f", {cell}"
            surplus -= 1
        else:
            joined.append(cell)
    return joined


def is_node_header(cells: list[str]) -> bool:
    return {"node", "type"} <= {cell.lower() for cell in cells}


def _layer(known: dict[str, str], others: dict[str, str]) -> Layer:
    name = known.get("name", "")
    kind = known.get("type")
    layer = Layer(
        name=name,
        origin=known.get("origin"),
        op=_op_of(name),
        placement=_PLACEMENTS.get(kind, kind.lower()) if kind else None,
        time_ms=number(known.get("time_ms")),
        cycles=number(known.get("cycles")),
        read_bytes=whole(known.get("read_bytes")),
        write_bytes=whole(known.get("write_bytes")),
        weight_bytes=whole(known.get("weight_bytes")),
        columns=others,
    )
    if layer.placement in _ON_THE_CPU and not layer.time_ms:
        # The toolchain measures the NPU alone, and writes zeros for the work that it did not measure.
        for measure in ("time_ms", "cycles", "read_bytes", "write_bytes", "weight_bytes"):
            setattr(layer, measure, getattr(layer, measure) or None)
    return layer


def _op_of(name: str) -> str | None:
    if "_KNOPT_dummy_bn" in name:
        return "Rescale"
    match = _OP_IN_NAME.search(base_name(name)[-200:])
    return match[1] if match else None


def base_name(name: str) -> str:
    """A node's name without what the compiler appended."""
    return _MADE_BY_COMPILER.sub("", name) or name


def parse_cpu_summary(text: str) -> list[CpuNode]:
    """`Add: a, b//Mul: c`. Names may hold `::` and `/`."""
    nodes = []
    for group in re.split(r"//(?=\w+: )", text):
        op, separator, names = group.partition(": ")
        if separator:
            nodes += [CpuNode(name=name.strip(), op=op.strip()) for name in names.split(", ") if name.strip()]
    return nodes


def reconcile(listed: list[CpuNode], layers: list[Layer], types: list[str], count: int | None) -> list[CpuNode]:
    """The CPU nodes from the best evidence: a list of names, else the table, else a warning's types."""
    names = {node.name for node in listed}
    for layer in layers:
        layer.helper = layer.placement in _ON_THE_CPU and "_KNOPT_" in layer.name and layer.name not in names
    rows = [layer for layer in layers if layer.placement in _ON_THE_CPU and not layer.helper]
    by_name = {layer.columns.get("node backend", "").removeprefix("cpu_fusion_node_"): layer for layer in rows}
    by_name |= {layer.name: layer for layer in rows}
    nodes = [node.model_copy() for node in listed] or [CpuNode(name=layer.name, op=layer.op) for layer in rows]
    for node in nodes:
        row = by_name.get(node.name or "")
        node.origin = (row.origin if row else None) or base_name(node.name or "")
        node.op = node.op or (types[0] if len(types) == 1 else None)
        if row and node.op:
            row.op = node.op
    # The warning's count is of nodes in some releases and of types in others; with one type both agree.
    return nodes or [CpuNode(op=op) for op in (types * min(count or 1, 10_000) if len(types) == 1 else types)]
