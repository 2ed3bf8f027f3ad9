"""The list of class names that a labelling tool exports with its labels."""

from pathlib import Path

from npuflow.basics.errors import InputError
from npuflow.basics.text import listing
from npuflow.datasets.disk import SPLIT_NAME, YAML_SUFFIXES, files_in, text_of
from npuflow.datasets.yolo_yaml import names_in_yaml
from npuflow.store.input_log import InputLog

# LabelImg and Label Studio; Roboflow's Darknet export. CVAT and Darknet have a `.names` file.
_TEXT_LISTS = ("classes.txt", "_darknet.labels")
_YAML_STEMS = ("data", "dataset")
_PARTS_OF_A_SET = ("images", "jpegimages", "labels", "annotations", "xmls", "obj", "img")


def name_list_for(labels: Path, inputs: InputLog) -> Path | None:
    """The nearest one, from the labels' folder up to the top of their set. One further up is another set's."""
    for folder in (labels, *labels.parents):
        files = files_in(folder, inputs)
        in_yaml = [file for file in files if file.suffix.lower() in YAML_SUFFIXES and file.stem.lower() in _YAML_STEMS]
        in_text = [file for file in files if file.name.lower() in _TEXT_LISTS]
        darknet = [file for file in files if file.suffix.lower() == ".names"]
        own_darknet = [file for file in darknet if file.stem.lower() == "obj"]
        found = [file for file in in_yaml if names_in_yaml(file, inputs)] or in_text or own_darknet or darknet
        if len({tuple(read_names(file, inputs).items()) for file in found}) > 1:
            names = listing(file.name for file in found)
            raise InputError(f"{folder} holds several lists of classes: {names}. Keep only that of the labels.")
        if found:
            return found[0]
        name = folder.name.lower()
        if not (name in _PARTS_OF_A_SET or name.startswith("obj_") or SPLIT_NAME.fullmatch(name)):
            break
    return None


def read_names(path: Path, inputs: InputLog) -> dict[int, str]:
    if path.suffix.lower() in YAML_SUFFIXES:
        return names_in_yaml(path, inputs)
    names = [line.strip() for line in text_of(path, inputs).split("\n") if line.strip()]
    if not names:
        raise InputError(f"{path} holds no class names. Export it again, or remove it to match classes by number.")
    return dict(enumerate(names))
