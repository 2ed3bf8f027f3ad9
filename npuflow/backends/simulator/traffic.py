"""Which tensors stay on the chip, and so how many bytes each pass moves to and from memory."""

from collections import OrderedDict, defaultdict
from dataclasses import dataclass

from npuflow.backends.simulator.lowering import Buffer, Pass


@dataclass
class Traffic:
    read: list[float]
    written: list[float]
    """Bytes, for each pass."""
    work_bytes: float
    """The most that the work area holds at once."""


def schedule(passes: list[Pass], sram_bytes: float) -> Traffic:
    readers: dict[Buffer, list[int]] = defaultdict(list)
    for index, step in enumerate(passes):
        for buffer in step.reads:
            readers[buffer].append(index)
    read = [0.0] * len(passes)
    written = [0.0] * len(passes)
    resident: OrderedDict[Buffer, None] = OrderedDict()  # the least recently used first
    unsaved: dict[Buffer, int] = {}  # on the chip only, with the pass that made each
    born: dict[Buffer, int] = {}  # in memory, with the pass that first needs room for each
    streamed: Buffer | None = None
    held = 0.0  # the bytes of `resident`

    def save(buffer: Buffer) -> None:
        if buffer in unsaved:
            born[buffer] = unsaved.pop(buffer)
            written[born[buffer]] += buffer.size

    for index, step in enumerate(passes):
        result = step.writes
        size = result.size if step.written is None else step.written
        working = sum(buffer.size for buffer in step.reads) + size
        operands = dict.fromkeys(step.reads)
        for buffer in operands:
            if buffer in resident:
                del resident[buffer]
                held -= buffer.size
            elif buffer is not streamed:
                read[index] += buffer.size
                born.setdefault(buffer, 0 if buffer.in_memory else index)
        while resident and held + working > sram_bytes:
            evicted, _ = resident.popitem(last=False)
            held -= evicted.size
            save(evicted)
        tiled = working > sram_bytes
        later = readers.get(result, [])
        streams = tiled and later == [index + 1] and passes[index + 1].pointwise and not result.in_memory
        streamed = result if streams else None
        if result.in_memory or (tiled and not streams):
            written[index] += size
            born.setdefault(result, index)
        elif not tiled and later:
            unsaved[result] = index
            operands[result] = None
        for buffer in operands:
            if readers[buffer][-1] == index:
                unsaved.pop(buffer, None)
            elif tiled:
                save(buffer)
            else:
                resident[buffer] = None
                held += buffer.size
    return Traffic(read, written, _peak(born, readers))


def _peak(born: dict[Buffer, int], readers: dict[Buffer, list[int]]) -> float:
    changes: dict[int, float] = defaultdict(float)
    for buffer, first in born.items():
        if buffer.role == "work":
            changes[first] += buffer.size
            changes[max([first, *readers.get(buffer, [])]) + 1] -= buffer.size
    peak = held = 0.0
    for index in sorted(changes):
        held += changes[index]
        peak = max(peak, held)
    return peak
