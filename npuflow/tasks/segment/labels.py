"""A mask file as the truth for one picture."""

import io

import numpy as np
from PIL import Image

from npuflow.basics.errors import InputError, one_line
from npuflow.datasets.exif import upright_mask
from npuflow.datasets.records import Example
from npuflow.runtime.feed import Framing
from npuflow.runtime.processing import Processing
from npuflow.runtime.results import ClassMap
from npuflow.store.input_log import InputLog
from npuflow.tasks.tallies import Truth

_IGNORED = 255


def labelled_mask(example: Example, framing: Framing, processing: Processing, inputs: InputLog) -> Truth:
    path = example.picture
    classes = processing.description["classes"]
    assert path
    try:
        with Image.open(io.BytesIO(inputs.read_bytes(path))) as picture:
            upright = upright_mask(picture, example.image)
            mask = np.asarray(upright.resize(framing.size, Image.Resampling.NEAREST)).astype(np.int32)
    except Exception as error:  # Pillow's decoders raise many types
        raise InputError(f"The mask {path} cannot be read ({one_line(error, 80)}). Mend or remove it.") from error
    if mask.ndim == 3:
        if (mask[..., :3] != mask[..., :1]).any():
            raise InputError(f"The mask {path} is in colour. Save it as a palette or grey PNG of class numbers.")
        mask = mask[..., 0]
    black_and_white = classes == 2 and mask.max() == _IGNORED and not (mask == 1).any()
    mask = (mask > 127).astype(np.int32) if black_and_white else np.where(mask == _IGNORED, -1, mask)
    if classes and mask.max() >= classes:
        raise InputError(
            f"The mask {path} holds class {mask.max()}, and the model has {classes} classes. "
            "Use masks in the model's numbering."
        )
    return Truth(ClassMap(mask))
