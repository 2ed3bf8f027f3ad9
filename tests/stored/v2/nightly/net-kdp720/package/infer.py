"""Everything that the host does around a Kneron NPU: prepare a picture, run the model, and read its results.

npuflow copies this file into each package as `infer.py`. So it is one file, it imports nothing of npuflow, and it
keeps to Python 3.7, which is what Kneron's `kp` package is often installed in. `model.json` tells it the rest.
"""

from __future__ import annotations

import argparse
import contextlib
import hashlib
import importlib
import io
import json
import os
import re
import struct
import sys
import time
import types
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, Callable, Dict, Iterator, Mapping, Sequence

import numpy as np

with contextlib.suppress(ImportError):  # a Python that only drives the device needs no Pillow
    from PIL import Image, ImageDraw, ImageFont, ImageOps, UnidentifiedImageError

FORMAT_VERSION = 1
DEFAULT_THRESHOLD = 0.25
SIMULATED_NOTICE = (
    "This package holds a simulated model and no NEF: it runs on the host, and its results are estimates."
)
Array = Any
Feed = Dict[str, Array]


class HostError(Exception):
    """The message names the cause and the way out."""

    exit_code = 2


class UnreadablePictureError(HostError):
    """Its message is the cause alone, so that a caller can name the file and go on."""


class DeviceError(HostError):
    exit_code = 1


class NoDeviceError(DeviceError):
    exit_code = 3


# ---- From a picture to a tensor

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_LETTERBOX_GREY = 114  # as YOLO models are trained


def open_picture(data: bytes, bit_depth: int | None = None) -> Image.Image:
    """The picture upright and in 8 bits. For a 16-bit file, `info["bits_used"]` says how deep its values are."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            picture = Image.open(io.BytesIO(data))
            low_bytes = _low_bytes(data) if picture.format == "PNG" and data[24:26] in (b"\x10\2", b"\x10\6") else None
            ImageOps.exif_transpose(picture, in_place=True)
            if low_bytes is not None:
                return _eight_bit(np.asarray(picture)[..., :3] * 256.0 + low_bytes[..., :3], bit_depth)
            if picture.mode.startswith("I"):
                return _eight_bit(np.asarray(picture), bit_depth)
            if picture.mode == "F":
                values = np.nan_to_num(np.asarray(picture))
                return _eight_bit(values * (255 if values.max() <= 1 else 1), 8)
            return picture
    except Exception as error:  # Pillow's decoders raise many types
        cause = "not an image" if isinstance(error, UnidentifiedImageError) else " ".join(str(error).split())[:80]
        raise UnreadablePictureError(cause or type(error).__name__) from error


def _low_bytes(data: bytes) -> Array:
    """Pillow keeps only the high bytes of a 16-bit colour PNG. Read as little-endian, it keeps the others."""
    picture: Any = Image.open(io.BytesIO(data))
    tile = picture.tile[0]
    swapped = (*tile[:3], tile[3].replace("16B", "16L"))
    picture.tile = [tile._make(swapped) if hasattr(tile, "_make") else swapped]
    return np.asarray(ImageOps.exif_transpose(picture))


def _eight_bit(values: Array, bit_depth: int | None) -> Image.Image:
    scaled = np.rint(values * (255 / (2 ** (bit_depth or 16) - 1)))
    picture = Image.fromarray(np.clip(scaled, 0, 255).astype(np.uint8))
    if bit_depth is None:
        picture.info["bits_used"] = int(values.max()).bit_length()
    return picture


@dataclass(frozen=True)
class Framing:
    """Where a picture lies in the model's input: its point x is at x * scale + offset there."""

    size: tuple[int, int]
    """The picture's own width and height."""
    scale: tuple[float, float] = (1.0, 1.0)
    offset: tuple[float, float] = (0.0, 0.0)

    def boxes_in_picture(self, boxes: Array) -> Array:
        moved = (boxes - np.array(self.offset * 2)) / np.array(self.scale * 2)
        return np.clip(moved, 0, np.array(self.size * 2)).astype(np.float32)


@dataclass(frozen=True)
class ImageFormat:
    """What one image input expects. A value is (pixel / divisor + offset - mean) / std."""

    rows: int
    columns: int
    channels: int
    batch: int = 1
    channels_last: bool = False
    dtype: str = "float32"
    resize: str = "stretch"
    crop_share: float = 1.0
    interpolation: str = "bilinear"
    bit_depth: int | None = None
    color: str = "rgb"
    divisor: float = 255.0
    offset: float = 0.0
    mean: Sequence[float] = (0.0,)
    std: Sequence[float] = (1.0,)
    device_mode: str | None = None
    """The device's own normalization that gives these values, if one does."""

    def fit(self, picture: Image.Image) -> tuple[Array, Framing]:
        """The picture at the input's size, as rows, columns and RGB channels of 0 to 255."""
        picture = picture if picture.mode == _MODES[self.channels] else picture.convert(_MODES[self.channels])
        size = (self.columns, self.rows)
        factors = (self.columns / picture.width, self.rows / picture.height)
        if self.resize != "stretch":
            factors = (max(factors) / self.crop_share if self.resize == "crop" else min(factors),) * 2
        inner = (max(1, round(picture.width * factors[0])), max(1, round(picture.height * factors[1])))
        corner = (0, 0) if self.resize == "corner" else ((size[0] - inner[0]) // 2, (size[1] - inner[1]) // 2)
        scale = (inner[0] / picture.width, inner[1] / picture.height)
        method = Image.Resampling.BICUBIC if self.interpolation == "bicubic" else Image.Resampling.BILINEAR
        if self.resize == "crop":  # only the part that is kept is resized, however long the picture is
            left = -corner[0] / scale[0]
            top = -corner[1] / scale[1]
            right = min(picture.width, left + size[0] / scale[0])
            bottom = min(picture.height, top + size[1] / scale[1])
            fitted = picture.resize(size, method, (left, top, right, bottom))
        else:
            fitted = Image.new(picture.mode, size, (_LETTERBOX_GREY,) * self.channels)
            fitted.paste(picture.resize(inner, method), corner)
        pixels = np.asarray(fitted).reshape(self.rows, self.columns, self.channels)
        return pixels, Framing(picture.size, scale, corner)

    def normalize(self, pixels: Array) -> Array:
        if self.color == "bgr" and self.channels > 1:
            pixels = pixels[..., [2, 1, 0, 3][: self.channels]]
        values = np.ascontiguousarray(pixels if self.channels_last else pixels.transpose(2, 0, 1))
        if np.dtype(self.dtype).kind == "f":
            spread = (-1,) if self.channels_last else (-1, 1, 1)
            values = values / np.float32(self.divisor) if values.dtype == np.uint8 else values / self.divisor
            if self.offset:
                values += np.float32(self.offset)
            if any(self.mean):
                values -= np.array(self.mean, np.float32).reshape(spread)
            if set(self.std) != {1}:
                values /= np.array(self.std, np.float32).reshape(spread)
        values = values.astype(self.dtype, copy=False)[None]
        return values if self.batch == 1 else np.repeat(values, self.batch, axis=0)


# ---- Decoders. Each gives boxes as N x 4 corners in the input's pixels, and N x classes scores.


def yolo_grid(rows: int, columns: int, strides: Sequence[int]) -> tuple[Array, Array]:
    """The column and row of each cell of a YOLO head, and each cell's stride."""
    cells = [np.indices((-(-rows // stride), -(-columns // stride)))[::-1].reshape(2, -1).T for stride in strides]
    return np.concatenate(cells), np.repeat(strides, [len(level) for level in cells])[:, None]


def softmax(logits: Array, axis: int = -1) -> Array:
    powers = np.exp(logits - logits.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def _corners(centred: Array) -> Array:
    return np.concatenate([centred[:, :2] - centred[:, 2:4] / 2, centred[:, :2] + centred[:, 2:4] / 2], axis=1)


def _table(outputs: Feed, layout: Mapping[str, Any], role: str = "table") -> Array:
    """One sample's output with a row for each candidate box."""
    values = outputs[layout[role]]
    values = values[0] if values.ndim == 3 else values
    return values.T if layout.get("transposed") else values


def _decode_yolov5(outputs: Feed, layout: Mapping[str, Any], least: float) -> tuple[Array, Array]:
    table = _table(outputs, layout)
    table = table[table[:, 4] > least]
    return _corners(table), table[:, 5 : 5 + layout["classes"]] * table[:, 4:5]


def _decode_yolox(outputs: Feed, layout: Mapping[str, Any], least: float) -> tuple[Array, Array]:
    table = _table(outputs, layout)
    kept = table[:, 4] > least
    cells, strides = (part[kept] for part in yolo_grid(layout["size"][0], layout["size"][1], layout["strides"]))
    table = table[kept]
    centred = np.concatenate([table[:, :2] + cells, np.exp(np.minimum(table[:, 2:4], 10))], axis=1) * strides
    return _corners(centred), table[:, 5:] * table[:, 4:5]


def _decode_yolov8(outputs: Feed, layout: Mapping[str, Any], least: float) -> tuple[Array, Array]:
    table = _table(outputs, layout)
    table = table[table[:, 4 : 4 + layout["classes"]].max(axis=1) > least]
    return _corners(table), table[:, 4 : 4 + layout["classes"]]


def _decode_nms(outputs: Feed, layout: Mapping[str, Any], least: float) -> tuple[Array, Array]:
    """For exports that end in NMS, whose rows are already one box, one score and one class."""
    if "table" in layout:
        table = _table(outputs, layout)
        first = layout["box_column"]
        boxes = table[:, first : first + 4]
        best = table[:, layout["score_column"]]
        classes = table[:, layout["class_column"]]
    else:
        boxes = _table(outputs, layout, "boxes")
        best = outputs[layout["scores"]].reshape(-1)[: len(boxes)]
        classes = outputs[layout["class_ids"]].reshape(-1)[: len(boxes)]
    ids = np.clip(np.rint(np.nan_to_num(classes)), 0, _MOST_CLASSES).astype(int)
    scores = np.zeros((len(ids), ids.max(initial=0) + 1), np.float32)
    scores[np.arange(len(ids)), ids] = best
    return boxes, scores


def _decode_ssd(outputs: Feed, layout: Mapping[str, Any], least: float) -> tuple[Array, Array]:
    return _table(outputs, layout, "boxes"), _table(outputs, layout, "scores")[:, int(layout["background"]) :]


def _decode_detr(outputs: Feed, layout: Mapping[str, Any], least: float) -> tuple[Array, Array]:
    return _corners(_table(outputs, layout, "boxes")), softmax(_table(outputs, layout, "scores"))[:, :-1]


DECODERS = {
    "yolov5": _decode_yolov5,
    "yolox": _decode_yolox,
    "yolov8": _decode_yolov8,
    "nms": _decode_nms,
    "ssd": _decode_ssd,
    "detr": _decode_detr,
}
_WITHOUT_DUPLICATES = ("nms", "detr")
_MOST_CLASSES = 10_000
_MOST_CANDIDATES = 5000
_CLASSES_KEPT = 20
MOST_DETECTIONS = 100
NMS_IOU = 0.6


def load_function(source: bytes, name: str, file_name: str) -> Callable[[Feed], Any]:
    """The user's own decoder. Like any Python file, it can run any code."""
    module = types.ModuleType("decoder")
    module.__file__ = file_name
    sys.modules.setdefault("decoder", module)  # dataclasses look their module up
    try:
        exec(compile(source, file_name, "exec"), vars(module))
    except Exception as error:
        raise HostError(f"The decoder {file_name} cannot be loaded: {type(error).__name__}: {error}") from error
    function: Callable[[Feed], Any] | None = getattr(module, name, None)
    if not callable(function):
        raise HostError(f"{file_name} defines no function {name!r}. Write --decode FILE.py:FUNCTION.")
    return function


# ---- From outputs to results


@dataclass
class Result:
    """What a model found in one sample, the surest first. Only a detector has boxes; a segmenter has only a mask."""

    scores: Array = field(default_factory=lambda: np.zeros(0, np.float32))
    class_ids: Array = field(default_factory=lambda: np.zeros(0, np.int64))
    boxes: Array = None
    """Corners in the picture's pixels."""
    mask: Array = None
    """The class of each point of the model's output; `mask_in_picture` lays it over the picture."""

    def above(self, least: float) -> Result:
        kept = self.scores >= least
        return Result(
            self.scores[kept], self.class_ids[kept], None if self.boxes is None else self.boxes[kept], self.mask
        )


def overlaps(boxes: Array, others: Array, crowd: Array = False) -> Array:
    """The IoU of every pair. For a crowd, it is the share of the box that lies inside it."""
    sides = np.minimum(boxes[:, None, 2:], others[None, :, 2:]) - np.maximum(boxes[:, None, :2], others[None, :, :2])
    shared = np.maximum(sides[..., 0], 0) * np.maximum(sides[..., 1], 0)
    own = _areas(boxes)[:, None]
    return shared / np.maximum(np.where(crowd, own, own + _areas(others)[None] - shared), 1e-12)


def _areas(boxes: Array) -> Array:
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


def _suppress(boxes: Array, class_ids: Array) -> list[int]:
    """Non-maximum suppression within each class, for boxes that are sorted by score."""
    alive = np.ones(len(boxes), bool)
    kept: list[int] = []
    while len(kept) < MOST_DETECTIONS and alive.any():
        best = int(alive.argmax())
        kept.append(best)
        alive[best] = False
        rivals = np.flatnonzero(alive & (class_ids == class_ids[best]))
        alive[rivals] = overlaps(boxes[best : best + 1], boxes[rivals])[0] <= NMS_IOU
    return kept


class Processing:
    """What the host does before and after the NPU, as `model.json` describes it."""

    def __init__(
        self,
        description: dict[str, Any],
        head: Any = None,
        tail: Any = None,
        decode: Callable[[Feed], Any] | None = None,
    ) -> None:
        """`head` and `tail` have `run(feed)` and `inputs`; `decode` is the user's own decoder."""
        self.description = description
        self.task: str | None = description["task"]
        self.formats = {item["name"]: ImageFormat(**item["image"]) for item in description["inputs"] if item["image"]}
        self.head = head
        self.tail = tail
        self._decode = decode
        self._layout = description["layout"]
        rows, columns = [1, 1, *description["inputs"][0]["shape"]][-2:]
        first = next(iter(self.formats.values()), None)
        self.input_size: tuple[int, int] = (first.columns, first.rows) if first else (columns, rows)

    def label(self, class_id: int) -> str:
        labels = self.description["labels"]
        return str(labels[class_id]) if 0 <= class_id < len(labels) else str(class_id)

    def feed_of(self, picture: Image.Image) -> tuple[Feed, Framing]:
        if len(self.description["inputs"]) != 1 or not self.formats:
            raise HostError("This model does not take one picture. Give it .npy or .npz arrays of its inputs' shapes.")
        ((name, form),) = self.formats.items()
        pixels, framing = form.fit(picture)
        return {name: form.normalize(pixels)}, framing

    def before_npu(self, feed: Feed) -> Feed:
        """The model's inputs, and whatever its head makes of them."""
        return {**feed, **self.head.run(feed)} if self.head else feed

    def after_npu(self, feed: Feed, npu_outputs: Feed) -> Feed:
        """The outputs of the user's model."""
        return dict(self.tail.run({**feed, **npu_outputs})) if self.tail else npu_outputs

    def result_of(self, outputs: Feed, framing: Framing | None, least: float) -> Result:
        """`least` is the lowest score of a detection that is kept."""
        if self.task == "detect":
            return self._detections(outputs, framing or Framing(self.input_size), least)
        values = np.nan_to_num(
            np.asarray(self._call_decoder(outputs) if self._decode else outputs[self._layout["output"]][0])
        )
        if self.task == "segment":
            return self._mask(values)
        values = values.reshape(-1).astype(np.float32)
        are_shares = self._layout.get("probabilities", values.min() >= 0 and abs(values.sum() - 1) < 0.05)
        best = np.argsort(-values, kind="stable")[:_CLASSES_KEPT]
        return Result((values if are_shares else softmax(values))[best], best)

    def _call_decoder(self, outputs: Feed) -> Any:
        assert self._decode
        try:
            return self._decode(dict(outputs))
        except Exception as error:
            raise HostError(
                f"The decoder {self.description['decoder']} raised {type(error).__name__}: {error}"
            ) from error

    def candidates(self, outputs: Feed, least: float) -> tuple[Array, Array]:
        """A detector's boxes and class scores, before non-maximum suppression."""
        if not self._decode:
            boxes, scores = DECODERS[self.description["decoder"]](outputs, self._layout, least)
            return (boxes * np.array(self.input_size * 2) if self._layout.get("relative") else boxes), scores
        returned = self._call_decoder(outputs)
        parts = [np.asarray(part) for part in returned] if isinstance(returned, (tuple, list)) else []
        if len(parts) == 2 and not parts[0].size:
            return np.zeros((0, 4)), np.zeros((0, 1))
        if len(parts) != 2 or parts[1].ndim != 2 or parts[0].shape != (len(parts[1]), 4):
            got = " and ".join(str(part.shape) for part in parts) or type(returned).__name__
            raise HostError(
                f"The decoder must return (boxes, scores), of shapes N x 4 and N x classes, and it returned {got}."
            )
        return parts[0], parts[1]

    def _detections(self, outputs: Feed, framing: Framing, least: float) -> Result:
        boxes, table = self.candidates(outputs, least)
        rows, class_ids = np.divmod(np.flatnonzero(table > least), table.shape[1])
        scores = table[rows, class_ids]
        order = (
            np.argpartition(-scores, _MOST_CANDIDATES)[:_MOST_CANDIDATES]
            if len(scores) > _MOST_CANDIDATES
            else np.arange(len(scores))
        )
        order = order[np.argsort(-scores[order], kind="stable")]
        boxes = np.nan_to_num(boxes[rows[order]].astype(np.float32), posinf=0, neginf=0)
        distinct = self.description["decoder"] in _WITHOUT_DUPLICATES
        kept = list(range(len(order)))[:MOST_DETECTIONS] if distinct else _suppress(boxes, class_ids[order])
        return Result(
            scores[order[kept]].astype(np.float32), class_ids[order[kept]], framing.boxes_in_picture(boxes[kept])
        )

    def _mask(self, values: Array) -> Result:
        """From a score for each class and point, one score for each point, or the classes themselves."""
        values = np.moveaxis(values, -1, 0) if self._layout.get("channels_last") else values
        if values.ndim not in (2, 3):
            raise HostError(f"A mask needs classes x rows x columns, or rows x columns, and this is {values.shape}.")
        if values.ndim == 3 and len(values) > 1:
            mask = values.argmax(axis=0)
        elif values.dtype.kind == "f" and "threshold" in self._layout:
            mask = values > self._layout["threshold"]
        else:
            mask = np.rint(values)
        return Result(mask=mask.reshape(values.shape[-2:]).astype(np.int16))

    def describe(self, outputs: Feed, result: Result | None, framing: Framing) -> dict[str, Any]:
        """A result as JSON values. A model of unknown task has only its outputs' shapes."""
        if result is None:
            return {"outputs": {name: list(np.shape(values)) for name, values in outputs.items()}}
        if result.mask is not None:
            mask = self.mask_in_picture(result.mask, framing)
            shares = np.bincount(mask[mask >= 0]) / mask.size
            present = [int(class_id) for class_id in np.argsort(-shares) if shares[class_id]]
            return {
                "segments": [
                    {"class_id": each, "label": self.label(each), "share": float(shares[each])} for each in present
                ]
            }
        items = [
            {"score": round(float(score), 4), "class_id": int(class_id), "label": self.label(class_id)}
            for score, class_id in zip(result.scores, result.class_ids)
        ]
        if result.boxes is None:
            return {"classes": items[:5]}
        return {
            "detections": [
                {"box": [round(side, 1) for side in box], **item} for box, item in zip(result.boxes.tolist(), items)
            ]
        }

    def mask_in_picture(self, mask: Array, framing: Framing) -> Array:
        """A class for each pixel of the picture, and -1 where a crop left the pixel out."""
        places = []
        for axis in (1, 0):
            in_input = (np.arange(framing.size[axis]) + 0.5) * framing.scale[axis] + framing.offset[axis]
            index = np.floor(in_input * mask.shape[1 - axis] / self.input_size[axis]).astype(int)
            places.append(np.clip(index, -1, mask.shape[1 - axis]) + 1)
        return np.pad(mask, 1, constant_values=-1)[places[0]][:, places[1]]


def match_outputs(
    arrays: Sequence[Array],
    names: Sequence[str],
    shapes: Mapping[str, Sequence[int]],
    reference: Callable[[], Feed | None],
) -> dict[str, int]:
    """For each output of the model, which of the returned arrays it is: by name, by shape, or else by likeness.

    `reference` gives the expected outputs for the same sample, and is called only when shapes are not enough.
    """
    matched = {name: list(names).index(name) for name in shapes if list(names).count(name) == 1}
    expected = None
    for name, shape in shapes.items():
        if name in matched:
            continue
        free = [
            at
            for at, array in enumerate(arrays)
            if at not in matched.values() and (min(shape, default=1) < 0 or array.size == np.prod(shape))
        ]
        free = [at for at in free if _long_axes(arrays[at].shape) == _long_axes(shape)] or free
        if not free:
            raise HostError(
                f"Nothing of the size of output {name!r} came back, so this is not the model that was built."
            )
        if len(free) > 1:
            expected = expected or reference()
            distances = sorted((_distance(arrays[at], expected[name]), at) for at in free) if expected else []
            if not distances or distances[0][0] >= 0.7 * distances[1][0]:
                raise HostError(
                    f"Output {name!r} cannot be told from another of its size, by name, shape or values. "
                    "Give the model's outputs different shapes."
                )
            free = [distances[0][1]]
        matched[name] = free[0]
    return matched


def _long_axes(shape: Sequence[int]) -> list[int]:
    return [size for size in shape if size != 1]


def _distance(array: Array, expected: Array) -> float:
    return float(np.nansum(np.abs(array.ravel() - expected.ravel()))) if array.size == expected.size else float("inf")


# ---- Drawing

_PALETTE = (
    (230, 25, 75), (0, 130, 200), (40, 150, 60), (215, 100, 20), (145, 30, 180), (0, 128, 128),
    (200, 40, 190), (128, 110, 0), (170, 110, 40), (128, 0, 0), (60, 60, 170), (90, 90, 90),
)  # fmt: skip


def draw(picture: Image.Image, result: Result, processing: Processing, framing: Framing) -> Image.Image:
    """A copy of the picture with the result's boxes, mask or best classes on it."""
    canvas = picture.convert("RGB")
    captions = []
    if result.mask is not None:
        mask = processing.mask_in_picture(result.mask, framing)
        tinted = (np.asarray(canvas) + np.array(_PALETTE)[mask % len(_PALETTE)]) // 2
        canvas = Image.fromarray(np.where(mask[..., None] > 0, tinted, np.asarray(canvas)).astype(np.uint8))
        areas = np.bincount(mask[mask > 0])
        captions = [(class_id, processing.label(class_id)) for class_id in np.argsort(-areas)[:5] if areas[class_id]]
    pen = ImageDraw.Draw(canvas)
    height = max(11, max(canvas.size) // 36)
    font = ImageFont.load_default(height) if "size" in ImageFont.load_default.__code__.co_varnames else None

    def write(text: str, x: float, y: float, class_id: int) -> None:
        text = "".join(letter if letter.isprintable() else "?" for letter in text[:60])
        text = text if font else text.encode("latin-1", "replace").decode("latin-1")
        width = pen.textlength(text, font) + 6
        x = max(0, min(x, canvas.width - width))
        pen.rectangle((x, y, x + width, y + height + 4), _PALETTE[class_id % len(_PALETTE)])
        pen.text((x + 3, y), text, "white", font)

    scored = [
        (int(class_id), f"{processing.label(class_id)} {score:.2f}")
        for class_id, score in zip(result.class_ids, result.scores)
    ]
    if result.boxes is None:
        for line, (class_id, text) in enumerate(captions or scored[:3]):
            write(text, 0, line * (height + 5), class_id)
        return canvas
    for box, (class_id, text) in reversed(list(zip(result.boxes.tolist(), scored))):
        corners = (min(box[::2]), min(box[1::2]), max(box[::2]), max(box[1::2]))
        pen.rectangle(corners, outline=_PALETTE[class_id % len(_PALETTE)], width=max(2, height // 6))
        write(text, corners[0], max(0, corners[1] - height - 4), class_id)
    return canvas


def picture_name(source: Path, taken: set[str]) -> str:
    """A file name for a drawn picture that no earlier one has, even on a disk that ignores letter case."""
    name = source.stem
    number = 1
    while name.lower() in taken:
        number += 1
        name = f"{source.stem}-{number}"
    taken.add(name.lower())
    return name


def result_lines(described: Mapping[str, Any]) -> list[str]:
    """A described result in words, one line for each thing found."""
    lines = [
        f"{item['label']} {item['score']:.2f} at " + ", ".join(f"{side:.0f}" for side in item["box"])
        for item in described.get("detections") or ()
    ]
    lines += [f"{item['label']} {item['score']:.2f}" for item in described.get("classes") or ()]
    lines += [f"{item['label']} {item['share']:.1%} of the picture" for item in described.get("segments") or ()]
    lines += [f"output {name}: {'x'.join(map(str, shape))}" for name, shape in (described.get("outputs") or {}).items()]
    return lines or ["nothing found"]


# ---- The device, through Kneron PLUS. This follows Kneron's manual and has not yet met a real device.

FIRMWARE_VARIABLE = "KNERON_FIRMWARE"
_USB_TIMEOUT_MS = 10_000
_NO_ACCESS = (
    "The device cannot be opened. Close other programs that use it. "
    "On Linux it needs a udev rule for vendor 3231, and on Windows the WinUSB driver."
)
_TOO_SLOW = (
    "The device did not answer in time: the model is very slow, or the NPU hangs. "
    "Unplug the device and plug it in again."
)
_NO_MEMORY = (
    "The device has too little memory for this model. Compile it with a cut, a smaller input or compressed weights."
)
_CANNOT_PREPARE = "The device cannot prepare frames for this input's size or layout. Compile with an 8-bit input."
DEVICE_ERRORS = {
    **dict.fromkeys((-3, 28, 47), _NO_ACCESS),
    **dict.fromkeys((-7, 103), _TOO_SLOW),
    **dict.fromkeys((43, 46, 102), _NO_MEMORY),
    **dict.fromkeys((107, 108), _CANNOT_PREPARE),
    10: "No device is on that USB port any more. Plug it in again.",
    15: "A frame is larger than the device's input buffer. Compile the model for a smaller input.",
    21: "The device refuses the NEF: it is damaged, or is for another chip. Copy or compile it again.",
    24: (
        "The device runs only its loader, or old firmware. Name the firmware with --firmware, "
        "or upgrade the device to KDP2 with Kneron's DFUT tool."
    ),
    35: "The NEF on the device does not hold this model's id. Use the NEF from the same build.",
    40: "The device still holds an earlier NEF. Unplug it and plug it in again.",
    203: (
        "The firmware lacks a CPU operator that the model needs. Compile with --auto or --cut auto, "
        "which keeps such nodes off the device."
    ),
}
_UNREACHABLE = (-3, 10, 28, 47)


@dataclass(frozen=True)
class NpuInput:
    """What the loaded NEF says of one input, in the same form for PLUS 2 and 3."""

    name: str
    layout: str
    gains: Array
    """scale x 2^radix: one figure, or one for each channel."""
    strides: Sequence[int] | None

    @classmethod
    def of(cls, node: Any) -> NpuInput:
        parameters = getattr(node.quantization_parameters, "v1", node.quantization_parameters)
        entries = parameters.quantized_fixed_point_descriptor_list
        gains = np.array([getattr(entry.scale, "value", entry.scale) * 2.0**entry.radix for entry in entries])
        shape_info = getattr(node, "tensor_shape_info", None)
        version = getattr(shape_info, "version", None)
        is_strided = shape_info is not None and str(getattr(version, "name", version)).endswith("2")
        layout = node.data_layout.name.replace("KP_MODEL_TENSOR_DATA_LAYOUT_", "")
        return cls(
            node.name or "", layout, gains, list(shape_info.v2.stride_npu) if shape_info and is_strided else None
        )


def pack_for_npu(values: Array, node: NpuInput, row_block: int | None) -> bytes:
    """Quantize a tensor and lay it out as the NPU reads it. `row_block` is for the first generation's one layout."""
    wide = "HL" in node.layout or "16B" in node.layout
    limit = 2 ** (15 if wide else 7)
    gains = node.gains.reshape([-1] + [1] * (values.ndim - 2)) if node.gains.size > 1 else node.gains[0]
    whole = np.clip(np.rint(values * gains), -limit, limit - 1).astype(np.int16)
    flat = _by_strides(whole, node) if node.strides else _in_blocks(whole, node.layout, row_block)
    if not wide:
        return bytes(flat.astype(np.int8).tobytes())
    words = flat.astype(np.uint16)
    if "HL" in node.layout:  # 16 low parts, then 16 high bytes; the lowest bit is lost
        lines = np.pad(words, (0, -len(words) % 16)).reshape(-1, 1, 16)
        return bytes(np.concatenate([(lines >> 1) & 0x7F, lines >> 8], axis=1).astype(np.uint8).tobytes())
    return bytes(
        (words & 0xFFFE if node.strides else words).astype(">u2" if node.layout.endswith("_BE") else "<u2").tobytes()
    )


def _in_blocks(whole: Array, layout: str, row_block: int | None) -> Array:
    blocks = re.match(r"(\d+)W(\d+)C", layout)
    if not blocks:
        raise DeviceError(f"The NEF's input has the layout {layout}, which this runtime cannot fill.")
    across = row_block or int(blocks[1])
    deep = int(blocks[2])
    batch, channels, rows, columns = (*whole.shape, 1, 1, 1)[:4]
    padded = np.pad(
        whole.reshape(batch, channels, rows, columns), ((0, 0), (0, -channels % deep), (0, 0), (0, -columns % across))
    )
    grouped = padded.reshape(batch, -1, deep, rows, padded.shape[3])
    return grouped.transpose((0, 3, 1, 4, 2) if row_block else (0, 1, 3, 4, 2)).ravel()


def _by_strides(whole: Array, node: NpuInput) -> Array:
    strides = list(node.strides or ())
    whole = whole.reshape((*whole.shape, 1, 1, 1)[: len(strides)])
    indices = np.indices(whole.shape, sparse=True)
    places: Array = sum(index * stride for index, stride in zip(indices, strides))
    spans = [size * stride for size, stride in zip(whole.shape, strides)]
    size = max(spans)
    if node.layout in ("1W16C8B", "1W16C8BHL"):  # each further 16 channels follow all the pixels of the last 16
        channel_axis = strides.index(1)
        group = max(span for axis, span in enumerate(spans) if axis != channel_axis)
        places = places + indices[channel_axis] // 16 * (group - 16)
        size = max(size, -(-whole.shape[channel_axis] // 16) * group)
    flat = np.zeros(size, np.int16)
    flat[places] = whole
    return flat


class Device:
    """One USB device with a NEF loaded. Use it in a `with` block, so that it is always disconnected."""

    def __init__(
        self, description: Mapping[str, Any], folder: Path, firmware: str | None = None, port: int | None = None
    ) -> None:
        self._description = description
        self._facts = description["device"]
        self._folder = folder
        self._firmware = firmware or os.environ.get(FIRMWARE_VARIABLE)
        self._port = port
        self._group: Any = None
        self._order: dict[str, int] = {}
        self._seconds: list[float] = []
        self._method = ""
        if self._facts is None:
            raise HostError(f"Kneron PLUS does not support {description['target']}, so it cannot be run over USB.")
        try:
            self._kp: Any = importlib.import_module("kp")
        except (ImportError, OSError) as error:
            raise NoDeviceError(
                f"Kneron's `kp` package cannot be imported in {sys.executable} ({error}). It is not on PyPI: "
                "install the wheel from the Kneron PLUS download, or use a Python that has it."
            ) from error

    def __enter__(self) -> Device:
        try:
            with self._errors():
                self._connect()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        group = self._group
        self._group = None
        if group is not None:
            with contextlib.suppress(self._kp.ApiKPException):  # a device that is gone needs no goodbye
                self._kp.core.disconnect_devices(device_group=group)

    def run(self, feed: Feed) -> Feed:
        shapes = {item["name"]: item["shape"] for item in self._description["npu_outputs"]}
        with self._errors():
            arrays, names = self._infer(feed)
            self._order = self._order or self._match(arrays, names, shapes)
        return {name: arrays[at].reshape(shapes[name]) for name, at in self._order.items()}

    def statistics(self) -> dict[str, Any]:
        """`fps` is for one frame at a time, USB included; the first frame is left out where there are more."""
        timed = self._seconds[1:] or self._seconds
        figures = {
            "port": self._port,
            "inference": self._method,
            "frames": len(timed),
            "fps": len(timed) / sum(timed) if timed else None,
        }
        with contextlib.suppress(self._kp.ApiKPException, AttributeError, IndexError):
            profile = self._kp.inference.profile_get_statistics(device_group=self._group).model_statistic_list[0]
            figures["npu_ms"] = float(profile.avg_inference_ms)
        return figures

    @contextlib.contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except self._kp.ApiKPException as error:
            stated = getattr(error, "api_return_code", None)
            named = re.search(r"KP_\w+?_(N?)(\d+)\b", str(error))
            code = (
                getattr(stated, "value", stated)
                if stated is not None
                else named and int(named[2]) * (-1 if named[1] else 1)
            )
            advice = DEVICE_ERRORS.get(code or 0, " ".join(str(error).split()))
            raise (NoDeviceError if code in _UNREACHABLE else DeviceError)(
                f"Kneron PLUS failed with code {code}. {advice}"
            ) from error

    def _connect(self) -> None:
        core = self._kp.core
        chosen = self._choose(core.scan_devices().device_descriptor_list)
        firmware = self._firmware_files("loader" in str(chosen.firmware).lower())
        self._port = chosen.usb_port_id
        self._group = core.connect_devices(usb_port_ids=[chosen.usb_port_id])
        core.set_timeout(device_group=self._group, milliseconds=_USB_TIMEOUT_MS)
        if firmware:
            core.load_firmware_from_file(device_group=self._group, scpu_fw_path=firmware[0], ncpu_fw_path=firmware[1])
        loaded = core.load_model_from_file(
            device_group=self._group, file_path=str(self._folder / self._description["files"]["nef"])
        )
        if self._facts["has_npu_timeout"] and hasattr(core, "set_npu_timeout"):
            core.set_npu_timeout(device_group=self._group, seconds=_USB_TIMEOUT_MS // 1000)
        model = next((item for item in loaded.models if item.id == self._description["model_id"]), None)
        if model is None:
            raise DeviceError(DEVICE_ERRORS[35])
        nodes = [NpuInput.of(node) for node in model.input_nodes]
        names = [item["name"] for item in self._description["npu_inputs"]]
        by_name = sorted(node.name for node in nodes) == sorted(names)
        self._inputs = [(node.name if by_name else name, node) for name, node in zip(names, nodes)]
        with contextlib.suppress(self._kp.ApiKPException, AttributeError):
            self._kp.inference.profile_set_enable(device_group=self._group, enable=True)

    def _choose(self, devices: Sequence[Any]) -> Any:
        target = self._description["target"]
        ours = [
            item
            for item in devices
            if int(item.product_id) == self._facts["product_id"] and self._port in (None, item.usb_port_id)
        ]
        if not ours:
            seen = (
                ", ".join(f"product {int(item.product_id):#x} on port {item.usb_port_id}" for item in devices)
                or "no Kneron device"
            )
            raise NoDeviceError(
                f"No {target} device is plugged in{f' on port {self._port}' if self._port else ''}; the scan "
                f"shows {seen}. A device with first-generation firmware must first be upgraded with Kneron's DFUT tool."
            )
        free = [item for item in ours if item.is_connectable]
        if not free:
            raise NoDeviceError(_NO_ACCESS)
        return free[0]

    def _firmware_files(self, only_loader_runs: bool) -> list[str]:
        names = self._facts["firmware_files"]
        if not names or not (only_loader_runs or (self._firmware and self._facts["always_needs_firmware"])):
            return []
        own = self._facts["firmware_folder"]
        for inside in ("", own, f"firmware/{own}", f"res/firmware/{own}") if self._firmware else ():
            files = [Path(self._firmware or "", inside, name) for name in names]
            if all(file.is_file() for file in files):
                return [*map(str, files), ""]
        raise NoDeviceError(
            f"This device needs its firmware uploaded: {' and '.join(names)}, from res/firmware/{own} of the "
            f"Kneron PLUS download. Name that folder with --firmware or {FIRMWARE_VARIABLE}."
        )

    def _infer(self, feed: Feed) -> tuple[list[Array], list[str]]:
        kp = self._kp
        images = [self._as_image(name, node, feed[name]) for name, node in self._inputs]
        common = {"model_id": self._description["model_id"], "inference_number": len(self._seconds)}
        if all(image is not None for image in images):
            self._method = "image"
            descriptor = kp.GenericImageInferenceDescriptor(input_node_image_list=images, **common)
        else:
            self._method = "data"
            buffers = [pack_for_npu(feed[name], node, self._facts["row_block"]) for name, node in self._inputs]
            descriptor = kp.GenericDataInferenceDescriptor(
                input_node_data_list=[kp.GenericInputNodeData(buffer=buffer) for buffer in buffers], **common
            )
        started = time.perf_counter()
        getattr(kp.inference, f"generic_{self._method}_inference_send")(
            device_group=self._group, generic_inference_input_descriptor=descriptor
        )
        raw = getattr(kp.inference, f"generic_{self._method}_inference_receive")(device_group=self._group)
        self._seconds.append(time.perf_counter() - started)
        nodes = [
            kp.inference.generic_inference_retrieve_float_node(
                node_idx=index, generic_raw_result=raw, channels_ordering=kp.ChannelOrdering.KP_CHANNEL_ORDERING_CHW
            )
            for index in range(raw.header.num_output_node)
        ]
        return [np.array(node.ndarray, np.float32) for node in nodes], [getattr(node, "name", "") for node in nodes]

    def _as_image(self, name: str, node: NpuInput, values: Array) -> Any:
        """The frame for the device to normalize, or None when that would not give the NPU these values.

        The host resizes, because the device's interpolation and fill value are not documented.
        """
        mode = self._description["device_modes"].get(name)
        limit = self._facts["largest_frame"]
        if (
            not mode
            or node.layout not in self._facts["image_layouts"]
            or not np.allclose(node.gains, 2.0 ** mode["radix"])
        ):
            return None
        exact = (values[0].transpose(1, 2, 0) - mode["offset"]) / mode["gain"]
        pixels = np.clip(np.rint(exact), 0, 255)
        rows, columns, channels = pixels.shape
        if (
            len(values) > 1
            or np.abs(pixels - exact).max() > 0.25
            or (limit and (columns > limit[0] or rows > limit[1]))
        ):
            return None
        kp = self._kp
        return kp.GenericInputNodeImage(
            image=np.ascontiguousarray(np.pad(pixels, ((0, 0), (0, 0), (0, int(channels == 3)))), np.uint8),
            width=columns,
            height=rows,
            image_format=getattr(kp.ImageFormat, "KP_IMAGE_FORMAT_" + ("RAW8" if channels == 1 else "RGBA8888")),
            resize_mode=kp.ResizeMode.KP_RESIZE_DISABLE,
            padding_mode=kp.PaddingMode.KP_PADDING_DISABLE,
            normalize_mode=getattr(kp.NormalizeMode, mode["plus_name"]),
        )

    def _match(self, arrays: list[Array], names: list[str], shapes: Mapping[str, Sequence[int]]) -> dict[str, int]:
        """Where names and shapes are not enough, a stored sample is run and compared with the simulator's outputs."""
        probe = self._description["files"].get("probe")
        try:
            if set(shapes) <= set(names) or not probe:
                return match_outputs(arrays, names, shapes, lambda: None)
            with np.load(self._folder / probe) as stored:
                inputs = [item["name"] for item in self._description["npu_inputs"]]
                arrays, names = self._infer({name: stored[f"in{at}"] for at, name in enumerate(inputs)})
                expected = {name: stored[f"out{at}"] for at, name in enumerate(shapes)}
            return match_outputs(arrays, names, shapes, lambda: expected)
        except HostError as error:
            raise DeviceError(str(error)) from error


# ---- A packaged model


class OnnxModel:
    def __init__(self, data: bytes) -> None:
        try:
            import onnxruntime
        except ImportError as error:
            raise HostError("This model needs onnxruntime on the host. Install it: pip install onnxruntime") from error
        options = onnxruntime.SessionOptions()
        # Its optimizer could change how a simulated model rounds.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        self._session = onnxruntime.InferenceSession(data, options, providers=["CPUExecutionProvider"])
        self.inputs = [value.name for value in self._session.get_inputs()]

    def run(self, feed: Feed) -> Feed:
        results = self._session.run(None, {name: feed[name] for name in self.inputs})
        return {value.name: result for value, result in zip(self._session.get_outputs(), results)}


class Model:
    """A packaged model: `with Model() as model: model.infer("picture.jpg")`."""

    def __init__(self, folder: str | Path | None = None, firmware: str | None = None, port: int | None = None) -> None:
        self.folder = Path(folder or Path(__file__).parent)
        try:
            self.description = json.loads((self.folder / "model.json").read_text(encoding="utf-8-sig"))
        except (OSError, ValueError) as error:
            raise HostError(
                f"{self.folder / 'model.json'} cannot be read ({error}). Copy the whole package."
            ) from error
        if self.description.get("schema_version") != FORMAT_VERSION:
            raise HostError("model.json is from a newer npuflow. Use the infer.py that came with it.")
        data = {role: self._read(name) for role, name in self.description["files"].items()}
        head, tail = (OnnxModel(data[role]) if role in data else None for role in ("head", "tail"))
        decode = None
        if "decoder" in data:
            decode = load_function(data["decoder"], self.description["decoder"].rpartition(":")[2], "decoder.py")
        self.processing = Processing(self.description, head, tail, decode)
        self.simulated = "nef" not in data
        self._connection = contextlib.ExitStack()
        self._npu: Any = (
            OnnxModel(data["simulated"])
            if self.simulated
            else self._connection.enter_context(Device(self.description, self.folder, firmware, port))
        )

    def __enter__(self) -> Model:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def outputs(self, feed: Feed) -> Feed:
        """The outputs of the original model, from its inputs as named arrays."""
        feed = self.processing.before_npu(feed)
        return self.processing.after_npu(feed, self._npu.run(feed))

    def infer(
        self, source: Any, threshold: float = DEFAULT_THRESHOLD, draw_to: str | Path | None = None
    ) -> dict[str, Any]:
        """The results for a picture: a path, a PIL image, or an array of rows, columns and RGB bytes."""
        if isinstance(source, (str, os.PathLike)):
            depth = next((form.bit_depth for form in self.processing.formats.values()), None)
            try:
                source = open_picture(Path(source).read_bytes(), depth)
            except (OSError, UnreadablePictureError) as error:
                raise HostError(f"Cannot read {source}: {getattr(error, 'strerror', None) or error}.") from error
        picture = Image.fromarray(source) if isinstance(source, np.ndarray) else source
        feed, framing = self.processing.feed_of(picture)
        outputs = self.outputs(feed)
        result = self.processing.result_of(outputs, framing, threshold) if self.processing.task else None
        if draw_to and result:
            draw(picture, result, self.processing, framing).save(draw_to)
        return self.processing.describe(outputs, result, framing)

    def _read(self, name: str) -> bytes:
        try:
            data = (self.folder / name).read_bytes()
        except OSError as error:
            raise HostError(f"{name} cannot be read ({error.strerror}). Copy the whole package.") from error
        if hashlib.sha256(data).hexdigest() != self.description["checksums"].get(name):
            raise HostError(f"{name} has changed since it was packaged. Copy the package again.")
        return data


def send_message(pipe: IO[bytes], header: Mapping[str, Any], arrays: Feed) -> None:
    """Arrays travel in NumPy's own format, which any two versions of it share."""
    packed = io.BytesIO()
    np.savez(packed, np.array(json.dumps({**header, "names": list(arrays)})), *arrays.values())
    pipe.write(struct.pack("<Q", packed.tell()) + packed.getvalue())
    pipe.flush()


def receive_message(pipe: IO[bytes]) -> tuple[dict[str, Any], Feed] | None:
    """None when the other side is gone."""
    size = pipe.read(8)
    data = pipe.read(struct.unpack("<Q", size)[0]) if len(size) == 8 else b""
    if not data or len(data) < struct.unpack("<Q", size)[0]:
        return None
    with np.load(io.BytesIO(data)) as stored:
        first, *arrays = stored.values()
    header = json.loads(str(first))
    return header, dict(zip(header["names"], arrays))


def serve() -> None:
    """Drive a device for an npuflow that runs in another Python, until it closes the pipe."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # kp's native library prints
    request, _ = receive_message(sys.stdin.buffer) or sys.exit()
    try:
        with Device(request["description"], Path(request["folder"]), request["firmware"], request["port"]) as device:
            send_message(answers, {}, {})
            for _, feed in iter(lambda: receive_message(sys.stdin.buffer), None):
                send_message(answers, {} if feed else device.statistics(), device.run(feed) if feed else {})
    except HostError as error:
        send_message(answers, {"error": str(error), "exit_code": error.exit_code}, {})


def _run_pictures(model: Model, options: argparse.Namespace) -> Iterator[dict[str, Any]]:
    taken: set[str] = set()
    for path in options.pictures:
        drawn = options.out and options.out / f"{picture_name(path, taken)}.jpg"
        if drawn:
            options.out.mkdir(parents=True, exist_ok=True)
            if any(drawn.resolve() == other.resolve() for other in options.pictures):
                raise HostError(f"Drawing would overwrite {drawn}. Choose another --out.")
        yield {"input": str(path), **model.infer(path, options.threshold, drawn)}


def main() -> int:
    if sys.argv[1:] == ["--serve"]:
        serve()
        return 0
    parser = argparse.ArgumentParser(description="Run the packaged model on pictures.")
    parser.add_argument("pictures", nargs="+", type=Path)
    parser.add_argument("--json", action="store_true", help="print the results as JSON")
    parser.add_argument("--out", type=Path, help="a folder to draw the results into")
    parser.add_argument("--threshold", type=float, default=DEFAULT_THRESHOLD, help="the lowest score of a detection")
    parser.add_argument("--firmware", help="the firmware folder of Kneron PLUS")
    parser.add_argument("--port", type=int, help="the device's USB port id")
    options = parser.parse_args()
    try:
        with Model(firmware=options.firmware, port=options.port) as model:
            if model.simulated:
                sys.stderr.write(SIMULATED_NOTICE + "\n")
            results = list(_run_pictures(model, options))
    except (HostError, OSError) as error:
        sys.stderr.write(f"Error: {error}\n")
        return getattr(error, "exit_code", 2)
    if options.json:
        lines = [json.dumps({"on": "simulator" if model.simulated else "device", "results": results}, indent=1)]
    else:
        lines = [f"{result['input']}: {line}" for result in results for line in result_lines(result)]
        lines = ["".join(letter if letter.isprintable() else "?" for letter in line) for line in lines]
    sys.stdout.buffer.write("\n".join([*lines, ""]).encode(sys.stdout.encoding, "backslashreplace"))
    return 0


if __name__ == "__main__":
    sys.exit(main())
