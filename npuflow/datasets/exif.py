"""Photographs that are stored on their side. The model sees them upright, and some tools label them as stored."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING

from npuflow.basics.errors import InputError, one_line
from npuflow.datasets.records import Box

if TYPE_CHECKING:
    from PIL.Image import Image

_ORIENTATION = 274
# For each orientation that swaps the sides: whether it then mirrors left and right, and top and bottom.
_QUARTER_TURNS = {5: (False, False), 6: (True, False), 7: (True, True), 8: (False, True)}


def upright_boxes(boxes: Iterable[Box], image: Path, labelled_size: Sequence[float]) -> tuple[Box, ...]:
    turn = _turn_to_make(image, labelled_size)
    return tuple(_turned(box, *turn) if turn else box for box in boxes)


def upright_mask(mask: "Image", image: Path) -> "Image":
    from PIL.Image import Transpose

    if turn := _turn_to_make(image, mask.size):
        for step in (Transpose.TRANSPOSE, *compress((Transpose.FLIP_LEFT_RIGHT, Transpose.FLIP_TOP_BOTTOM), turn)):
            mask = mask.transpose(step)
    return mask


def upright_size(image: Path) -> tuple[int, int]:
    (width, height), orientation = _header(image)
    return (height, width) if orientation in _QUARTER_TURNS else (width, height)


def _turn_to_make(image: Path, labelled_size: Sequence[float]) -> tuple[bool, bool] | None:
    """The size of the labels shows which way they were made. Where it cannot, they count as upright."""
    try:
        (width, height), orientation = _header(image)
    except InputError:
        return None  # scoring names the picture that it cannot read
    as_stored = (width - height) * (labelled_size[0] - labelled_size[1]) > 0
    return _QUARTER_TURNS.get(orientation) if as_stored else None


def _turned(box: Box, mirrors_x: bool, mirrors_y: bool) -> Box:
    top, left, bottom, right = box.corners
    left, right = (1 - right, 1 - left) if mirrors_x else (left, right)
    top, bottom = (1 - bottom, 1 - top) if mirrors_y else (top, bottom)

    def moved(x: float, y: float) -> tuple[float, float]:
        return 1 - y if mirrors_x else y, 1 - x if mirrors_y else x

    points = tuple((*moved(x, y), seen) for x, y, seen in box.points)
    outlines = tuple(
        tuple(value for pair in zip(line[::2], line[1::2], strict=True) for value in moved(*pair))
        for line in box.outlines
    )
    # Run lengths hold crowds, which only excuse detections, so their box can stand for them.
    return replace(box, corners=(left, top, right, bottom), points=points, outlines=outlines, runs=None)


def _header(image: Path) -> tuple[tuple[int, int], int]:
    from PIL import Image  # a cached build lists the data's files, and needs no Pillow for that

    try:
        with warnings.catch_warnings(action="ignore"), Image.open(image) as picture:
            # Asking a PNG for EXIF that its header lacks would decode all of it.
            in_header = picture.format != "PNG" or "exif" in picture.info
            return picture.size, picture.getexif().get(_ORIENTATION, 1) if in_header else 1
    except Exception as error:  # Pillow's decoders raise many types
        raise InputError(f"The size of {image} cannot be read ({one_line(error, 80)}). Mend or remove it.") from error
