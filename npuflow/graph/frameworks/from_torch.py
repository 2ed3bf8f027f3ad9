"""PyTorch and Ultralytics models to ONNX."""

import os
import pickle
import runpy
import shutil
import sys
from collections.abc import Mapping
from functools import reduce
from importlib import import_module
from pathlib import Path
from typing import Any

from npuflow.basics.errors import InputError, one_line
from npuflow.graph.frameworks import require
from npuflow.graph.frameworks.pickles import holds_python_objects, pickled_modules
from npuflow.ir.graph import MAX_OPSET, Array
from npuflow.options import ONLY_INPUT, SourceOptions
from npuflow.request.sources import Source

Example = tuple[list[Array], list[Array]]


def convert(source: Source, options: SourceOptions, out: Path) -> Example:
    """Write the ONNX, and return inputs with the framework's own outputs for them."""
    if source.kind == "pickle" and not options.trust_pickle:
        raise needs_trust(source.path)
    if not options.trust_pickle:
        os.environ["TORCH_FORCE_WEIGHTS_ONLY_LOAD"] = "1"  # binds every torch.load, PyTorch's own too
    torch = require("torch")
    torch.manual_seed(0)
    try:
        if source.kind == "pt2":
            return _from_program(torch, source, options, out)
        if source.kind == "pickle" and "ultralytics" in pickled_modules(source.path):
            return _from_ultralytics(torch, source, options, out)
        return from_module(torch, _load_module(torch, source, options), source, options, out)
    except pickle.UnpicklingError as error:
        raise needs_trust(options.weights or source.path) from error


def needs_trust(path: Path) -> InputError:
    what = "Ultralytics weights, which are" if "ultralytics" in pickled_modules(path) else "a checkpoint with"
    return InputError(
        f"{path} is {what} pickled Python objects. Loading them can run any code; if you trust the file, add "
        "--trust-pickle. For plain weights, name the model too: module:callable --weights FILE."
    )


def _load_module(torch: Any, source: Source, options: SourceOptions) -> Any:
    if source.kind == "torchscript":
        return torch.jit.load(source.path, map_location="cpu")
    sys.path.insert(0, os.getcwd())
    if source.kind == "pickle":
        loaded = torch.load(source.path, map_location="cpu", weights_only=False)
        module = (loaded.get("ema") or loaded.get("model")) if isinstance(loaded, dict) else loaded
    else:
        module = _call(torch, source)
    if not isinstance(module, torch.nn.Module):
        raise InputError(
            f"{source.label} does not give a torch.nn.Module. For plain weights, name the model too: "
            "module:callable --weights FILE."
        )
    if options.weights:
        module.load_state_dict(load_state(torch, options.weights, options.trust_pickle))
    return module.float()


def _call(torch: Any, source: Source) -> Any:
    if source.path.suffix == ".py":
        sys.path.insert(0, str(source.path.parent))
        names = runpy.run_path(str(source.path), run_name=source.path.stem)
    else:
        names = vars(import_module(str(source.path)))
    first, *rest = source.attribute.split(".")
    if first not in names:
        raise InputError(f"{source.path} defines no {first!r}.")
    found = reduce(getattr, rest, names[first])
    return found if isinstance(found, torch.nn.Module) else found()


def load_state(torch: Any, path: Path, trusted: bool) -> Any:
    if path.suffix.lower() == ".safetensors":
        return require("safetensors.torch").load_file(path)
    state = torch.load(path, map_location="cpu", weights_only=not trusted)
    for key in ("state_dict", "model_state_dict", "model"):
        if isinstance(state, Mapping) and isinstance(state.get(key), Mapping | torch.nn.Module):
            state = state[key]
    if isinstance(state, torch.nn.Module):
        return state.state_dict()
    wrapped = all(key.startswith("module.") for key in state)  # saved from DataParallel
    return {key.removeprefix("module.") if wrapped else key: value for key, value in state.items()}


def from_module(torch: Any, module: Any, source: Source, options: SourceOptions, out: Path) -> Example:
    if not options.input_shape:
        raise InputError(
            f"{source.label} does not say its input's size. Add, with your own:\n--input-shape 1x3x224x224"
        )
    inputs = tuple(torch.rand(shape) for shape in options.input_shape.values())
    names = ["input" if name == ONLY_INPUT else name for name in options.input_shape]
    expected = _run(torch, module.eval(), inputs)
    outputs = ["output"] if len(expected) == 1 else [f"output{index}" for index in range(len(expected))]
    common = {"input_names": names, "output_names": outputs, "opset_version": MAX_OPSET}
    if source.kind == "torchscript":
        torch.onnx.export(module, inputs, out, dynamo=False, **common)
    else:
        require("onnxscript")
        try:
            torch.onnx.export(module, inputs, out, dynamo=True, external_data=False, **common)
        except Exception as refusal:  # tracing takes Python that torch.export does not
            try:
                torch.onnx.export(module, inputs, out, dynamo=False, **common)
            except Exception:
                raise InputError(f"PyTorch cannot export {source.label}: {one_line(refusal)}") from refusal
    return [value.numpy() for value in inputs], expected


def _from_program(torch: Any, source: Source, options: SourceOptions, out: Path) -> Example:
    if holds_python_objects(source.path) and not options.trust_pickle:
        raise needs_trust(source.path)
    require("onnxscript")
    with source.path.open("rb") as file:
        program = torch.export.load(file)
    stored, keywords = program.example_inputs or ((), {})
    inputs = tuple(torch.rand(shape) for shape in options.input_shape.values()) or tuple(
        torch.rand_like(value) if torch.is_tensor(value) and value.is_floating_point() else value for value in stored
    )
    torch.onnx.export(program, inputs, out, kwargs=keywords, external_data=False, opset_version=MAX_OPSET)
    with torch.no_grad():
        expected = _arrays(torch, program.module()(*inputs, **keywords))
    return _arrays(torch, [inputs, keywords]), expected


def _from_ultralytics(torch: Any, source: Source, options: SourceOptions, out: Path) -> Example:
    os.environ.update(YOLO_AUTOINSTALL="false", YOLO_OFFLINE="true", YOLO_CONFIG_DIR=str(out.parent))
    weights = shutil.copy(source.path, out.with_name("weights.pt"))  # it writes beside the weights
    model = require("ultralytics").YOLO(weights)
    shape = next(iter(options.input_shape.values()), None)
    size = shape[2:] if shape else model.overrides.get("imgsz", 640)
    size = [size, size] if isinstance(size, int) else list(size)
    shutil.move(model.export(format="onnx", imgsz=size, opset=17, simplify=False, device="cpu"), out)
    image = torch.rand(1, 3, *size)
    module = model.model.float().eval()
    for part in module.modules():  # heads return their training tensors too, unless told that this is an export
        if hasattr(part, "export"):
            part.export = True
            part.format = "onnx"
    return [image.numpy()], _run(torch, module, (image,))


def _run(torch: Any, module: Any, inputs: tuple[Any, ...]) -> list[Array]:
    with torch.no_grad():
        return _arrays(torch, module(*inputs))


def _arrays(torch: Any, value: Any) -> list[Array]:
    if torch.is_tensor(value):
        return [value.detach().numpy()]
    items = value.values() if isinstance(value, Mapping) else value if isinstance(value, list | tuple) else ()
    return [array for item in items for array in _arrays(torch, item)]
