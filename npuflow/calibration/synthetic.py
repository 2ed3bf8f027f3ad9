"""Pictures to calibrate on when the user gives none. They show nothing, and have the statistics of photographs.

Opaque shapes of every size hide each other, as objects do ("dead leaves"). Light and texture are noise that has the
same strength at every scale.
"""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from npuflow.ir.graph import Array

_SMALLEST, _LARGEST = 0.006, 0.5  # radii, as shares of the longer side
_LARGE_SHAPES = 12
_CORNERS = (3, 4, 4, 24, 24)
_FRAMES = ((1, 0.75), (1, 0.75), (1, 0.667), (0.75, 1))  # a camera's, so that a letterbox gets its bars


def dead_leaves(random: np.random.Generator, side: int) -> Image.Image:
    width, height = (max(2, round(side * share)) for share in _FRAMES[random.integers(len(_FRAMES))])
    count = _LARGE_SHAPES + int(side * random.uniform(0.2, 2.5))
    radii = side / random.uniform(1 / _LARGEST, 1 / _SMALLEST, count)
    radii[:_LARGE_SHAPES] = side * random.uniform(0.1, _LARGEST, _LARGE_SHAPES)
    stretches = np.exp(random.normal(0, 0.5, (count, 2)))
    turns = np.where(random.random(count) < 0.5, 1, np.exp(1j * random.uniform(0, np.pi, count)))
    centres = random.uniform(0, width, count) + 1j * random.uniform(0, height, count)
    colours = _colours(random, count + 1)
    picture = Image.new("RGB", (width, height), tuple(colours[-1]))
    pen = ImageDraw.Draw(picture)
    for at, corners in enumerate(random.choice(_CORNERS, count)):
        angles = (np.arange(corners) + 0.5) * 2 * np.pi / corners
        outline = np.cos(angles) * stretches[at, 0] + 1j * np.sin(angles) * stretches[at, 1]
        pen.polygon((radii[at] * turns[at] * outline + centres[at]).view(float).tolist(), tuple(colours[at]))
    pixels = np.asarray(picture.filter(ImageFilter.GaussianBlur(random.uniform(0.2, 1))), np.float32)
    lit = pixels * (1 + random.uniform(0.02, 0.1) * _clouds(random, width, height))[..., None]
    return Image.fromarray(np.clip(lit, 0, 255).astype(np.uint8))


def _colours(random: np.random.Generator, count: int) -> list[list[int]]:
    """In photographs, the shapes differ far more in brightness than in hue."""
    brightness = random.normal(random.uniform(0.3, 0.65), random.uniform(0.15, 0.35), (count, 1))
    hues = random.normal(0, 0.06, 3) + random.laplace(0, random.uniform(0.01, 0.13), (count, 3))
    return list(np.clip(255 * (brightness + hues), 0, 255).astype(int).tolist())


def _clouds(random: np.random.Generator, width: int, height: int) -> Array:
    clouds = np.zeros((1, 1), np.float32)
    for shrink in (128, 64, 32, 16, 8, 4, 2):
        size = (max(2, width // shrink), max(2, height // shrink))
        clouds = _resized(clouds, size) + random.standard_normal(size[::-1], np.float32)
    return _resized(clouds, (width, height))


def _resized(values: Array, size: tuple[int, int]) -> Array:
    return np.asarray(Image.fromarray(values).resize(size, Image.Resampling.BILINEAR))
