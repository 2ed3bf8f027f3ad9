"""A result drawn on its picture."""

from __future__ import annotations

from functools import singledispatch
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from .feed import Framing
from .processing import Processing
from .results import Classes, ClassMap, Detections, Result

_PALETTE = (
    (230, 25, 75), (0, 130, 200), (40, 150, 60), (215, 100, 20), (145, 30, 180), (0, 128, 128),
    (200, 40, 190), (128, 110, 0), (170, 110, 40), (128, 0, 0), (60, 60, 170), (90, 90, 90),
)  # fmt: skip


def draw(picture: Image.Image, result: Result, processing: Processing, framing: Framing) -> Image.Image:
    """A copy of the picture with the result on it."""
    canvas = _Canvas(picture.convert("RGB"), processing, framing)
    _paint(result, canvas)
    return canvas.picture


def _colour(class_id: int) -> tuple[int, int, int]:
    return _PALETTE[class_id % len(_PALETTE)]


class _Canvas:
    def __init__(self, picture: Image.Image, processing: Processing, framing: Framing) -> None:
        self.picture = picture
        self.label = processing.label
        self.framing = framing
        self.pen = ImageDraw.Draw(picture)
        self.height = max(11, max(picture.size) // 36)
        self.stroke = max(2, self.height // 6)
        scalable = "size" in ImageFont.load_default.__code__.co_varnames
        self._font = ImageFont.load_default(self.height) if scalable else None

    def write(self, text: str, x: float, y: float, class_id: int) -> None:
        text = "".join(letter if letter.isprintable() else "?" for letter in text[:60])
        text = text if self._font else text.encode("latin-1", "replace").decode("latin-1")
        width = self.pen.textlength(text, self._font) + 6
        x = max(0, min(x, self.picture.width - width))
        self.pen.rectangle((x, y, x + width, y + self.height + 4), _colour(class_id))
        self.pen.text((x + 3, y), text, "white", self._font)

    def caption(self, lines: list[tuple[int, str]]) -> None:
        for row, (class_id, text) in enumerate(lines):
            self.write(text, 0, row * (self.height + 5), class_id)

    def scored(self, result: Classes | Detections) -> list[tuple[int, str]]:
        return [(each, f"{self.label(each)} {score:.2f}") for each, score in zip(result.class_ids, result.scores)]


@singledispatch
def _paint(result: Result, canvas: _Canvas) -> None:
    raise NotImplementedError(type(result))


@_paint.register(Classes)
def _classes(result: Classes, canvas: _Canvas) -> None:
    canvas.caption(canvas.scored(result)[:3])


@_paint.register(Detections)
def _boxes(result: Detections, canvas: _Canvas) -> None:
    for box, (class_id, text) in reversed(list(zip(result.boxes.tolist(), canvas.scored(result)))):
        corners = (min(box[::2]), min(box[1::2]), max(box[::2]), max(box[1::2]))
        canvas.pen.rectangle(corners, outline=_colour(class_id), width=canvas.stroke)
        canvas.write(text, corners[0], max(0, corners[1] - canvas.height - 4), class_id)


@_paint.register(ClassMap)
def _class_map(result: ClassMap, canvas: _Canvas) -> None:
    mask = result.in_picture(canvas.framing).mask
    pixels = np.asarray(canvas.picture)
    tinted = (pixels + np.array(_PALETTE)[mask % len(_PALETTE)]) // 2
    canvas.picture.paste(Image.fromarray(np.where(mask[..., None] > 0, tinted, pixels).astype(np.uint8)))
    areas = np.bincount(mask[mask > 0])
    canvas.caption([(class_id, canvas.label(class_id)) for class_id in np.argsort(-areas)[:5] if areas[class_id]])


def picture_name(source: Path, taken: set[str]) -> str:
    """A file name for a drawn picture that no earlier one has, even on a disk that ignores letter case."""
    name = source.stem
    number = 1
    while name.lower() in taken:
        number += 1
        name = f"{source.stem}-{number}"
    taken.add(name.lower())
    return name
