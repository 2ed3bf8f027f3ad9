"""What a MODEL argument is, told without importing any framework."""

import os
import re
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from npuflow.basics.errors import InputError, file_errors
from npuflow.basics.text import megabytes, plain_name, short_path

Kind = Literal[
    "onnx", "nef", "pt2", "torchscript", "callable", "pickle", "tflite", "saved-model", "timm", "hub", "hub-folder"
]
"""`hub` is a repository on Hugging Face, `hub-folder` such a model on disk, and `timm` a name without a tag."""

HUB_PREFIXES = ("timm:", "hf:")
MAX_MODEL_BYTES = 2_000_000_000  # one ONNX file cannot hold more
_CHECKPOINT_SUFFIXES = (".pt", ".pth", ".pt2", ".ckpt", ".torchscript", ".ts", ".jit", ".ptl")


@dataclass(frozen=True)
class Source:
    kind: Kind
    path: Path
    """For a callable, its module: a .py file or a dotted name. For `timm` and `hub`, the text as it was given."""
    attribute: str = ""
    """A callable's name, a timm model's, or a repository's."""
    shown: str = ""
    """The user's own path, when `path` is a copy on another machine."""

    @property
    def label(self) -> str:
        """As the user would type it."""
        if self.shown:
            return self.shown
        if self.kind in ("timm", "hub"):
            return self.path.as_posix()
        if self.kind == "hub-folder":
            return f"hf:{short_path(self.path)}"
        return short_path(self.path) + (f":{self.attribute}" if self.attribute else "")

    @property
    def name(self) -> str:
        if self.kind == "hub-folder":
            return plain_name(self.path.resolve().name)
        return plain_name(self.attribute.rpartition("/")[2] or self.path.stem or self.path.resolve().name)

    @property
    def can_be_hashed(self) -> bool:
        """Whether its files can be listed without running it, so that its results may be cached."""
        return self.kind not in ("callable", "timm")


def find_source(given: str | Path) -> Source:
    path = Path(given).expanduser()
    with file_errors("read", path):
        if not path.exists() and (hub := _hub_source(str(given))):
            return hub
        if path.is_dir():
            if (path / "config.json").is_file() and not (path / "saved_model.pb").is_file():
                raise InputError(f"{path} is a folder. If it holds a Hugging Face model, name it as hf:{path}.")
            if not (path / "saved_model.pb").is_file():
                raise InputError(f"{path} is a folder, and not a SavedModel. Name the model file itself.")
            return Source("saved-model", path)
        if not path.exists():
            match = re.fullmatch(r"(.+\.py|[A-Za-z_][\w.]+):([A-Za-z_][\w.]*)", str(path))
            if not match:
                raise InputError(f"{path} does not exist. Check the path.")
            return Source("callable", Path(match[1]), match[2])
        if not path.is_file():
            raise InputError(f"{path} is not a regular file. Save the model to a file first.")
        if path.stat().st_size > MAX_MODEL_BYTES:
            raise too_large(path)
        return Source(_kind(path), path)


def _hub_source(given: str) -> Source | None:
    """The meaning of timm:NAME and hf:NAME, or None for any other text."""
    if not given.startswith(HUB_PREFIXES):
        return None
    prefix, _, name = given.partition(":")
    folder = Path(os.path.expanduser(name))
    if prefix == "hf" and name and folder.is_dir():
        return Source("hub-folder", folder)
    is_own_module = Path(f"{prefix}.py").is_file() or Path(prefix, "__init__.py").is_file()
    if is_own_module and all(part.isidentifier() for part in name.split(".")):
        return None
    name = name.replace("\\", "/")  # a Path on Windows turns the slash round
    if not re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", name, re.ASCII):
        raise InputError(
            f"{given} names no model and no folder. Write timm:resnet18.a1_in1k, hf:microsoft/resnet-50 or hf:FOLDER."
        )
    if prefix == "timm":
        name = name.removeprefix("timm/")
        if "/" not in name and "." not in name:  # without a tag, timm chooses the weights
            return Source("timm", Path(given), name)
        name = name if "/" in name else f"timm/{name}"
    return Source("hub", Path(given), name)


def too_large(path: Path) -> InputError:
    return InputError(
        f"{path} is over the size limit of {megabytes(MAX_MODEL_BYTES)}, side files included. "
        "No Kneron chip holds a model that large."
    )


def _kind(path: Path) -> Kind:
    suffix = path.suffix.lower()
    if suffix in (".onnx", ".nef"):
        return "nef" if suffix == ".nef" else "onnx"
    with path.open("rb") as file:
        head = file.read(8)
    if head[4:] == b"TFL3":
        return "tflite"
    if head.startswith(b"PK\x03\x04"):
        return _archive_kind(path)
    if suffix in (*_CHECKPOINT_SUFFIXES, ".tflite") and not head.startswith(b"\x80"):
        what = "a Git LFS pointer; run `git lfs pull`" if head == b"version " else "damaged; copy it again"
        raise InputError(f"{path} is not a {suffix} model. It is {what}.")
    return "pickle" if head.startswith(b"\x80") else "onnx"


def _archive_kind(path: Path) -> Kind:
    try:
        with zipfile.ZipFile(path) as archive:
            names = {name.rpartition("/")[2] for name in archive.namelist()}
    except zipfile.BadZipFile as error:
        raise InputError(f"{path} is a truncated or damaged archive. Copy it again.") from error
    if names & {"archive_format", "serialized_exported_program.json"}:
        return "pt2"
    if "constants.pkl" in names:
        return "torchscript"
    if "data.pkl" in names:
        return "pickle"
    raise InputError(f"{path} is an archive that holds no model that npuflow reads. Export it to ONNX.")
