"""Masks in a tree beside the images."""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from npuflow.basics.text import plural
from npuflow.datasets.disk import files_in, twin_folder
from npuflow.datasets.records import Dataset, Example, ModelClasses, Source
from npuflow.store.input_log import InputLog

MASK_FOLDERS = ("masks", "annotations", "SegmentationClass", "labels")
# JPEG is left out because its compression changes the class numbers.
_MASK_SUFFIXES = (".png", ".bmp", ".tif", ".tiff", ".gif", ".pgm")


def mask_source(
    images: list[Path], inputs: InputLog, folders: Sequence[str] = MASK_FOLDERS, names: Mapping[int, str] | None = None
) -> Source | None:
    @cache
    def masks_for(folder: Path) -> dict[str, Path]:
        twins = [twin for name in reversed(folders) if (twin := twin_folder(folder, name, inputs))]
        return {file.stem: file for twin in twins for file in files_in(twin, inputs) if _is_mask(file)}

    pairs = {}
    for image in images:
        masks = masks_for(image.parent)
        if mask := masks.get(image.stem) or masks.get(f"{image.stem}_mask") or masks.get(image.name):
            pairs[image] = mask
    if not pairs:
        return None

    def read(classes: ModelClasses) -> Dataset:
        missing = len(images) - len(pairs)
        notes = [f"Left out {plural(missing, 'image')} without a mask."] if missing else []
        examples = [Example(image, picture=mask) for image, mask in pairs.items()]
        return Dataset(examples, dict(enumerate(classes.names)) | dict(names or {}), notes)

    return Source("masks", [*images, *pairs.values()], read)


def _is_mask(file: Path) -> bool:
    return file.suffix.lower() in _MASK_SUFFIXES
