"""What the native helper runs. Import this only there: it changes the process."""

import gc
import sys

# onnxsim imports any framework that it finds, for features that we do not use; PyTorch alone takes seconds.
sys.modules.update(dict.fromkeys(("torch", "tensorflow", "jax", "sympy")))  # type: ignore[arg-type]

gc.disable()  # the imports make much and free nothing

import onnx
import onnxsim
from onnx import version_converter

onnxsim.import_onnx_schemas()  # `simplify` would do it each time, and the caller is still loading its model now
gc.freeze()
gc.enable()

# These make operators that most of the chips lack, or hide the user's nodes behind new reshapes.
_SKIPPED_PASSES = [
    "fuse_attention",
    "fuse_gelu",
    "fuse_gqa",
    "fuse_layer_norm",
    "fuse_lp_normalization",
    "fuse_matmul_add_bias_into_gemm_batched",
    "fuse_qkv",
    "fuse_rms_norm",
    "fuse_rope",
]


def simplify(model: bytes) -> bytes:
    # Its second result is always true unless asked to compare, so we compare by ourselves.
    simplified, _ = onnxsim.simplify(
        onnx.load_from_string(model), skipped_optimizers=_SKIPPED_PASSES, certify=False, import_custom_schemas=False
    )
    return bytes(simplified.SerializeToString())


def raise_opset(model: bytes, opset: int) -> bytes:
    return bytes(version_converter.convert_version(onnx.load_from_string(model), opset).SerializeToString())
