"""The three layouts in which a NEF describes its tensors."""

import math
import struct
from collections.abc import Sequence

from npuflow.chips import Chip
from npuflow.readers.nef.flat import Buffer, MalformedError, Table
from npuflow.report import NefModel, NefTensor

_LEGACY_MAGIC = 0x8EB5A462
_RAW = {100: "RAW8", 101: "RAW16", 102: "RAW_FLOAT"}
_SCALE_CODES = {1: "b", 2: "h", 3: "i", 4: "q", 5: "B", 6: "H", 7: "I", 8: "Q", 9: "f", 11: "d"}
_KNE_BUFFERS = {1: "input", 2: "output", 3: "work", 4: "weights", 5: "constants", 6: "cpu"}
_MARKER, _CPU, _OUTPUT, _DATA, _BLOCK, _INPUT = range(6)


def _tensor(chip: Chip | None, code: int, shape: Sequence[int], radix: list[int], scale: list[float]) -> NefTensor:
    if not all(map(math.isfinite, scale)) or not 0 < len(shape) <= 16 or min(shape) < 1:
        raise MalformedError("a tensor's shape or scale is impossible")
    layout = _RAW.get(code) or (chip.nef.layouts.get(code) if chip else None)
    wide = layout is not None and any(mark in layout for mark in ("HL", "16B", "RAW16"))
    bits = None if layout is None else {"RAW_FLOAT": 32, "PS_1W16C24B": 24}.get(layout, 16 if wide else 8)
    return NefTensor(
        shape=list(shape), layout=layout or str(code), format_code=code, bits=bits, radix=radix, scale=scale
    )


def read_setup(model: NefModel, setup: memoryview, chip: Chip | None) -> tuple[str, list[str | None]]:
    """Fill in the model's tensors, and return the layout's name and the names of its CPU nodes."""
    buffer = Buffer(setup)
    if buffer.unpack("I", 0)[0] == _LEGACY_MAGIC:
        return "legacy", _read_legacy(model, buffer, chip)
    root = buffer.root()
    model.inputs, model.outputs = ([_flat_tensor(table, chip) for table in root.tables(slot)] for slot in (2, 3))
    if not model.inputs or not model.outputs:
        raise MalformedError("the setup has no tensors")
    return "flatbuffer", [table.text(0) for table in root.tables(4)]


def _flat_tensor(table: Table, chip: Chip | None) -> NefTensor:
    quantization = table.table(4)
    entries = quantization.tables(0) if quantization else []
    radix = [entry.scalar(1, "i") for entry in entries]
    scale = [entry.scalar(0, "f") for entry in entries]
    tensor = _tensor(chip, table.scalar(1, "I"), table.numbers(2, "i"), radix, scale)
    tensor.name = table.text(0)
    tensor.onnx_shape = table.numbers(3, "i") or tensor.shape
    return tensor


def _read_legacy(model: NefModel, buffer: Buffer, chip: Chip | None) -> list[str | None]:
    oldest = chip is not None and chip.nef.body == "first-generation"
    header = buffer.unpack("i", 0, 18 if oldest else 15)
    sizes = {_MARKER: 2, _CPU: 53 if oldest else 15, _OUTPUT: 12, _DATA: 11, _BLOCK: 8, _INPUT: 9}
    position = 4 * len(header)
    end = header[2] if position < header[2] <= len(buffer.data) else len(buffer.data)
    inputs = {0: _tensor(chip, 16, (1, header[9], header[7], header[8]), [header[16]], [1.0])} if oldest else {}
    outputs: dict[int, NefTensor] = {}
    cpu_nodes: list[str | None] = []
    while position < end:
        tag = buffer.unpack("I", position)[0]
        if tag not in sizes:
            raise MalformedError(f"node tag {tag} is unknown")
        words = buffer.unpack("i", position, sizes[tag])
        if tag == _INPUT:
            inputs[words[1]] = _tensor(chip, words[2], (1, words[5], words[3], words[4]), [words[8]], [1.0])
        elif tag == _OUTPUT:
            scale = list(buffer.unpack("f", position + 44))
            outputs[words[9]] = _tensor(chip, words[2], (1, words[8], words[6], words[7]), [words[10]], scale)
        elif tag == _CPU:
            cpu_nodes.append(None)
        position += 4 * sizes[tag]
    model.inputs, model.outputs = ([found[index] for index in sorted(found)] for found in (inputs, outputs))
    return cpu_nodes


def read_kne(body: memoryview, chip: Chip) -> list[NefModel]:
    models = []
    for table in Buffer(body).root().tables(2):
        header = table.required(0)
        model = NefModel(id=header.scalar(0, "i"))
        model.inputs, model.outputs = ([_kne_tensor(item, chip) for item in header.tables(slot)] for slot in (1, 2))
        for item in header.tables(9):
            part = _KNE_BUFFERS.get(item.scalar(0, "b"), "other")
            model.memory[part] = model.memory.get(part, 0) + item.scalar(2, "Q")
        models.append(model)
    if not models:
        raise MalformedError("the KNE has no models")
    return models


def _kne_tensor(table: Table, chip: Chip) -> NefTensor:
    radix = []
    scale = []
    if quantization := table.table(7):
        radix = quantization.numbers(0, "b")
        stored = Buffer(quantization.blob(1))
        kind = quantization.scalar(3, "b")
        count = quantization.scalar(2, "I")
        if kind == 10:  # bfloat16 is the upper half of a float32
            scale = [struct.unpack("<f", struct.pack("<I", half << 16))[0] for half in stored.unpack("H", 0, count)]
        elif kind in _SCALE_CODES:
            scale = list(stored.unpack(_SCALE_CODES[kind], 0, count))
    tensor = _tensor(chip, table.scalar(1, "B"), table.numbers(5, "i"), radix, scale)
    tensor.name = table.text(0)
    tensor.onnx_shape = tensor.shape
    tensor.stride = table.numbers(6, "I") or None
    tensor.channel_axis = table.scalar(12, "B")
    return tensor
