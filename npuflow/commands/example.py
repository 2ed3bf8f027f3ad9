"""`example`: a small detector with a 5-D decode head, pictures for it, and a build config."""

import io
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from onnx import TensorProto
from PIL import Image, ImageDraw

from npuflow.errors import file_errors
from npuflow.ir.builder import Builder
from npuflow.ir.graph import Graph
from npuflow.ir.names import Namer
from npuflow.store.files import replacing

SIZE = 256
IMAGES = 100
_ANCHORS = ((16, 16), (32, 24), (48, 64))
_CLASSES = 3
_WIDTHS = (16, 32, 48, 64)

_CONFIG = """\
targets: [kdp720, kdp730]
backend: simulator  # remove this line to make NEFs with the toolchain
models:
  - name: detector
    path: detector.onnx
    calib: images
    cut: auto
    gates: {min_fps: 30, max_cpu_nodes: 0}
"""


def write_example(folder: Path) -> None:
    """Files that are already there are left as they are."""
    with file_errors("write", folder):
        for name, content in _files():
            if not (folder / name).exists():
                with replacing(folder / name) as scratch:
                    scratch.write_bytes(content)


def _files() -> Iterator[tuple[str, bytes]]:
    yield "detector.onnx", detector().to_model().SerializeToString()
    yield "nightly.yaml", _CONFIG.encode()
    for index in range(IMAGES):
        encoded = io.BytesIO()
        _picture(np.random.default_rng(index)).save(encoded, "JPEG", quality=85)
        yield f"images/{index:03d}.jpg", encoded.getvalue()


def detector() -> Graph:
    """Built like a one-scale YOLO. Its weights are seeded noise: it shows the flow and detects nothing."""
    random = np.random.default_rng(0)
    namer = Namer(["images", "detections"])
    body, head = (Builder(namer, 13, prefix, prefix) for prefix in ("body", "head"))

    def conv(build: Builder, source: str, inputs: int, outputs: int, kernel: int, stride: int) -> str:
        weights = random.standard_normal((outputs, inputs, kernel, kernel)) * 1.7 / np.sqrt(inputs * kernel**2)
        operands = build.constant(weights), build.constant(random.standard_normal(outputs) * 0.1)
        return build.add(
            "Conv", source, *operands, kernel_shape=[kernel] * 2, strides=[stride] * 2, pads=[kernel // 2] * 4
        )

    features = "images"
    channels = 3
    for width in _WIDTHS:
        for stride in (2, 1):
            features = conv(body, features, channels, width, 3, stride)
            channels = width
            features = body.add("Mul", features, body.add("Sigmoid", features))
    cells = SIZE // 2 ** len(_WIDTHS)
    fields = 5 + _CLASSES
    raw = head.reshape(
        conv(head, features, channels, len(_ANCHORS) * fields, 1, 1), [1, len(_ANCHORS), fields, cells, cells]
    )
    squashed = head.add("Sigmoid", head.add("Transpose", raw, perm=[0, 1, 3, 4, 2]))
    centres, sizes, scores = (
        head.add("Slice", squashed, *(head.integers([value]) for value in (start, end, 4)))
        for start, end in ((0, 2), (2, 4), (4, fields))
    )
    grid = np.stack(np.meshgrid(np.arange(cells), np.arange(cells)), axis=-1)[None, None]
    centres = head.add("Mul", head.add("Add", centres, head.constant(grid)), head.constant(SIZE / cells))
    sizes = head.add("Mul", sizes, head.constant(2 * np.reshape(_ANCHORS, (1, -1, 1, 1, 2))))
    head.reshape(head.add("Concat", centres, sizes, scores, axis=4), [1, -1, fields])
    head.finish("detections")
    shapes = {"images": (1, 3, SIZE, SIZE)}
    types = {"images": int(TensorProto.FLOAT)}
    nodes = [*body.nodes, *head.nodes]
    constants = body.constants | head.constants
    return Graph(nodes, ["images"], ["detections"], constants, dict(shapes), types, {"": 13}).inferred()


def _picture(random: np.random.Generator) -> Image.Image:
    backdrop = random.integers(0, 256, (3, 4, 3), dtype=np.uint8)
    image = Image.fromarray(backdrop).resize((320, 240), Image.Resampling.BICUBIC)
    draw = ImageDraw.Draw(image)
    for _ in range(random.integers(2, 7)):
        left, top, width, height = random.integers((0, 0, 20, 20), (280, 200, 90, 90)).tolist()
        shape = (draw.ellipse, draw.rectangle)[random.integers(2)]
        shape((left, top, left + width, top + height), tuple(random.integers(0, 256, 3).tolist()), "black")
    return image
