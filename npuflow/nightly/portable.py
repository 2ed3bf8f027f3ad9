"""Values for a machine of another system. Linux cannot unpickle a `WindowsPath`, nor Windows a `PosixPath`."""

import io
import pickle
from pathlib import Path, PurePath
from typing import Any


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        return (_local_path, (value.as_posix(),)) if isinstance(value, PurePath) else NotImplemented


def _local_path(text: str) -> Path:
    return Path(text)


def to_portable(value: object) -> bytes:
    """Bytes, so that a scheduler in between does not rebuild the paths for its own system."""
    file = io.BytesIO()
    _Pickler(file).dump(value)
    return file.getvalue()
