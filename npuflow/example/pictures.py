"""Pictures of circles, squares and triangles, each with the true boxes of its shapes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

CLASS_NAMES = ("circle", "square", "triangle")
WIDTH = 320
HEIGHT = 240
_SMALLEST_SIDE = 30
_LARGEST_SIDE = 72  # the detector sees little more than this around each of its cells
_GAP = 4


@dataclass(frozen=True)
class Shape:
    kind: int
    """An index into CLASS_NAMES."""
    left: int
    top: int
    side: int
    color: tuple[int, ...]

    def shares(self) -> tuple[float, float, float, float]:
        """The centre and the size of its box as shares of the picture, which is how YOLO labels give them."""
        half = self.side / 2
        return (self.left + half) / WIDTH, (self.top + half) / HEIGHT, self.side / WIDTH, self.side / HEIGHT

    def touches(self, other: "Shape") -> bool:
        return all(
            own < theirs + other.side + _GAP and theirs < own + self.side + _GAP
            for own, theirs in ((self.left, other.left), (self.top, other.top))
        )


def random_picture(seed: int) -> tuple[Image.Image, list[Shape]]:
    random = np.random.default_rng(seed)
    backdrop = Image.fromarray(random.integers(0, 256, (3, 4, 3), dtype=np.uint8))
    shapes: list[Shape] = []
    for _ in range(random.integers(4, 11)):
        side = int(random.integers(_SMALLEST_SIDE, _LARGEST_SIDE + 1))
        left, top = random.integers(0, (WIDTH - side, HEIGHT - side)).tolist()
        color = tuple(random.integers(0, 256, 3).tolist())
        shape = Shape(int(random.integers(len(CLASS_NAMES))), left, top, side, color)
        if not any(map(shape.touches, shapes)):
            shapes.append(shape)
    return _drawn(backdrop, shapes), shapes


def clear_picture() -> tuple[Image.Image, list[Shape]]:
    """One shape of each class in strong colours, for a first look at the detector's results."""
    backdrop = Image.fromarray(np.array([[(150, 200, 235)], [(230, 220, 180)]], dtype=np.uint8))
    shapes = [
        Shape(CLASS_NAMES.index("circle"), 38, 48, 64, (220, 60, 50)),
        Shape(CLASS_NAMES.index("square"), 122, 142, 56, (40, 90, 200)),
        Shape(CLASS_NAMES.index("triangle"), 216, 56, 68, (50, 160, 70)),
    ]
    return _drawn(backdrop, shapes), shapes


def _drawn(backdrop: Image.Image, shapes: Sequence[Shape]) -> Image.Image:
    image = backdrop.resize((WIDTH, HEIGHT), Image.Resampling.BICUBIC)
    draw = ImageDraw.Draw(image)
    for shape in shapes:
        right = shape.left + shape.side - 1
        bottom = shape.top + shape.side - 1
        if CLASS_NAMES[shape.kind] == "triangle":
            corners = [(shape.left, bottom), (right, bottom), ((shape.left + right) // 2, shape.top)]
            draw.polygon(corners, shape.color, "black")
        else:
            paint = draw.ellipse if CLASS_NAMES[shape.kind] == "circle" else draw.rectangle
            paint((shape.left, shape.top, right, bottom), shape.color, "black")
    return image
