"""Write NEFs in the documented layout. They hold no commands or weights, and run on nothing."""

import json
import math
import struct
import zlib

import flatbuffers

TARGETS = {"520": 0, "720": 1, "530": 2, "730": 3, "630": 4}
# Each chip's own codes for 4W4C8B and 16W1C8B, which its inputs and its outputs get.
_LAYOUTS = {"520": (16, 8), "720": (4, 5)}
_LATER_LAYOUTS = (2, 4)
_SCALARS = {"i": "Int32", "I": "Uint32", "f": "Float32", "b": "Int8", "B": "Uint8", "Q": "Uint64"}


def _build(builder, value):
    """A dict is a table by slot; (code, number) a scalar; (code, list) a vector; a list is one of tables."""
    if isinstance(value, str):
        return builder.CreateString(value)
    if isinstance(value, bytes):
        return builder.CreateByteVector(value)
    if isinstance(value, dict):
        scalars = {
            slot: item for slot, item in value.items() if isinstance(item, tuple) and not isinstance(item[1], list)
        }
        offsets = {slot: _build(builder, item) for slot, item in value.items() if slot not in scalars}
        builder.StartObject(max(value, default=0) + 1)
        for slot, offset in offsets.items():
            builder.PrependUOffsetTRelativeSlot(slot, offset, 0)
        for slot, (code, number) in scalars.items():
            getattr(builder, f"Prepend{_SCALARS[code]}Slot")(slot, number, 0)
        return builder.EndObject()
    code, items = value if isinstance(value, tuple) else (None, [_build(builder, item) for item in value])
    size = struct.calcsize(code or "I")
    builder.StartVector(size, len(items), size)
    for item in reversed(items):
        getattr(builder, f"Prepend{_SCALARS[code]}" if code else "PrependUOffsetTRelative")(item)
    return builder.EndVector()


def flat(root):
    builder = flatbuffers.Builder(1024)
    builder.Finish(_build(builder, root))
    return bytes(builder.Output())


def _setup_tensor(name, shape, radix, layout):
    padded = [*shape, 1, 1, 1][: max(4, len(shape))]
    return {0: name, 1: ("I", layout), 2: ("i", padded), 3: ("i", shape), 4: {0: [{0: ("f", 1.0), 1: ("i", radix)}]}}


def _kne_tensor(name, shape, radix):
    quantization = {0: ("b", [radix]), 1: struct.pack("<f", 1.0), 2: ("I", 1), 3: ("b", 9)}
    return {0: name, 1: ("B", 2), 5: ("i", shape), 7: quantization}


def write_nef(platform, models, work_bytes=1000, encryption=0, scramble=False):
    """Each model is a dict of `id`, `version`, and `inputs` and `outputs` as (name, shape, radix)."""
    firmware, body = b"", b""
    if platform == "730":
        headers = [
            {
                0: {
                    0: ("i", model["id"]),
                    **{
                        slot: [_kne_tensor(*item) for item in model[side]]
                        for slot, side in ((1, "inputs"), (2, "outputs"))
                    },
                }
            }
            for model in models
        ]
        body = flat({0: ("I", 19840308), 1: {0: ("b", 1)}, 2: headers})
    else:
        base = 0x60000000 if platform == "520" else 0x80220000
        start, firmware = base + work_bytes, struct.pack("<I", len(models))
        for model in models:
            sides = zip((2, 3), ("inputs", "outputs"), _LAYOUTS.get(platform, _LATER_LAYOUTS))
            tensors = {slot: [_setup_tensor(*item, layout) for item in model[side]] for slot, side, layout in sides}
            setup = flat({1: {1: ("i", TARGETS.get(platform, 99) + 1), 2: {}, 6: {}}, **tensors})
            output_bytes = sum(math.prod(shape) for _, shape, _ in model["outputs"])
            at = start + len(body)
            regions = (base, 0, base, max(output_bytes, 1), base, work_bytes, at, 0, at, 0, at, len(setup))
            firmware += struct.pack("<14I", model["id"], int(model["version"], 16), *regions)
            body += setup
        firmware += struct.pack("<3I", start + len(body), len(body), zlib.crc32(body))
    if encryption or scramble:
        body = bytes(byte ^ 0xA5 for byte in body)
    header = {
        1: ("i", TARGETS.get(platform, 99)),
        2: ("I", zlib.crc32(body)),
        4: ("i", encryption),
        5: "stand-in",
        6: "stand-in",
        7: {},
    }
    header[10] = (
        f"<<{json.dumps([platform, models])}>>"  # the solution tag, so that the double can combine its own NEFs
    )
    listed = [{0: "model.bie", 1: ("i", model["id"]), 2: model["version"]} for model in models]
    return with_checksum(flat({1: header, 2: listed, 3: {0: firmware, 1: body}}))


def with_checksum(data):
    return data + struct.pack("<I", zlib.crc32(data))


def read_back(path):
    with open(path, "rb") as file:
        data = file.read()
    return json.loads(data[data.index(b"<<[") + 2 : data.index(b"]>>") + 1])
