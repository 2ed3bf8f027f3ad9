"""`example`: a small trained detector, pictures and labels for it, and a build config."""

import io
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from PIL import Image

from npuflow.basics.errors import file_errors
from npuflow.commands.compile import compile
from npuflow.commands.run import run
from npuflow.example.detector import detector
from npuflow.example.pictures import CLASS_NAMES, Shape, clear_picture, random_picture
from npuflow.store.files import replacing

IMAGES = 100
LABELLED_IMAGES = 128
FOUND = "found.jpg"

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

_DATA = f"""\
val: val/images
names: [{", ".join(CLASS_NAMES)}]
"""


def write_example(folder: Path) -> None:
    """Files that are already there are left as they are."""
    with file_errors("write", folder):
        for name, content in _files():
            if not (folder / name).exists():
                with replacing(folder / name) as scratch:
                    scratch.write_bytes(content)


def draw_found(folder: Path) -> None:
    """Runs the example's float model on its picture, and saves that with the boxes drawn."""
    if (folder / FOUND).exists():
        return
    with tempfile.TemporaryDirectory(prefix="npuflow-") as scratch, file_errors("write", folder):
        build = Path(scratch, "build")
        few: dict[str, Any] = {"calib": folder / "images", "max_samples": 2, "score_samples": 2}
        compile(
            folder / "detector.onnx", "kdp720", build, backend="simulator", cut="auto", auto=False, cache=False, **few
        )
        drawn = run(build, folder / "picture.jpg", scratch, on="float").results[0].files[0]
        shutil.copyfile(Path(scratch, drawn), folder / FOUND)


def _files() -> Iterator[tuple[str, bytes]]:
    yield "detector.onnx", detector().to_model().SerializeToString()
    yield "nightly.yaml", _CONFIG.encode()
    yield "data.yaml", _DATA.encode()
    yield "picture.jpg", _jpeg(clear_picture()[0])
    for index in range(IMAGES):
        yield f"images/{index:03d}.jpg", _jpeg(random_picture(index)[0])
    for index in range(LABELLED_IMAGES):
        image, shapes = random_picture(IMAGES + index)
        yield f"val/images/{index:03d}.jpg", _jpeg(image)
        yield f"val/labels/{index:03d}.txt", "".join(map(_label_line, shapes)).encode()


def _jpeg(image: Image.Image) -> bytes:
    encoded = io.BytesIO()
    image.save(encoded, "JPEG", quality=85)
    return encoded.getvalue()


def _label_line(shape: Shape) -> str:
    return f"{shape.kind} {' '.join(f'{share:.6f}' for share in shape.shares())}\n"
