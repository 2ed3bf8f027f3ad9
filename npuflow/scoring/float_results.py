"""The float model's results, kept in a file so that memory does not grow with their number."""

import io
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from npuflow.ir.runtime import Feed
from npuflow.runtime.results import result_type

_HEADER = struct.Struct("<QQQQ")


@dataclass(frozen=True)
class FloatResult:
    scene: int
    """The first row that shows the same as this one."""
    result: Any
    tables: Feed


class FloatResults:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._places: dict[int, int] = {}
        self.scenes: dict[int, int] = {}
        with path.open("a+b") as file:
            file.seek(0)
            while header := file.read(_HEADER.size):
                row, scene, *sizes = _HEADER.unpack(header)
                self._places[row], self.scenes[row] = file.tell() - _HEADER.size, scene
                file.seek(sum(sizes), io.SEEK_CUR)

    def __contains__(self, row: int) -> bool:
        return row in self._places

    def add(self, row: int, item: FloatResult) -> None:
        columns = {"task": item.result.task, **item.result.to_arrays()} if item.result else {}
        # Masks shrink a great deal, and tables of floats hardly at all.
        result = zlib.compress(_packed(columns), 1)
        tables = _packed({f"_{name}": table for name, table in item.tables.items()})
        with self._path.open("ab") as file:
            self._places[row], self.scenes[row] = file.tell(), item.scene
            file.write(_HEADER.pack(row, item.scene, len(result), len(tables)) + result + tables)

    def __getitem__(self, row: int) -> FloatResult:
        with self._path.open("rb") as file:
            file.seek(self._places[row])
            _, scene, result_size, tables_size = _HEADER.unpack(file.read(_HEADER.size))
            columns = _unpacked(zlib.decompress(file.read(result_size)))
            tables = {name[1:]: table for name, table in _unpacked(file.read(tables_size)).items()}
        return FloatResult(
            scene, result_type(str(columns.pop("task"))).from_arrays(columns) if columns else None, tables
        )

    def distinct(self) -> Iterator[FloatResult]:
        return (self[row] for row, scene in self.scenes.items() if row == scene)


def _packed(arrays: dict[str, Any]) -> bytes:
    file = io.BytesIO()
    np.savez(file, **arrays)
    return file.getvalue()


def _unpacked(data: bytes) -> dict[str, Any]:
    with np.load(io.BytesIO(data)) as arrays:
        return dict(arrays)
