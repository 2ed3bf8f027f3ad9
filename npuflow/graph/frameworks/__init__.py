"""Export from PyTorch and TensorFlow. These modules run in a child process, which keeps their noise out."""

from importlib import import_module
from types import ModuleType

from npuflow.basics.errors import InputError, one_line

_INSTALL = {
    "torch": "pip install torch onnxscript",
    "onnxscript": "pip install onnxscript",
    "safetensors.torch": "pip install safetensors",
    "tensorflow": "pip install tensorflow tf2onnx",
    "tf2onnx": "pip install tensorflow tf2onnx",
    "huggingface_hub": "pip install timm transformers onnxscript",
    "huggingface_hub.utils": "pip install timm transformers onnxscript",
    "timm": "pip install timm onnxscript",
    "transformers": "pip install transformers timm onnxscript",
    "ultralytics": "pip install ultralytics",
}


def require(module: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"This source needs {module}, which cannot be imported ({one_line(error, 100)}). "
            f"Install it:\n{_INSTALL[module]}"
        ) from error
