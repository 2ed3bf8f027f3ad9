"""YOLO's labels: a text file for each image, with a row for each object."""

import math
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from npuflow.datasets.classes import (
    BY_NAME,
    agrees_with_names,
    check_class,
    match_names,
    unmatched_error,
    whole_number,
)
from npuflow.datasets.disk import files_in, lines_of, shown, twin_folder
from npuflow.datasets.records import Box, Dataset, Example, ModelClasses, Source, clipped
from npuflow.errors import InputError
from npuflow.store.input_log import InputLog
from npuflow.text import plural

# Labelling tools round, and let a box hang a little over the edge.
OVERHANG = 0.05
_ROW = "Write `class x y width height`, as shares of the picture."


def yolo_source(
    images: list[Path], inputs: InputLog, names: Mapping[int, str] | None = None, pose_values: int | None = None
) -> Source | None:
    """`pose_values` is how many numbers follow the box in a row of keypoints, when that is known."""

    @cache
    def labels_for(folder: Path) -> dict[str, Path]:
        homes = filter(None, (folder, twin_folder(folder, "labels", inputs)))
        return {file.stem: file for home in homes for file in files_in(home, inputs) if file.suffix.lower() == ".txt"}

    label_files = {image: file for image in images if (file := labels_for(image.parent).get(image.stem))}
    if not label_files:
        return None
    # labelImg keeps the names among the labels.
    names_file = None if names else labels_for(next(iter(label_files)).parent).get("classes")

    def read(classes: ModelClasses) -> Dataset:
        own_names = dict(names or {})
        if names_file:
            own_names = dict(enumerate(line.strip() for _, line in lines_of(names_file, inputs)))
        numbering, notes = _numbering(own_names, classes, images[0].parent)
        boxes = {image: _boxes(file, inputs, numbering, classes, pose_values) for image, file in label_files.items()}
        if not any(boxes.values()):
            raise InputError(f"Every label file for {images[0].parent} is empty, so nothing can be scored. {_ROW}")
        if missing := len(images) - len(boxes):
            notes.append(f"Found no label file for {plural(missing, 'image')}, which is taken to mean no objects.")
        class_names = dict(enumerate(classes.names)) | {numbering[key]: name for key, name in own_names.items()}
        return Dataset("detect", [Example(image, boxes=boxes.get(image, ())) for image in images], class_names, notes)

    return Source("detect", [*([names_file] if names_file else []), *label_files.values(), *images], read)


def _numbering(names: dict[int, str], classes: ModelClasses, where: Path) -> tuple[dict[int, int], list[str]]:
    unchanged = {key: key for key in names}
    matched = match_names(names.values(), classes)
    unmatched = [name for name in names.values() if name not in matched]
    if not agrees_with_names(((name, key) for key, name in names.items()), matched):
        if unmatched:
            raise unmatched_error(where, unmatched, classes)
        return {key: matched[name] for key, name in names.items()}, [BY_NAME]
    if unmatched and classes.names:
        return unchanged, [f"The model has no class named {shown(unmatched[0])}, so classes were matched by number."]
    return unchanged, []


def _boxes(
    file: Path, inputs: InputLog, numbering: dict[int, int], classes: ModelClasses, pose_values: int | None
) -> tuple[Box, ...]:
    boxes = []
    for number, line in lines_of(file, inputs):
        where = f"{file}, line {number}"
        label, *fields = _fields(line)
        class_id = whole_number(label)
        if class_id is None:
            raise InputError(f"{where}: the class {shown(label)} is not a whole number. {_ROW}")
        corners = _corners(fields, pose_values, where)
        check_class(numbering.get(class_id, class_id), classes, where)
        if numbering and class_id not in numbering:
            raise InputError(f"{where}: the class {class_id} is not among the data's class names. Add its name.")
        boxes.append(Box(numbering.get(class_id, class_id), corners))
    return tuple(dict.fromkeys(boxes))  # Ultralytics drops repeated rows too


def _fields(line: str) -> list[str]:
    fields = line.partition("#")[0].replace(";", " ").replace('"', " ").split() or [line]
    if "," not in line:
        return fields
    if len(fields) >= 5 and all(re.fullmatch(r"[^,]+(,\d+)?", field) for field in fields):
        return [field.replace(",", ".") for field in fields]
    return " ".join(fields).replace(",", " ").split() or [line]


def _corners(fields: list[str], pose_values: int | None, where: str) -> tuple[float, float, float, float]:
    values = [_number(field, where) for field in fields]
    if len(values) == 4 or _is_pose(values, pose_values):
        values = values[:4]
        x, y, width, height = values
        if width < 0 or height < 0:
            raise InputError(f"{where}: the box has a negative size. {_ROW}")
        corners = clipped(x - width / 2, y - height / 2, x + width / 2, y + height / 2)
    elif len(values) >= 6 and len(values) % 2 == 0 and not pose_values:
        corners = clipped(min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2]))
    else:
        raise InputError(f"{where}: {plural(len(values) + 1, 'value')} make no box, polygon or pose. {_ROW}")
    if min(values) < -OVERHANG or max(values) > 1 + OVERHANG:
        worst = max(values, key=lambda value: abs(value - 0.5))
        raise InputError(f"{where}: {worst:g} is not between 0 and 1. Divide pixels by the picture's width and height.")
    return corners


def _number(field: str, where: str) -> float:
    try:
        value = float(field)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"{where}: {shown(field)} is not a number. {_ROW}")
    return value


def _is_pose(values: list[float], pose_values: int | None) -> bool:
    if pose_values:
        return len(values) == 4 + pose_values
    points = values[4:]
    visibilities = set(points[2::3])
    if not points or len(points) % 3 or not visibilities <= {0, 1, 2}:
        return False
    # A polygon has an even count of values, and none of them is 2.
    return len(values) % 2 == 1 or 2 in visibilities or not any(points)
