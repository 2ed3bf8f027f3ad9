"""Samples in .npy and .npz files, read one at a time. They are taken as already preprocessed."""

import math
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from npuflow.basics.errors import InputError, one_line
from npuflow.basics.text import dimensions
from npuflow.ir.graph import Array, Shape

Loader = Callable[[], Array]


@dataclass(frozen=True)
class _Stored:
    path: Path
    member: str | None
    shape: Shape
    dtype: np.dtype[np.generic]
    column_major: bool
    offset: int

    @property
    def label(self) -> str:
        return f"{self.path}[{self.member.removesuffix('.npy')}]" if self.member else str(self.path)


class ArrayReader:
    """Keeps one file open, so that a compressed stack is inflated once rather than once a sample."""

    def __init__(self) -> None:
        self._stack = ExitStack()
        self._current: tuple[tuple[Path, str | None], IO[bytes]] | None = None

    def close(self) -> None:
        self._stack.close()
        self._current = None

    def loaders(self, path: Path, name: str, shape: Shape, all_inputs: Sequence[str]) -> list[Loader]:
        """One for each sample that the file holds for an input."""
        found: list[Loader] = []
        with _damage(path):
            for member in _members(path, name, all_inputs):
                stream = self._open(path, member)
                stream.seek(0)
                read_header = (
                    npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
                )
                sizes, column_major, dtype = read_header(stream)
                stored = _Stored(path, member, sizes, dtype, column_major, stream.tell())
                if dtype.kind not in "fiub":
                    raise InputError(f"{stored.label} holds {dtype} values, not numbers. Save plain float32 arrays.")
                count, one, axes = _arrangement(stored, name, shape)
                found += [partial(self._load, stored, index, one, axes, shape) for index in range(count)]
        return found

    def _open(self, path: Path, member: str | None) -> IO[bytes]:
        if self._current is None or self._current[0] != (path, member):
            self.close()
            opened = self._stack.enter_context(zipfile.ZipFile(path)).open(member) if member else path.open("rb")
            self._current = (path, member), self._stack.enter_context(opened)
        return self._current[1]

    def _load(self, stored: _Stored, index: int, one: Shape, axes: tuple[int, ...], shape: Shape) -> Array:
        size = math.prod(one)
        with _damage(stored.path):
            stream = self._open(stored.path, stored.member)
            if stored.column_major:  # a sample's values are spread through the whole file
                stream.seek(0)
                values = npy.read_array(stream).reshape(-1, size)[index]
            else:
                stream.seek(stored.offset + index * size * stored.dtype.itemsize)
                values = np.frombuffer(stream.read(size * stored.dtype.itemsize), stored.dtype, size)
        with np.errstate(over="ignore"):
            finite = np.isfinite(values.astype(np.float32, copy=False)).all()
        if not finite:
            raise InputError(
                f"{stored.label}: sample {index} holds NaN or infinity. Mend the preprocessing that made it."
            )
        return np.asarray(values.reshape(one).transpose(axes).reshape(shape))


@contextmanager
def _damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (
        OSError,
        ValueError,
        EOFError,
        SyntaxError,
        zipfile.BadZipFile,
        zlib.error,
        RuntimeError,
    ) as error:
        raise InputError(f"{path} is not a whole NumPy file ({one_line(error, 100)}). Save it again.") from error


def _members(path: Path, name: str, all_inputs: Sequence[str]) -> Sequence[str | None]:
    if path.suffix.lower() == ".npy":
        return [None]
    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.namelist() if member.endswith(".npy")]
    if f"{name}.npy" in members:
        return [f"{name}.npy"]
    if len(all_inputs) > 1 and (len(members) > 1 or any(f"{other}.npy" in members for other in all_inputs)):
        raise InputError(
            f"{path} has no array named {name!r}. Name its arrays after the inputs: {', '.join(all_inputs)}."
        )
    return members


def _arrangement(stored: _Stored, name: str, shape: Shape) -> tuple[int, Shape, tuple[int, ...]]:
    """How many samples the array holds, the shape of one, and the transposition that it needs."""
    same = tuple(range(len(shape)))
    orders = [same]
    if len(shape) == 4:  # the exact shape wins, so a transposition is never a guess
        orders += [(0, 2, 3, 1)] if shape[1] <= 4 else []
        orders += [(0, 3, 1, 2)] if shape[3] <= 4 else []
    for order in orders:
        one = tuple(shape[axis] for axis in order)
        forms = [one, one[1:]] if one[:1] == (1,) else [one]
        for form in forms:
            if form in (stored.shape, stored.shape[1:]):
                count = 1 if form == stored.shape else stored.shape[0]
                return count, one, tuple(order.index(axis) for axis in same)
        if one[1:] == stored.shape[1:] and one and stored.shape and stored.shape[0] % one[0] == 0:  # a fixed batch
            return stored.shape[0] // one[0], one, tuple(order.index(axis) for axis in same)
    raise InputError(
        f"{stored.label} has shape {dimensions(stored.shape)}, but input {name!r} is {dimensions(shape)}. "
        "Save one sample of that shape, or a stack of them."
    )
