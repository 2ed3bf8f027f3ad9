"""One image file to one input tensor."""

from pathlib import Path

from PIL import Image

from npuflow.ir.graph import Shape
from npuflow.report import Preprocessing
from npuflow.request.preprocessing import channels_of, is_channel_last, scaling_of
from npuflow.runtime.errors import UnreadablePictureError
from npuflow.runtime.feed import ImageFormat, open_picture
from npuflow.store.input_log import InputLog

Region = tuple[float, float, float, float]
"""Left, top, right and bottom, as shares of a picture's sides."""


def image_format(preprocessing: Preprocessing, shape: Shape, dtype: str) -> ImageFormat:
    """For an embedded normalization this is the device's scaling alone: the model does the rest."""
    last = is_channel_last(shape)
    rows, columns = shape[1:3] if last else shape[2:]
    outside = not preprocessing.embedded
    gain, offset = scaling_of(preprocessing.norm if outside else preprocessing.device_mode)
    return ImageFormat(
        rows=rows,
        columns=columns,
        channels=channels_of(shape),
        batch=shape[0],
        channels_last=last,
        dtype=dtype,
        color=preprocessing.color if outside else "rgb",
        divisor=round(1 / gain, 6),
        offset=offset,
        mean=(outside and preprocessing.mean) or [0.0],
        std=(outside and preprocessing.std) or [1.0],
        **preprocessing.model_dump(include={"resize", "crop_share", "interpolation", "bit_depth", "device_mode"}),
    )


def read_picture(path: Path, bit_depth: int | None, inputs: InputLog) -> Image.Image:
    try:
        data = inputs.read_bytes(path)
    except OSError as error:
        raise UnreadablePictureError(
            "no such file" if isinstance(error, FileNotFoundError) else error.strerror
        ) from error
    return open_picture(data, bit_depth)


def cropped(picture: Image.Image, region: Region | None) -> Image.Image:
    """Beyond the picture's edges it is black."""
    if region is None:
        return picture
    left, top, right, bottom = (round(share * side) for share, side in zip(region, picture.size * 2, strict=True))
    return picture.crop((left, top, max(right, left + 1), max(bottom, top + 1)))
