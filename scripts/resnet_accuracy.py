#!/usr/bin/env python3
"""The fixed-point simulator on a trained ResNet-18 and real photographs, beside onnxruntime's quantizer.

Needs: pip install torch onnxscript safetensors huggingface_hub scikit-image
"""

import os
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
import skimage.data
import torch
from huggingface_hub import hf_hub_download
from onnxruntime import quantization
from PIL import Image
from safetensors.torch import load_file
from torch.nn import functional

import npuflow

WEIGHTS = "timm/resnet18.a1_in1k"
MEAN = np.float32([0.485, 0.456, 0.406])
STD = np.float32([0.229, 0.224, 0.225])
# Photographs that ship inside scikit-image. No photograph is on both sides.
CALIBRATION = ("astronaut.png", "coffee.png", "motorcycle_left.png", "camera.png", "grass.png", "ihc.png", "moon.png")
EVALUATION = (
    "chelsea.png",
    "rocket.jpg",
    "coins.png",
    "clock_motion.png",
    "brick.png",
    "hubble_deep_field.jpg",
    "retina.jpg",
)


class ResNet18(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.state = load_file(hf_hub_download(WEIGHTS, "model.safetensors"))

    def conv(self, x: torch.Tensor, conv: str, norm: str, stride: int) -> torch.Tensor:
        weight = self.state[f"{conv}.weight"]
        statistics = (self.state[f"{norm}.{key}"] for key in ("running_mean", "running_var", "weight", "bias"))
        return functional.batch_norm(functional.conv2d(x, weight, None, stride, weight.shape[-1] // 2), *statistics)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = functional.max_pool2d(self.conv(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
        for block in (f"layer{stage}.{index}" for stage in range(1, 5) for index in range(2)):
            shrinks = f"{block}.downsample.0.weight" in self.state
            inner = self.conv(x, f"{block}.conv1", f"{block}.bn1", 1 + shrinks).relu()
            shortcut = self.conv(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if shrinks else x
            x = (self.conv(inner, f"{block}.conv2", f"{block}.bn2", 1) + shortcut).relu()
        return functional.linear(x.mean((2, 3)), self.state["fc.weight"], self.state["fc.bias"])


def crops(names: tuple[str, ...], each: int) -> np.ndarray:
    random = np.random.default_rng(0)
    made = []
    for name in names:
        photo = Image.open(Path(skimage.data.__file__).with_name(name)).convert("RGB")
        for _ in range(each):
            side = int(min(photo.size) * random.uniform(0.5, 1))
            left, top = (int(random.integers(size - side + 1)) for size in photo.size)
            pixels = np.float32(
                photo.resize((224, 224), Image.Resampling.BILINEAR, (left, top, left + side, top + side))
            )
            made.append(((pixels / 255 - MEAN) / STD).transpose(2, 0, 1)[None])
    return np.stack(made)


def logits(model: object, samples: np.ndarray) -> np.ndarray:
    session = onnxruntime.InferenceSession(str(model), providers=["CPUExecutionProvider"])
    return np.concatenate([session.run(None, {"input": sample})[0] for sample in samples])


class Reader(quantization.CalibrationDataReader):
    def __init__(self, samples: np.ndarray) -> None:
        self.left = list(samples)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return {"input": self.left.pop()} if self.left else None


def main() -> None:
    calibration = crops(CALIBRATION, 16)
    evaluation = crops(EVALUATION, 50)
    np.save("calibration.npy", calibration)
    npuflow.export(f"{SCRIPT}:ResNet18", "resnet18.onnx", input_shape="1x3x224x224")
    exact = logits("resnet18.onnx", evaluation)
    rows = []

    def score(label: str, model: object) -> None:
        found = logits(model, evaluation)
        snr = 10 * np.log10(np.square(exact).sum() / np.square(exact - found).sum())
        rows.append(f"| {label} | {np.mean(found.argmax(1) == exact.argmax(1)):.1%} | {snr:.1f} dB |")

    for options in (
        {},
        {"percentage": 1.0},
        {"range_method": "mmse"},
        {"precision": "mix-balance"},
        {"precision": "int16"},
    ):
        report = npuflow.compile(
            "resnet18.onnx", 720, "out", backend="simulator", calib="calibration.npy", cache=False, **options
        )
        flags = " ".join(f"`--{key.replace('_', '-')} {value}`" for key, value in options.items())
        score(f"npuflow {flags or 'int8'}", Path("out", report.artifacts["simulated"]))
    kinds = quantization.QuantType
    methods = quantization.CalibrationMethod
    for label, kind, method, symmetric in (
        ("int8, symmetric, min-max", kinds.QInt8, methods.MinMax, True),
        ("int8, symmetric, percentile", kinds.QInt8, methods.Percentile, True),
        ("int8, with zero points, min-max", kinds.QInt8, methods.MinMax, False),
        ("int16, symmetric, min-max", kinds.QInt16, methods.MinMax, True),
    ):
        settings = {"per_channel": True, "activation_type": kind, "weight_type": kind, "calibrate_method": method}
        extra = {"ActivationSymmetric": symmetric, "UseQDQContribOps": kind == kinds.QInt16}
        quantization.quantize_static(
            "out/resnet18.prepared.onnx", "theirs.onnx", Reader(calibration), extra_options=extra, **settings
        )
        score(f"onnxruntime {label}", "theirs.onnx")
    print(f"{len(calibration)} calibration crops, {len(evaluation)} evaluation crops")
    print("| Quantizer | Top-1 agreement with float | SNR of the logits |\n|---|---|---|", *rows, sep="\n")


if __name__ == "__main__":
    SCRIPT = Path(__file__).resolve()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main()
