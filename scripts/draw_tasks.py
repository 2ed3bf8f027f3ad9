#!/usr/bin/env python3
"""Draw docs/tasks.png: one made-up result of each task, as `run` draws it on the example's picture."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from npuflow.example.pictures import CLASS_NAMES, clear_picture
from npuflow.runtime import results
from npuflow.runtime.draw import draw
from npuflow.runtime.feed import Framing
from npuflow.runtime.processing import Processing

PICTURE, SHAPES = clear_picture()
FRAMING = Framing(PICTURE.size)
_COLUMNS = 4


def made_up() -> dict[str, results.Result]:
    scores, ids = np.array([0.94, 0.91, 0.88]), np.array([shape.kind for shape in SHAPES])
    boxes = np.array([(s.left, s.top, s.left + s.side, s.top + s.side) for s in SHAPES], float)
    masks = [(np.asarray(PICTURE) == shape.color).all(axis=2) for shape in SHAPES]
    sides = np.array([[(left + right) / 2, top, left, bottom, right, bottom] for left, top, right, bottom in boxes])
    points = sides.reshape(-1, 3, 2)
    kinds = (
        results.Classes(np.array([0.81, 0.12]), ids[:2]),
        results.Detections(scores, ids, boxes),
        results.ClassMap(sum((kind + 1) * mask for kind, mask in zip(ids, masks, strict=True))),
        results.Poses(scores[2:], ids[2:], boxes[2:], points[2:]),
        results.Instances.of_masks(scores, ids, masks),
        results.OrientedBoxes(scores[:1], ids[:1], boxes[:1], np.array([0.5])),
        results.Keypoints(points[2]),
        results.Embedding(np.sin(np.arange(1, 129))),
        results.Text("EXIT 12", 0.97),
        results.Picture(np.asarray(PICTURE)[..., 2:] / 255),
        results.Values(np.array([0.93, 0.41, 0.07])),
    )
    return {result.task: result for result in kinds}


def processing(task: str) -> Processing:
    inputs = [{"name": "x", "shape": [1, 3, *PICTURE.size[::-1]], "image": None}]
    labels = ["background", *CLASS_NAMES] if task == "segment" else CLASS_NAMES
    return Processing({"task": task, "inputs": inputs, "layout": {}, "labels": labels})


def printed(task: str) -> str:
    """The first line that `run` prints."""
    return results.result_lines(made_up()[task].describe(processing(task).label, FRAMING))[0]


def main() -> None:
    drawn = {task: draw(PICTURE, result, processing(task), FRAMING) for task, result in made_up().items()}
    width, height = PICTURE.width + 8, max(picture.height for picture in drawn.values()) + 30
    sheet = Image.new("RGB", (_COLUMNS * width, -(-len(drawn) // _COLUMNS) * height), "white")
    for at, (task, picture) in enumerate(drawn.items()):
        left, top = at % _COLUMNS * width + 4, at // _COLUMNS * height + 4
        ImageDraw.Draw(sheet).text((left, top), task, "black", ImageFont.load_default(18))
        sheet.paste(picture, (left, top + 24))
    sheet.quantize(128).save(Path(__file__).resolve().parent.parent / "docs/tasks.png", optimize=True)


if __name__ == "__main__":
    main()
