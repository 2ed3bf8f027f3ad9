"""Everything that the host does around a Kneron NPU: prepare a picture, run the model, and read its results.

npuflow copies this file into each package as `infer.py`. So it is one file, it imports nothing of npuflow, and it
keeps to Python 3.7, which is what Kneron's `kp` package is often installed in. `model.json` tells it the rest.
"""

from __future__ import annotations

import io
import sys
import types
import warnings
from dataclasses import dataclass, field
from typing import Any, Callable, Dict, Mapping, Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps, UnidentifiedImageError

FORMAT_VERSION = 1
Array = Any
Feed = Dict[str, Array]


class HostError(Exception):
    """The message names the cause and the way out."""

    exit_code = 2


class UnreadablePictureError(HostError):
    """Its message is the cause alone, so that a caller can name the file and go on."""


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
