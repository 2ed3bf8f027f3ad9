"""A folder of images for each class, or for each identity."""

from pathlib import Path

from npuflow.basics.text import plural
from npuflow.datasets.classes import class_count, label_names, number_labels
from npuflow.datasets.disk import files_in, folders_in, images_below, is_image
from npuflow.datasets.records import Dataset, Example, ModelClasses, Source
from npuflow.store.input_log import InputLog


def class_folder_sources(root: Path, inputs: InputLog) -> list[Source]:
    by_label = {folder.name: images for folder in folders_in(root, inputs) if (images := images_below(folder, inputs))}
    loose = [file for file in files_in(root, inputs) if is_image(file.name)]
    if not by_label:
        return []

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
        return Dataset(examples, label_names(numbering, classes), notes)

    def read_identities(_: ModelClasses) -> Dataset:
        folders = enumerate(by_label.values())
        return Dataset([Example(image, number) for number, images in folders for image in images], {}, [])

    files = [image for images in by_label.values() for image in images] + loose
    return [
        Source("classes", files, read, lambda count: count == len(by_label)),
        Source("identities", files, read_identities, lambda _: False),
    ]
