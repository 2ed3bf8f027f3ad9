"""Tar streams to and from a container, with nothing held in memory."""

import os
import shutil
import tarfile
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import IO

MAX_RESULT_BYTES = 8 * 2**30
MAX_RESULT_FILES = 10_000
_CHUNK = 1 << 20


class BadArchiveError(Exception):
    pass


def pack(folder: Path, prefix: str, extra: Mapping[str, bytes]) -> Iterator[bytes]:
    """The folder under `prefix`, and `extra` files that exist nowhere on our disk."""
    yield _header(prefix, None)
    for parent, folders, names in os.walk(folder):
        inside = PurePosixPath(prefix, *Path(parent).relative_to(folder).parts)
        for name in folders:
            yield _header(str(inside / name), None)
        for name in names:
            with open(Path(parent, name), "rb") as file:
                size = os.fstat(file.fileno()).st_size
                yield _header(str(inside / name), size)
                yield from iter(lambda: file.read(_CHUNK), b"")
            yield from _padding(size)
    for name, data in extra.items():
        yield _header(f"{prefix}/{name}", len(data)) + data
        yield from _padding(len(data))
    yield bytes(2 * tarfile.BLOCKSIZE)


def _header(name: str, size: int | None) -> bytes:
    info = tarfile.TarInfo(name)
    # Open to all, for images that do not run as root.
    info.type, info.mode, info.size = (tarfile.DIRTYPE, 0o777, 0) if size is None else (tarfile.REGTYPE, 0o644, size)
    return info.tobuf(tarfile.PAX_FORMAT)


def _padding(size: int) -> Iterator[bytes]:
    if size % tarfile.BLOCKSIZE:  # an empty chunk would end a chunked request
        yield bytes(-size % tarfile.BLOCKSIZE)


def unpack(stream: IO[bytes], folder: Path) -> None:
    """Write an archive's plain files below `folder`, less their first component. No link is ever made."""
    room = MAX_RESULT_BYTES
    try:
        with tarfile.open(fileobj=stream, mode="r|", bufsize=_CHUNK) as archive:
            for count, member in enumerate(archive):
                path = PurePosixPath(member.name)
                if path.is_absolute() or ".." in path.parts or any(mark in member.name for mark in "\\:\0"):
                    continue
                room -= member.size
                if room < 0 or count > MAX_RESULT_FILES:
                    raise BadArchiveError(f"it is over {MAX_RESULT_BYTES // 2**30} GB or {MAX_RESULT_FILES:,} files")
                content = archive.extractfile(member) if member.isfile() and len(path.parts) > 1 else None
                if content:
                    target = folder.joinpath(*path.parts[1:])
                    target.parent.mkdir(parents=True, exist_ok=True)
                    with target.open("wb") as file:
                        shutil.copyfileobj(content, file, _CHUNK)
    except (tarfile.TarError, FileExistsError, NotADirectoryError, IsADirectoryError) as error:
        raise BadArchiveError(str(error)) from error
