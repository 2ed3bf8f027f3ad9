"""The files that a `--calib` path stands for. Nothing here decodes them, so cached builds stay quick."""

import os
from pathlib import Path

from npuflow.basics.errors import InputError, file_errors
from npuflow.basics.text import read_text
from npuflow.store.input_log import InputLog
from npuflow.store.ownership import without_our_output

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".gif", ".ppm", ".pgm", ".avif"}
)
ARRAY_SUFFIXES = frozenset({".npy", ".npz"})


def sample_files(path: Path, inputs: InputLog) -> list[Path]:
    """In a stable order: a list file's own, or by name."""
    return inputs.listing("samples", path, _list_samples)


def _list_samples(path: Path) -> list[Path]:
    path = path.expanduser()
    with file_errors("read the calibration data", path):
        if path.is_dir():
            files = _walk(path)
        elif not path.is_file():
            raise InputError(f"The calibration data {path} does not exist. Check --calib.")
        else:
            files = [path] if _is_sample(path) else _listed(path)
    if not files:
        raise InputError(f"{path} holds no images and no .npy or .npz arrays. Check --calib.")
    return files


def _is_sample(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES | ARRAY_SUFFIXES


def _walk(folder: Path) -> list[Path]:
    found = []
    visited = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        real = os.path.realpath(parent)
        if real in visited:  # a link back up the tree
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "__MACOSX")
        found += [Path(parent, name) for name in names if not name.startswith(".") and _is_sample(Path(name))]
    return without_our_output(sorted(found, key=lambda file: file.parts))


def _listed(path: Path) -> list[Path]:
    text = read_text(path)
    if "\0" in text:
        raise InputError(f"{path} is not a folder, an image, an array or a list of paths. Check --calib.")
    files = []
    for line in text.split("\n"):
        entry = line.strip().strip("\"'")
        if not entry or entry.startswith("#"):
            continue
        spellings = (entry, entry.replace("\\", "/"))
        places = [home / os.path.expanduser(spelling) for home in (path.parent, Path()) for spelling in spellings]
        found = next((place for place in places if os.path.exists(place)), places[0])
        files += _walk(found) if os.path.isdir(found) else [found]
    return files
