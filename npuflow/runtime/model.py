"""A packaged model."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from .arrays import Feed
from .device.usb import Device
from .draw import drawings
from .errors import HostError, UnreadablePictureError
from .feed import open_picture
from .own_decoder import load_function
from .processing import FORMAT_VERSION, Processing

SIMULATED_NOTICE = (
    "This package holds a simulated model and no NEF: it runs on the host, and its results are estimates."
)


class OnnxModel:
    def __init__(self, data: bytes) -> None:
        try:
            import onnxruntime
        except ImportError as error:
            raise HostError("This model needs onnxruntime on the host. Install it: pip install onnxruntime") from error
        self._session = onnxruntime.InferenceSession(data, providers=["CPUExecutionProvider"])
        self.inputs = [value.name for value in self._session.get_inputs()]

    def run(self, feed: Feed) -> Feed:
        results = self._session.run(None, {name: feed[name] for name in self.inputs})
        return {value.name: result for value, result in zip(self._session.get_outputs(), results)}


class Model:
    """A packaged model: `with Model() as model: model.infer("picture.jpg")`."""

    def __init__(self, folder: str | Path, firmware: str | None = None, port: int | None = None) -> None:
        self.folder = Path(folder)
        try:
            self.description = json.loads((self.folder / "model.json").read_text(encoding="utf-8-sig"))
        except (OSError, ValueError) as error:
            raise HostError(
                f"{self.folder / 'model.json'} cannot be read ({error}). Copy the whole package."
            ) from error
        if self.description.get("schema_version") != FORMAT_VERSION:
            raise HostError("model.json is from a newer npuflow. Use the infer.py that came with it.")
        data = {role: self._read(name) for role, name in self.description["files"].items()}
        head, tail = (OnnxModel(data[role]) if role in data else None for role in ("head", "tail"))
        decode = None
        if "decoder" in data:
            decode = load_function(
                data["decoder"], self.description["decoder"].rpartition(":")[2], "decoder.py", data.get("modules")
            )
        self.processing = Processing(self.description, head, tail, decode)
        self.simulated = "nef" not in data
        self._connection = contextlib.ExitStack()
        self._npu: Any = (
            OnnxModel(data["simulated"])
            if self.simulated
            else self._connection.enter_context(Device(self.description, self.folder, firmware, port))
        )

    def __enter__(self) -> Model:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def outputs(self, feed: Feed) -> Feed:
        """The outputs of the original model, from its inputs as named arrays."""
        feed = self.processing.before_npu(feed)
        return self.processing.after_npu(feed, self._npu.run(feed))

    def infer(self, source: Any, threshold: float | None = None, draw_to: str | Path | None = None) -> dict[str, Any]:
        """The results for a picture: a path, a PIL image, or an array of rows, columns and RGB bytes."""
        described, pictures = self.infer_and_draw(source, threshold, bool(draw_to))
        for picture in list(pictures.values())[:1] if draw_to else ():
            picture.save(str(draw_to))
            described.update({"image": str(draw_to)} if "image" in described else {})
        return described

    def infer_and_draw(
        self, source: Any, threshold: float | None = None, drawn: bool = True
    ) -> tuple[dict[str, Any], dict[str, Image.Image]]:
        """The results, and the pictures that show them by the endings of their file names."""
        if isinstance(source, (str, os.PathLike)):
            depth = next((form.bit_depth for form in self.processing.formats.values()), None)
            try:
                source = open_picture(Path(source).read_bytes(), depth)
            except (OSError, UnreadablePictureError) as error:
                raise HostError(f"Cannot read {source}: {getattr(error, 'strerror', None) or error}.") from error
        picture = Image.fromarray(source) if isinstance(source, np.ndarray) else source
        feed, framing = self.processing.feed_of(picture)
        outputs = self.outputs(feed)
        least = self.processing.threshold if threshold is None else threshold
        result = self.processing.result_of(outputs, framing, least) if self.processing.task else None
        pictures = drawings(picture, result, self.processing, framing) if drawn and result else {}
        return self.processing.describe(outputs, result, framing), pictures

    def _read(self, name: str) -> bytes:
        try:
            data = (self.folder / name).read_bytes()
        except OSError as error:
            raise HostError(f"{name} cannot be read ({error.strerror}). Copy the whole package.") from error
        if hashlib.sha256(data).hexdigest() != self.description["checksums"].get(name):
            raise HostError(f"{name} has changed since it was packaged. Copy the package again.")
        return data
