"""A folder of images for each class."""

from pathlib import Path

from npuflow.basics.text import plural
from npuflow.datasets.classes import class_count, label_names, number_labels
from npuflow.datasets.disk import files_in, folders_in, images_below, is_image
from npuflow.datasets.records import Dataset, Example, ModelClasses, Source
from npuflow.store.input_log import InputLog


def class_folder_source(root: Path, inputs: InputLog) -> Source | None:
    by_label = {folder.name: images for folder in folders_in(root, inputs) if (images := images_below(folder, inputs))}
    loose = [file for file in files_in(root, inputs) if is_image(file.name)]
    if not by_label:
        return None

    def read(classes: ModelClasses) -> Dataset:
        numbering, how = number_labels({label: str(root / label) for label in by_label}, classes)
        notes = [how]
        covered = len(set(numbering.values()))
        count = class_count(classes)
        if count and covered < count:
            notes.append(f"The folders cover {covered:,} of the model's {count:,} classes.")
        if loose:
            notes.append(f"Left out {plural(len(loose), 'image')} outside the class folders.")
        examples = [Example(image, numbering[label]) for label, images in by_label.items() for image in images]
        return Dataset("classify", examples, label_names(numbering, classes), notes)

    return Source("classify", [image for images in by_label.values() for image in images] + loose, read)
