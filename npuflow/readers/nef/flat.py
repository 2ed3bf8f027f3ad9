"""A FlatBuffer reader that checks every offset and count, which the `flatbuffers` package does not."""

import struct
from typing import Any

_MAX_ITEMS = 2_000_000  # over a whole buffer: tables may point at one vector again and again


class MalformedError(Exception):
    """The bytes are not laid out as expected."""


class Buffer:
    def __init__(self, data: memoryview) -> None:
        self.data = data
        self._budget = _MAX_ITEMS

    def unpack(self, code: str, position: int, count: int = 1) -> tuple[Any, ...]:
        self._budget -= count
        if position < 0 or self._budget < 0 or position + count * struct.calcsize(code) > len(self.data):
            raise MalformedError(f"{count} items at offset {position} do not fit")
        return struct.unpack_from(f"<{count}{code}", self.data, position)

    def follow(self, position: int) -> int:
        return position + int(self.unpack("I", position)[0])

    def root(self) -> "Table":
        return Table(self, self.follow(0))


class Table:
    def __init__(self, buffer: Buffer, position: int) -> None:
        self._buffer = buffer
        self._position = position
        self._slots = position - buffer.unpack("i", position)[0]
        self._slot_count = (buffer.unpack("H", self._slots)[0] - 4) // 2

    def _field(self, slot: int) -> int | None:
        offset = self._buffer.unpack("H", self._slots + 4 + 2 * slot)[0] if slot < self._slot_count else 0
        return self._position + offset if offset else None

    def _vector(self, slot: int) -> tuple[int, int]:
        field = self._field(slot)
        if field is None:
            return 0, 0
        start = self._buffer.follow(field)
        return start + 4, self._buffer.unpack("I", start)[0]

    def scalar(self, slot: int, code: str) -> Any:
        field = self._field(slot)
        return 0 if field is None else self._buffer.unpack(code, field)[0]

    def numbers(self, slot: int, code: str) -> list[Any]:
        return list(self._buffer.unpack(code, *self._vector(slot)))

    def blob(self, slot: int) -> memoryview:
        start, count = self._vector(slot)
        if start + count > len(self._buffer.data):
            raise MalformedError(f"{count} bytes at offset {start} do not fit")
        return self._buffer.data[start : start + count]

    def text(self, slot: int) -> str | None:
        return bytes(self.blob(slot)[:1000]).decode(errors="replace").strip() or None

    def table(self, slot: int) -> "Table | None":
        field = self._field(slot)
        return None if field is None else Table(self._buffer, self._buffer.follow(field))

    def required(self, slot: int) -> "Table":
        table = self.table(slot)
        if table is None:
            raise MalformedError(f"table {slot} is missing")
        return table

    def tables(self, slot: int) -> list["Table"]:
        start, count = self._vector(slot)
        offsets = self._buffer.unpack("I", start, count)
        return [Table(self._buffer, start + 4 * index + offset) for index, offset in enumerate(offsets)]
