"""Results kept in a file and read back in order, so that memory does not grow with their number."""

import io
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np

from npuflow.runtime.results import Result, result_type


def write_result(file: IO[bytes], row: int, result: Result) -> None:
    packed = io.BytesIO()
    np.savez(packed, task=result.task, **vars(result))
    data = zlib.compress(packed.getbuffer(), 1)
    file.write(struct.pack("<QQ", row, len(data)) + data)


def stored_results(path: Path) -> Iterator[tuple[int, Result]]:
    with path.open("rb") as file:
        while header := file.read(16):
            row, size = struct.unpack("<QQ", header)
            with np.load(io.BytesIO(zlib.decompress(file.read(size)))) as arrays:
                columns = dict(arrays)
            yield row, result_type(str(columns.pop("task")))(**columns)
