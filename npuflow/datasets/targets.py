"""Pictures that the model should give, in a tree beside the images."""

from functools import cache
from pathlib import Path

from npuflow.basics.text import plural
from npuflow.datasets.disk import files_in, is_image, twin_folder
from npuflow.datasets.records import Dataset, Example, ModelClasses, Source
from npuflow.store.input_log import InputLog

_FOLDERS = ("targets", "target", "gt", "hr", "clean")


def target_source(images: list[Path], inputs: InputLog) -> Source | None:
    @cache
    def targets_for(folder: Path) -> dict[str, Path]:
        twins = [twin for name in reversed(_FOLDERS) if (twin := twin_folder(folder, name, inputs))]
        return {file.stem: file for twin in twins for file in files_in(twin, inputs) if is_image(file.name)}

    pairs = {image: target for image in images if (target := targets_for(image.parent).get(image.stem))}

    def read(classes: ModelClasses) -> Dataset:
        missing = len(images) - len(pairs)
        notes = [f"Left out {plural(missing, 'image')} without a target."] if missing else []
        return Dataset([Example(image, picture=target) for image, target in pairs.items()], {}, notes)

    return Source("pictures", [*images, *pairs.values()], read) if pairs else None
