"""Load a vision model of the transformers library, and read what it says of itself."""

import inspect
from importlib.util import find_spec
from typing import Any

import numpy as np
from PIL import Image

from npuflow.basics.errors import InputError
from npuflow.graph.frameworks import require
from npuflow.graph.frameworks.description import Description
from npuflow.graph.frameworks.hub_files import PROCESSOR, TASKS, has_safe_weights, head_of, read_config
from npuflow.ir.graph import Array
from npuflow.options import SourceOptions
from npuflow.request.sources import Source

_LOCAL = {"local_files_only": True, "trust_remote_code": False}
_WARP_FROM = 384  # from this size on, processors that have a crop_pct and no centre crop stretch the picture


def load(torch: Any, source: Source, options: SourceOptions) -> tuple[Any, Description]:
    transformers = require("transformers")
    config = read_config(source.path, source.label)
    head = head_of(config, options, source.label)
    if config.get("model_type") not in transformers.CONFIG_MAPPING:
        raise InputError(
            f"transformers {transformers.__version__} has no model type {config.get('model_type')!r}, and npuflow "
            f"never runs code that comes with {source.label}. Upgrade transformers, or use file.py:callable."
        )
    model, loading = getattr(transformers, f"AutoModel{head}").from_pretrained(
        source.path, use_safetensors=has_safe_weights(source.path), output_loading_info=True, **_LOCAL
    )
    if missing := sorted(key for key in loading["missing_keys"] if not key.endswith("num_batches_tracked")):
        raise InputError(
            f"{source.label} lacks weights such as {missing[0]}, which would be random. Name a fully trained model."
        )
    shape: tuple[int, ...] | None
    if (source.path / PROCESSOR).is_file():
        processor = transformers.AutoImageProcessor.from_pretrained(source.path, **_LOCAL)
        shape, preprocessing = _measure(processor, getattr(model.config, "num_channels", 3))
    else:
        shape, preprocessing = _configured_shape(model.config), {}
    names = [str(name) for _, name in sorted(model.config.id2label.items())]
    if all(name.startswith("LABEL_") for name in names):  # the library's placeholders
        names = []
    description = Description("hf", TASKS[head], shape, preprocessing, names, _wordnet_ids(names))
    resized = any(tuple(given[2:]) != (shape or ())[2:] for given in options.input_shape.values())
    return _with_plain_outputs(torch, model, resized), description


def _with_plain_outputs(torch: Any, model: Any, resized: bool) -> Any:
    """The library's models also return hidden states, which nobody wants from a device."""
    can_resample = "interpolate_pos_encoding" in inspect.signature(model.forward).parameters
    arguments = {"interpolate_pos_encoding": True} if resized and can_resample else {}

    class Plain(torch.nn.Module):  # type: ignore[misc]  # PyTorch is imported at run time
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, image: Any) -> tuple[Any, ...]:
            results = self.model(pixel_values=image, return_dict=True, **arguments)
            return tuple(results[name] for name in ("logits", "pred_boxes") if name in results)

    return Plain()


def _configured_shape(config: Any) -> tuple[int, ...] | None:
    size = getattr(config, "image_size", None)
    if not size:
        return None
    return (1, getattr(config, "num_channels", 3), *([size, size] if isinstance(size, int) else size))


def _measure(processor: Any, channels: int) -> tuple[tuple[int, ...], dict[str, Any]]:
    """Each processor spells its scaling differently, so it is measured on pictures of one colour."""

    def processed(color: str) -> Array:
        picture = Image.new("L" if channels == 1 else "RGB", (256, 256), color)
        return np.asarray(processor(images=picture, return_tensors="pt")["pixel_values"], np.float64)

    def centre(pixels: Array) -> Array:
        return np.asarray(pixels[0, :, pixels.shape[2] // 2, pixels.shape[3] // 2])

    black = processed("black")
    zero = centre(black)
    span = centre(processed("white")) - zero
    red = (centre(processed("red")) - zero) / span
    preprocessing: dict[str, Any] = {"norm": "yolo", "color": "bgr" if red[-1] > red[0] else "rgb"}
    if np.allclose(zero, 0) and np.allclose(span, 255):
        preprocessing["norm"] = "none"
    elif not (np.allclose(zero, 0) and np.allclose(span, 1)):
        preprocessing["mean"] = np.round(-zero / span, 6).tolist()
        preprocessing["std"] = np.round(1 / span, 6).tolist()
    bicubic = getattr(processor, "resample", None) in (Image.Resampling.BICUBIC, "bicubic")
    preprocessing["interpolation"] = "bicubic" if bicubic else "bilinear"
    return black.shape, preprocessing | _resizing(processor, min(black.shape[2:]))


def _resizing(processor: Any, side: int) -> dict[str, Any]:
    share = getattr(processor, "crop_pct", None)
    crops = getattr(processor, "do_center_crop", False)
    if share and (crops or side < _WARP_FROM):
        return {"resize": "crop", "crop_share": share}
    size = getattr(processor, "size", None) or {}
    before = size.get("shortest_edge") or size.get("height")
    if crops and before:
        return {"resize": "crop", "crop_share": min(1.0, round(side / before, 6))}
    return {"resize": "stretch"}


def _wordnet_ids(names: list[str]) -> list[str]:
    """For ImageNet's classes, whose folders are usually named by these ids. Some models put a background first."""
    if len(names) not in (1000, 1001) or not find_spec("timm"):
        return []
    imagenet = require("timm").data.ImageNetInfo()
    pairs = zip(names[-1000:], imagenet.label_descriptions(), strict=True)
    same = sum(ours.split(",")[0].lower() == theirs.split(",")[0].lower() for ours, theirs in pairs)
    return [*names[:-1000], *imagenet.label_names()] if same > 900 else []  # the lists spell a few names differently
