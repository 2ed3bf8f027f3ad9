"""Text files that list images, each with a label or all without."""

import csv
import re
from dataclasses import dataclass
from pathlib import Path

from npuflow.basics.errors import InputError
from npuflow.basics.text import plural
from npuflow.calibration.files import IMAGE_SUFFIXES
from npuflow.datasets.classes import label_names, number_labels
from npuflow.datasets.disk import find_file, is_image, lines_of, shown
from npuflow.datasets.records import Dataset, Example, ModelClasses, Source
from npuflow.store.input_log import InputLog

MAX_HEADER_LINES = 5

_SEPARATORS = "\t,;|"
_QUOTES = "\"'“”‘’"
_SUFFIX = "|".join(map(re.escape, sorted(IMAGE_SUFFIXES)))
_PATH_END = re.compile(rf"(?:{_SUFFIX})[{_QUOTES}]?(?=[\s,;|]|$)", re.IGNORECASE)
_LABEL_HEADINGS = ("label", "class", "classid", "labelid", "classname", "labelname", "category", "target", "text")


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    image: Path
    cells: list[str]
    """All but the image's."""
    label_at: int | None
    """The cell that the header calls the label."""
    where: str

    @property
    def label(self) -> str:
        if self.label_at is not None:
            return self.cells[self.label_at]
        if len(filled := list(filter(None, self.cells))) > 1:
            raise InputError(
                f"{self.where}: several columns could be the label. Add a header that calls one `label`, "
                "or put quotes around a name that holds the separator."
            )
        return "".join(filled)


@dataclass(frozen=True)
class Table:
    rows: list[Row]
    headings: list[str]
    """Of all columns but the image's. Empty without a header."""


def read_table(path: Path, inputs: InputLog, root: Path | None = None) -> Table:
    """`root` is one more folder that the paths may start from."""
    lines = list(lines_of(path, inputs))
    start = next((index for index, (_, line) in enumerate(lines[: MAX_HEADER_LINES + 1]) if _PATH_END.search(line)), -1)
    if start < 0:
        raise InputError(f"{path} lists no images. Write one a line, with its suffix, such as `cats/1.jpg cat`.")
    separator = _separator(lines[start][1])
    headings = _cells(lines[start - 1][1], separator, f"{path}, line {lines[start - 1][0]}") if start else []
    label_column = _label_column(headings)
    folder = path.parent
    homes = [folder, *([root] if root else []), folder / path.stem, folder / "images", folder.parent, Path.cwd()]
    rows = []
    for number, line in lines[start:]:
        where = f"{path}, line {number}"
        cells = _cells(line, separator, where)
        if cells == headings:  # lists that were joined repeat their header
            continue
        column = next((index for index, cell in enumerate(cells) if is_image(cell)), None)
        if column is None:
            raise InputError(f"{where}: {shown(' '.join(cells))} names no image. Write a path, then its label.")
        label_at = None
        if label_column is not None and label_column != column and len(cells) >= len(headings):
            label_at = label_column - (label_column > column)
        entry = cells.pop(column)
        # CVAT starts its paths with the `data/` that Darknet would have the export in.
        image = (
            find_file(entry, homes[:1]) or find_file(entry.removeprefix("data/"), homes[:1]) or find_file(entry, homes)
        )
        if image is None:
            raise InputError(f"{where}: the image {shown(entry)} does not exist. Write paths from the list's folder.")
        rows.append(Row(number, image, cells, label_at, where))
    return Table(rows, [heading for index, heading in enumerate(headings) if index != column])


def label_list_sources(path: Path, rows: list[Row]) -> list[Source]:
    def read(classes: ModelClasses) -> Dataset:
        places: dict[str, str] = {}
        for row in rows:
            if not row.label:
                raise InputError(f"{path}, line {row.line}: the image has no label. Add one, or remove the line.")
            places.setdefault(row.label, f"{path}, line {row.line}")
        numbering, how = number_labels(places, classes)
        by_image: dict[Path, Row] = {}
        for row in rows:
            first = by_image.setdefault(row.image, row)
            if numbering[first.label] != numbering[row.label]:
                raise InputError(
                    f"{path}, line {row.line}: line {first.line} gives this image another label. Keep one of them."
                )
        repeats = len(rows) - len(by_image)
        notes = [how, *([f"Left out {plural(repeats, 'repeated line')}."] if repeats else [])]
        examples = [Example(image, numbering[row.label]) for image, row in by_image.items()]
        return Dataset(examples, label_names(numbering, classes), notes)

    def read_identities(_: ModelClasses) -> Dataset:
        numbers = {label: number for number, label in enumerate(dict.fromkeys(row.label for row in rows))}
        return Dataset([Example(row.image, numbers[row.label]) for row in rows], {}, [])

    def read_text(_: ModelClasses) -> Dataset:
        return Dataset([Example(row.image, text=row.label) for row in rows], {}, [])

    def are_classes(count: int | None) -> bool:
        told = [row for row in rows if row.label_at is not None or sum(map(bool, row.cells)) == 1]
        return len(told) == len(rows) and len({row.label for row in told}) == count

    files = [path, *(row.image for row in rows)]
    return [
        Source("classes", files, read, are_classes),
        Source("identities", files, read_identities, lambda _: False),
        Source("text", files, read_text),
    ]


def _separator(line: str) -> str | None:
    """The sign next to the path, since paths and names may hold any of them. None stands for spaces."""
    before, after = _PATH_END.split(line, maxsplit=1)
    if following := after.strip(" \u00a0"):
        return following[0] if following[0] in _SEPARATORS else None
    return None if before.lstrip()[:1] in _QUOTES and sum(map(line.count, _QUOTES)) == 2 else _first_separator(before)


def _first_separator(text: str) -> str | None:
    return next((sign for sign in _SEPARATORS if sign in text), None)


def _cells(line: str, separator: str | None, where: str) -> list[str]:
    if separator is not None and separator in line:
        try:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        except csv.Error as error:
            raise InputError(f"{where}: this is not a row of a table: {error}.") from error
    else:
        path_end = _PATH_END.search(line)
        cells = [line[: path_end.end()], line[path_end.end() :].strip().lstrip(_SEPARATORS)] if path_end else [line]
    return [_unquoted(cell.strip()) for cell in cells]


def _unquoted(cell: str) -> str:
    return cell[1:-1].strip() if len(cell) > 1 and cell[0] in _QUOTES and cell[-1] in _QUOTES else cell


def _label_column(headings: list[str]) -> int | None:
    plain = [re.sub(r"[\W_]", "", heading.lower()) for heading in headings]
    return next((plain.index(name) for name in _LABEL_HEADINGS if name in plain and len(plain) > 1), None)
