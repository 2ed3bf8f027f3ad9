"""One image file to one input tensor."""

import io
import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from npuflow.chips import DEVICE_MODES
from npuflow.errors import InputError, one_line
from npuflow.graph.input_changes import per_channel
from npuflow.graph.inputs import is_channel_last
from npuflow.ir.graph import Array, Shape
from npuflow.options import CalibrationOptions
from npuflow.store.input_log import InputLog

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_LETTERBOX_GREY = 114  # as YOLO models are trained


class UnreadableError(Exception):
    """A file to name and skip."""


def is_image_shape(shape: Shape) -> bool:
    return len(shape) == 4 and (shape[1] in _MODES or is_channel_last(shape))


def device_mode(options: CalibrationOptions) -> str | None:
    """The device's own normalization that gives the tensors which the NPU model expects."""
    if options.embed_norm:
        return "yolo" if options.norm == "none" else options.norm
    if options.color == "bgr":
        return None
    gain, offset, _ = DEVICE_MODES.get(options.norm, (1.0, 0.0, 0))
    deviation = np.array(options.std or [1.0])[:, None]
    gains = gain / deviation
    offsets = (offset - np.array(options.mean or [0.0])) / deviation
    for mode, (wanted_gain, wanted_offset, _) in DEVICE_MODES.items():
        if np.allclose(gains, wanted_gain, rtol=1e-3) and np.allclose(offsets, wanted_offset, atol=1e-3):
            return mode
    return None


class ImageFormat:
    """Turns pixels into what one input expects."""

    def __init__(self, shape: Shape, dtype: np.dtype[np.generic], options: CalibrationOptions) -> None:
        self._shape = shape
        self._dtype = dtype
        self._options = options
        self._last = is_channel_last(shape)
        self.rows, self.columns, self.channels = shape[1:] if self._last else (*shape[2:], shape[1])
        outside = not options.embed_norm  # otherwise the model does all but the device's own scaling
        norm = options.norm if outside else device_mode(options)
        gain, offset, _ = DEVICE_MODES.get(norm or "", (1.0, 0.0, 0))
        self._divisor = np.float32(1 / gain)
        self._offset = np.float32(offset)
        self._mean = per_channel(options.mean, 0, self.channels, "--mean") if outside and options.mean else None
        self._std = per_channel(options.std, 1, self.channels, "--std") if outside and options.std else None
        self._swap = outside and options.color == "bgr" and self.channels > 1

    def load(self, path: Path, inputs: InputLog) -> Array:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                with Image.open(io.BytesIO(inputs.read_bytes(path))) as opened:
                    image = self._fit(_eight_bit(ImageOps.exif_transpose(opened)).convert(_MODES[self.channels]))
        except InputError:
            raise
        except Exception as error:  # Pillow's decoders raise many types
            cause = "not an image" if isinstance(error, UnidentifiedImageError) else one_line(error, 80)
            cause = "no such file" if isinstance(error, FileNotFoundError) else cause
            raise UnreadableError(cause) from error
        return self.normalize(np.asarray(image).reshape(self.rows, self.columns, self.channels))

    def normalize(self, pixels: Array) -> Array:
        """From 0-255 rows, columns and RGB channels."""
        if self._swap:
            pixels = pixels[..., [2, 1, 0, 3][: self.channels]]
        values = np.ascontiguousarray(pixels if self._last else pixels.transpose(2, 0, 1))
        if self._dtype.kind == "f":
            spread = (-1,) if self._last else (-1, 1, 1)
            values = values.astype(np.float32)
            values /= self._divisor
            values += self._offset
            if self._mean is not None:
                values -= self._mean.reshape(spread)
            if self._std is not None:
                values /= self._std.reshape(spread)
        return np.broadcast_to(values.astype(self._dtype, copy=False), self._shape)

    def _fit(self, image: Image.Image) -> Image.Image:
        size = (self.columns, self.rows)
        if self._options.resize == "stretch":
            return image.resize(size, Image.Resampling.BILINEAR)
        factor = min(self.columns / image.width, self.rows / image.height)
        inner = max(1, round(image.width * factor)), max(1, round(image.height * factor))
        canvas = Image.new(image.mode, size, (_LETTERBOX_GREY,) * self.channels)
        corner = (self.columns - inner[0]) // 2, (self.rows - inner[1]) // 2
        canvas.paste(image.resize(inner, Image.Resampling.BILINEAR), corner)
        return canvas


def _eight_bit(image: Image.Image) -> Image.Image:
    """Pillow's own conversion would clip deep images to white."""
    if not image.mode.startswith(("I", "F")):
        return image
    values: Array = np.nan_to_num(np.asarray(image, np.float32))
    values = values / 257 if image.mode.startswith("I") else values * (255 if values.max() <= 1 else 1)
    return Image.fromarray(np.clip(np.rint(values), 0, 255).astype(np.uint8))
