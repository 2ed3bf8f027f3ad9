"""timm and Hugging Face models to ONNX."""

import os
import pickle
from pathlib import Path

from npuflow.graph.frameworks import from_torch, require, timm_models, transformers_models
from npuflow.graph.frameworks.hub_files import is_timm, read_config
from npuflow.options import ONLY_INPUT, SourceOptions
from npuflow.request.sources import Source


def convert(source: Source, options: SourceOptions, out: Path) -> from_torch.Example:
    """Write the ONNX, and return inputs with the framework's own outputs for them."""
    if not options.trust_pickle:
        os.environ["TORCH_FORCE_WEIGHTS_ONLY_LOAD"] = "1"
    if source.kind == "hub-folder":
        os.environ["HF_HUB_OFFLINE"] = "1"  # the cache key names these files, so no others may be fetched
    torch = require("torch")
    torch.manual_seed(0)
    from_timm = source.kind == "timm" or is_timm(read_config(source.path, source.label))
    try:
        module, description = (timm_models if from_timm else transformers_models).load(torch, source, options)
    except pickle.UnpicklingError as error:
        raise from_torch.needs_trust(options.weights or source.path) from error
    if description.shape and not options.input_shape:
        options = options.model_copy(update={"input_shape": {ONLY_INPUT: description.shape}})
    example = from_torch.from_module(torch, module.float(), source, options, out)
    description.write_into(out)
    return example
