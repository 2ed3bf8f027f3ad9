"""Load a timm model, and read what it says of itself."""

from pathlib import Path
from typing import Any

from npuflow.basics.errors import InputError, one_line, suggest
from npuflow.graph.frameworks import require
from npuflow.graph.frameworks.description import Description
from npuflow.graph.frameworks.from_torch import load_state
from npuflow.graph.frameworks.hub_files import download, read_config
from npuflow.options import SourceOptions
from npuflow.request.sources import Source

_RESIZES = {"center": "crop", "squash": "squash", "border": "border"}


def load(torch: Any, source: Source, options: SourceOptions) -> tuple[Any, Description]:
    timm = require("timm")
    if source.kind == "timm" and options.weights:
        name = source.attribute
        stated = _registered(timm, name).to_dict()
    else:
        folder = _default_weights(timm, source, options) if source.kind == "timm" else source.path
        name = f"local-dir:{folder}"
        config = read_config(folder, source.label)
        stated = config.get("pretrained_cfg", config)
    arguments: dict[str, Any] = {"exportable": True}
    shape = next(iter(options.input_shape.values()), None)
    if shape and stated.get("fixed_input_size"):
        arguments["img_size"] = tuple(shape[2:])  # timm then resamples the position embedding
    if options.weights:
        state = load_state(torch, options.weights, options.trust_pickle)
        module = _with_weights(timm, name, arguments | _head_size(stated, state), state, options.weights)
    else:
        module = timm.create_model(name, pretrained=True, **arguments)
    return module, _describe(timm, module, stated.get("num_classes"))


def _registered(timm: Any, name: str) -> Any:
    if not timm.is_model(name):
        raise InputError(
            f"timm {timm.__version__} has no model {name!r}.{suggest(name, timm.list_models())} "
            "timm.list_models() gives the names."
        )
    return timm.models.get_pretrained_cfg(name) or timm.models.PretrainedCfg()


def _default_weights(timm: Any, source: Source, options: SourceOptions) -> Path:
    """The folder of the weights that timm chooses for a name without a tag."""
    repository = _registered(timm, source.attribute).hf_hub_id
    if not repository:
        raise InputError(f"timm has no trained weights for {source.attribute} on Hugging Face. Add --weights FILE.")
    return download(repository, options, source.label)[0].parent


def _head_size(stated: dict[str, Any], state: Any) -> dict[str, int]:
    """Fine-tuned weights often have another number of classes."""
    heads = stated.get("classifier") or ""
    weight = state.get(f"{heads if isinstance(heads, str) else heads[0]}.weight")
    return {} if weight is None else {"num_classes": len(weight)}


def _with_weights(timm: Any, name: str, arguments: dict[str, Any], state: Any, path: Path) -> Any:
    module = timm.create_model(name, pretrained=False, **arguments)
    try:
        module.load_state_dict(state)
    except RuntimeError as error:
        raise InputError(
            f"{path} does not fit this model ({one_line(error, 200)}). "
            "Name the architecture, and the --input-shape, that it was trained with."
        ) from error
    return module


def _describe(timm: Any, module: Any, stated_classes: int | None) -> Description:
    data = timm.data.resolve_model_data_config(module)
    preprocessing = {
        "norm": "yolo",
        "mean": list(data["mean"]),
        "std": list(data["std"]),
        "color": "rgb",
        "resize": _RESIZES.get(data["crop_mode"], "crop"),
        "interpolation": "bicubic" if data["interpolation"] == "bicubic" else "bilinear",
        "crop_share": data["crop_pct"],
    }
    names, aliases = _classes(timm, module, stated_classes)
    task = "classify" if module.num_classes else ""
    return Description("timm", task, (1, *data["input_size"]), preprocessing, names, aliases)


def _classes(timm: Any, module: Any, stated_classes: int | None) -> tuple[list[str], list[str]]:
    labels = module.pretrained_cfg.get("label_names") or []
    if len(labels) == module.num_classes:
        return [str(label) for label in labels], []
    subset = timm.data.infer_imagenet_subset(module)
    if not subset or stated_classes != module.num_classes:
        return [], []
    imagenet = timm.data.ImageNetInfo(subset)
    return imagenet.label_descriptions(), imagenet.label_names()
