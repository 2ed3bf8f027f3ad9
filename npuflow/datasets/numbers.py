"""A table with an image and its numbers in each row: values to regress, several labels as 0 and 1, or points."""

from pathlib import Path

from npuflow.basics.errors import InputError
from npuflow.basics.text import listing, plural
from npuflow.datasets.classes import match_names
from npuflow.datasets.disk import number_in
from npuflow.datasets.lists import Table
from npuflow.datasets.records import Dataset, Example, ModelClasses, Source

_ADVICE = "Write the image's path, then one number for each of the model's values."


def numbers_source(path: Path, table: Table) -> Source:
    def read(classes: ModelClasses) -> Dataset:
        rows: list[list[float]] = []
        for row in table.rows:
            where = f"{path}, line {row.line}"
            cells = row.cells if len(row.cells) != 1 else row.cells[0].split()
            if rows and len(cells) != len(rows[0]):
                raise InputError(f"{where}: it has {plural(len(cells), 'number')}, and the first row {len(rows[0])}.")
            rows.append([number_in(cell.replace(",", "."), where, _ADVICE) for cell in cells])
        order, note = _columns(table.headings, len(rows[0]), classes, path)
        examples = [
            Example(row.image, numbers=tuple(numbers[at] for at in order))
            for row, numbers in zip(table.rows, rows, strict=True)
        ]
        named = len(table.headings) == len(rows[0])
        return Dataset(examples, {index: table.headings[at] for index, at in enumerate(order) if named}, [note])

    def shows(count: int | None) -> bool:
        return len(table.rows[0].cells) == count

    return Source("numbers", [path, *(row.image for row in table.rows)], read, shows)


def _columns(headings: list[str], count: int, classes: ModelClasses, path: Path) -> tuple[list[int], str]:
    matched = match_names(headings, classes) if len(headings) == count else {}
    if matched and len(set(matched.values())) == len(classes.names):
        by_class = sorted(matched, key=matched.__getitem__)
        return [headings.index(name) for name in by_class], "The columns were matched to the model's values by name."
    if matched:
        missing = [name for index, name in enumerate(classes.names) if index not in matched.values()]
        raise InputError(f"{path} has no column for {listing(missing)}. Name the columns as the model's labels.")
    return list(range(count)), "The columns were taken in the order of the model's values."
