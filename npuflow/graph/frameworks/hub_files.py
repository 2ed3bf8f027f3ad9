"""The files of a timm or Hugging Face model: download them and tell what they hold, without importing PyTorch."""

import json
from importlib import metadata
from pathlib import Path
from typing import Any

from npuflow.basics.errors import InputError, one_line
from npuflow.basics.text import read_text
from npuflow.graph.frameworks import require
from npuflow.options import SourceOptions
from npuflow.request.sources import MAX_MODEL_BYTES, too_large

CONFIG = "config.json"
PROCESSOR = "preprocessor_config.json"
TASKS = {"ForImageClassification": "classify", "ForSemanticSegmentation": "segment", "ForObjectDetection": "detect"}
_SAFE_WEIGHTS = ("model.safetensors", "model.safetensors.index.json", "model-*-of-*.safetensors")
_PICKLED_WEIGHTS = ("pytorch_model.bin", "pytorch_model.bin.index.json", "pytorch_model-*-of-*.bin")


def download(repository: str, options: SourceOptions, label: str) -> list[Path]:
    """A repository's files in Hugging Face's own cache, the config first."""
    # The config comes alone, so that a model of the wrong kind is refused before its weights are fetched.
    folder = _snapshot(repository, None, (CONFIG, PROCESSOR), label)
    head_of(read_config(folder, label), options, label)
    if not options.weights:
        revision = folder.name
        _snapshot(repository, revision, _SAFE_WEIGHTS, label)
        if options.trust_pickle and not has_safe_weights(folder):
            _snapshot(repository, revision, _PICKLED_WEIGHTS, label)
    return folder_files(folder, options, label)


def folder_files(folder: Path, options: SourceOptions, label: str) -> list[Path]:
    """The files that an export reads, the config first."""
    head_of(read_config(folder, label), options, label)
    settings = _matching(folder, (CONFIG, PROCESSOR))
    if options.weights:
        return settings
    weights = _matching(folder, _SAFE_WEIGHTS)
    if not weights and options.trust_pickle:
        weights = _matching(folder, _PICKLED_WEIGHTS)
    if not weights:
        way_out = (
            "It has no pytorch_model.bin either. Name a model that has PyTorch weights."
            if options.trust_pickle
            else "A pytorch_model.bin is pickled, and loading it can run any code; if you trust it, add --trust-pickle."
        )
        raise InputError(f"{label} has no model.safetensors. {way_out}")
    if sum(path.stat().st_size for path in weights) > MAX_MODEL_BYTES:
        raise too_large(Path(label))
    return settings + weights


def library_files(folder: Path, label: str) -> list[Path]:
    """The layers are the library's code, so its release counts as part of the model. These files state the releases."""
    libraries = ["torch", "timm"] + ([] if is_timm(read_config(folder, label)) else ["transformers"])
    return [
        Path(str(installed.locate_file(file)))
        for library in libraries
        for installed in metadata.distributions(name=library)
        for file in installed.files or ()
        if file.name in ("METADATA", "PKG-INFO") and len(file.parts) == 2
    ]


def has_safe_weights(folder: Path) -> bool:
    return bool(_matching(folder, _SAFE_WEIGHTS))


def read_config(folder: Path, label: str) -> dict[str, Any]:
    if not (folder / CONFIG).is_file():
        raise InputError(f"{label} has no {CONFIG}, so it is not a timm or transformers model. Export it to ONNX.")
    try:
        config = json.loads(read_text(folder / CONFIG))
    except ValueError as error:
        raise InputError(f"The {CONFIG} of {label} is not JSON ({one_line(error)}). Save the model again.") from error
    if not isinstance(config, dict):
        raise InputError(f"The {CONFIG} of {label} does not describe a model. Save the model again.")
    return config


def is_timm(config: dict[str, Any]) -> bool:
    return "architecture" in config and "model_type" not in config


def head_of(config: dict[str, Any], options: SourceOptions, label: str) -> str:
    """The key of TASKS that fits the model. A model that cannot be exported with these options is refused."""
    if is_timm(config):
        return "ForImageClassification"
    if options.weights:
        raise InputError(f"--weights goes with a timm or module:callable source; {label} has its own.")
    classes = [str(name) for name in config.get("architectures") or ()]
    for head in TASKS:
        if any(head in name for name in classes):
            return head
    raise InputError(
        f"{label} is {', '.join(classes) or 'of no stated architecture'}, and hf: reads models for image "
        "classification, semantic segmentation and object detection. Wrap any other in file.py:callable."
    )


def _matching(folder: Path, patterns: tuple[str, ...]) -> list[Path]:
    return [path for pattern in patterns for path in sorted(folder.glob(pattern)) if path.is_file()]


def _snapshot(repository: str, revision: str | None, patterns: tuple[str, ...], label: str) -> Path:
    hub = require("huggingface_hub")
    try:
        with require("huggingface_hub.utils").disable_progress_bars():
            return Path(hub.snapshot_download(repository, revision=revision, allow_patterns=list(patterns)))
    except Exception as error:  # the client's errors, and those of its HTTP library, share no base class
        raise _download_error(error, repository, label) from error


def _download_error(error: Exception, repository: str, label: str) -> InputError:
    causes = (error, error.__cause__)
    statuses = {getattr(getattr(cause, "response", None), "status_code", None) for cause in causes}
    if statuses & {401, 403, 404}:
        return InputError(
            f"Hugging Face has no model {repository}, or refuses it to you. Check the name in {label}; "
            "for a private or gated model, run `hf auth login`."
        )
    return InputError(
        f"Cannot download {label} ({one_line(error, 160)}). Check the network and HF_HUB_OFFLINE, "
        "or copy the model to this machine and name it as hf:FOLDER."
    )
