"""Where each element of an input lies in the buffer of a data inference."""

import re

import numpy as np

from ._calls import expect, require


def nchw(shape):
    """A shape of any rank as the NPU's four axes."""
    shape = [1, *shape] if len(shape) < 2 else list(shape)
    shape += [1] * (4 - len(shape))
    return [*shape[:3], int(np.prod(shape[3:]))]


def _round_up(size, step):
    return -(-size // step) * step


def _block(layout):
    """The columns and channels in one block."""
    columns, channels = re.match(r"(\d+|H)W(\d+)C", layout).groups()
    return (1 if columns == "H" else int(columns)), int(channels)


def dense_strides(shape):
    return [int(np.prod(shape[axis + 1 :])) for axis in range(len(shape))]


def strides_730(shape, layout):
    if layout == "RAW_FLOAT":
        return dense_strides(shape)
    _, channels, height, width = nchw(shape)
    columns, depth = _block(layout)
    if layout.endswith("_CH_COMPACT"):
        depth = _round_up(channels, 16)
    expect(depth != 4 or channels <= 4, f"On 730, {layout} holds four channels at most.")
    row = _round_up(width, columns) * depth
    plane = height * row
    strides = [plane * channels, plane, row, 1] if depth == 1 else [plane, 1, row, depth]
    if len(shape) < 2:
        return strides[1:2]
    if len(shape) <= 4:
        return strides[: len(shape)]
    return strides[:3] + [step * strides[3] for step in dense_strides(shape[3:])]


def _places_730(shape, layout):
    strides = strides_730(shape, layout)
    index = np.indices(shape, sparse=True)
    places = sum(position * stride for position, stride in zip(index, strides))
    spans = [size * stride for size, stride in zip(shape, strides)]
    count = max(spans)
    if layout in ("1W16C8B", "1W16C8BHL") and len(shape) > 1:
        group = max(spans[:1] + spans[2:])
        places = places + index[1] // 16 * (group - 16)
        # The manual's size covers one group of 16 channels, and each further group needs as much again.
        count = max(count, _round_up(shape[1], 16) // 16 * group)
    return places, count


def _places_in_blocks(chip, shape, layout):
    _, channels, height, width = nchw(shape)
    columns, depth = _block(layout)
    groups = _round_up(channels, depth) // depth
    channel, row, column = np.indices((channels, height, width), sparse=True)
    if chip == 520:
        expect(layout == "4W4C8B", "Data inference on 520 knows only 4W4C8B.")
        columns = 16
        line = row * groups + channel // depth
    else:
        line = channel // depth * height + row
    padded = _round_up(width, columns)
    return (line * padded + column) * depth + channel % depth, groups * height * padded * depth


def decode(buffer, chip, shape, layout):
    """The integers in a buffer, in the ONNX shape."""
    expect(nchw(shape)[0] == 1, "The double takes batches of one.")
    if layout == "RAW_FLOAT":
        require(len(buffer) == 4 * np.prod(shape), 107, "RAW_FLOAT takes four bytes for each value.")
        return np.frombuffer(buffer, "<f4").reshape(shape)
    places, count = _places_730(shape, layout) if chip == 730 else _places_in_blocks(chip, shape, layout)
    size = 2 * _round_up(count, 16) if "HL" in layout else 2 * count if "16B" in layout else count
    require(len(buffer) == size, 15 if len(buffer) > size else 107, f"{layout} takes {size} bytes, not {len(buffer)}.")
    if "HL" in layout:
        halves = np.frombuffer(buffer, np.int8).reshape(-1, 2, 16).astype(np.int32)
        expect(halves[:, 0].min() >= 0, "A low byte holds seven bits: bits 7 to 1 of the value, shifted down.")
        elements = (halves[:, 1] * 256 + halves[:, 0] * 2).ravel()
    else:
        elements = np.frombuffer(buffer, "<i2" if "16B" in layout else np.int8)
    values = elements[places].reshape(shape)
    expect(np.count_nonzero(values) == np.count_nonzero(elements), f"The gaps of {layout} must be zero.")
    return values
