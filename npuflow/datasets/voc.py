"""Pascal VOC: an XML file for each image, with named boxes in pixels."""

from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from npuflow.basics.errors import InputError
from npuflow.basics.text import plural
from npuflow.datasets.classes import number_names
from npuflow.datasets.disk import label_files, lines_of, number_in, shown, text_of
from npuflow.datasets.exif import upright_boxes, upright_size
from npuflow.datasets.name_lists import name_list_for, read_names
from npuflow.datasets.records import Box, Dataset, Example, ModelClasses, Source, clipped
from npuflow.store.input_log import InputLog

_SIDES = ("xmin", "ymin", "xmax", "ymax")


@dataclass(frozen=True)
class _Annotation:
    size: tuple[float, float]
    objects: list[tuple[str, tuple[float, float, float, float], bool]]
    """Each name, its corners as shares of the picture, and whether it is marked as difficult."""


def voc_source(images: list[Path], inputs: InputLog) -> Source | None:
    files = label_files(images, ".xml", ("labels", "xmls", "Annotations"), inputs)
    if not files:
        return None
    home = next(iter(files.values())).parent
    name_list = name_list_for(home, inputs)

    def read(classes: ModelClasses) -> Dataset:
        annotations = {image: _read(file, image, inputs) for image, file in files.items()}
        used = sorted({name for annotation in annotations.values() for name, _, _ in annotation.objects})
        if not used:
            raise InputError(f"No XML file in {home} has an <object>, so nothing can be scored.")
        listed = read_names(name_list, inputs) if name_list else {}
        numbering, notes = number_names(used, listed, classes, home)
        if missing := len(images) - len(files):
            notes.append(f"Left out {plural(missing, 'image')} without an XML file.")
        examples = []
        for image, annotation in annotations.items():
            # VOC's own scoring neither asks for a difficult object nor blames a detection of it, as with a crowd.
            boxes = [
                Box(numbering[name], corners, difficult)
                for name, corners, difficult in annotation.objects
                if name in numbering
            ]
            examples.append(Example(image, boxes=upright_boxes(boxes, image, annotation.size)))
        names = dict(enumerate(classes.names)) | {class_id: name for name, class_id in numbering.items()}
        return Dataset(examples, names, notes)

    return Source("boxes", [*filter(None, [name_list]), *files.values(), *images], read)


def voc_split(list_file: Path, images: list[Path], inputs: InputLog) -> list[Path]:
    """The images that a file of VOC's ImageSets names."""
    by_stem = {image.stem: image for image in images}
    chosen = []
    for number, line in lines_of(list_file, inputs):
        if line.strip() not in by_stem:
            raise InputError(
                f"{list_file}, line {number}: JPEGImages has no image {shown(line.strip())}. Add it or remove the line."
            )
        chosen.append(by_stem[line.strip()])
    return list(dict.fromkeys(chosen))


def _read(file: Path, image: Path, inputs: InputLog) -> _Annotation:
    text = text_of(file, inputs).lstrip()
    if "<!ENTITY" in text:
        raise InputError(f"{file} defines XML entities, which are not read. Export it again.")
    try:
        root = ElementTree.fromstring(text)
    except ElementTree.ParseError as error:
        raise InputError(f"{file} is not valid XML: {error}.") from error
    if root.tag.rpartition("}")[2] != "annotation":
        raise InputError(f"{file} is not Pascal VOC's XML, which starts with <annotation>.")
    stated = [(root.findtext(f"{{*}}size/{{*}}{side}") or "").strip() or "0" for side in ("width", "height")]
    width, height = (number_in(side, f"{file}, <size>") for side in stated)
    if min(width, height) <= 0:  # LabelImg writes 0 for a picture that it could not measure
        width, height = upright_size(image)
    objects = []
    for number, item in enumerate(root.findall("{*}object"), 1):  # not the <part> within, such as a person's head
        where = f"{file}, object {number}"
        name = (item.findtext("{*}name") or "").strip()
        sides = [item.findtext(f"{{*}}bndbox/{{*}}{side}") for side in _SIDES]
        if not name or None in sides:
            raise InputError(f"{where}: it needs a <name>, and a <bndbox> with {', '.join(_SIDES)}.")
        left, top, right, bottom = (number_in(str(side), where) for side in sides)
        if right < left or bottom < top:
            raise InputError(f"{where}: the box has a negative size.")
        difficult = (item.findtext("{*}difficult") or "").strip().lower() in ("1", "true")
        objects.append((name, clipped(left / width, top / height, right / width, bottom / height), difficult))
    return _Annotation((width, height), objects)
