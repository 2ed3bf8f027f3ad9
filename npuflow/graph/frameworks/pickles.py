"""Look at what a PyTorch archive would import, without unpickling it."""

import pickletools
import zipfile
from pathlib import Path
from typing import IO


def pickled_modules(path: Path) -> set[str]:
    """The modules that a checkpoint names, as far as they can be read."""
    if not zipfile.is_zipfile(path):
        with path.open("rb") as file:
            return _modules(file)
    found = set()
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            if name.endswith("data.pkl"):
                with archive.open(name) as member:
                    found |= _modules(member)
    return found


def holds_python_objects(path: Path) -> bool:
    """Whether a .pt2 has constants that PyTorch would unpickle without restriction."""
    with zipfile.ZipFile(path) as archive:
        names = [name.rpartition("/")[2] for name in archive.namelist()]
    return any(name.startswith(("custom_obj_", "opaque_obj_")) or name.endswith(".so") for name in names)


def _modules(file: IO[bytes]) -> set[str]:
    found = set()
    try:
        for opcode, argument, _ in pickletools.genops(file):
            if opcode.name == "GLOBAL" or "UNICODE" in opcode.name:
                found.add(str(argument).split(" ")[0].split(".")[0])
    except ValueError:
        pass  # the loader will say what is wrong with it
    return found
