"""What the device does to a frame. The manual gives no fill or interpolation; here they are black and bilinear."""

from types import SimpleNamespace

import numpy as np
from PIL import Image

from ._calls import expect, require
from ._enums import PaddingMode, ResizeMode, short
from ._layouts import nchw

_CHANNELS = {"4W4C8B": (3, 4), "16W1C8B": (1,)}
_CHANNELS_730 = {**_CHANNELS, "1W16C8B": (1, 3, 4), "HW1C8B": (1,), "HW4C8B_DROP_A": (3,), "HW4C8B_KEEP_A": (3, 4)}
# Each mode subtracts a number, then divides and rounds down.
_STEPS = {
    "KNERON": (128, 1),
    "TENSOR_FLOW": (128, 1),
    "YOLO": (0, 2),
    "CUSTOMIZED_SUB128": (128, 1),
    "CUSTOMIZED_DIV2": (0, 2),
    "CUSTOMIZED_SUB128_DIV2": (128, 2),
    "CUSTOMIZED_DEFAULT": (0, 1),
    "DISABLE": (0, 1),
}


def _geometry(image, width, height, model_width, model_height):
    pads = image.padding_mode is not PaddingMode.KP_PADDING_DISABLE
    if image.resize_mode is ResizeMode.KP_RESIZE_DISABLE:
        size = (width, height)
    elif pads:
        ratio = min(model_width / width, model_height / height)
        size = (max(1, round(width * ratio)), max(1, round(height * ratio)))
    else:
        size = (model_width, model_height)
    spare = (model_width - size[0], model_height - size[1])
    require(min(spare) >= 0 and (pads or max(spare) == 0), 107, "Resizing is off and the sizes differ.")
    centred = image.padding_mode is PaddingMode.KP_PADDING_SYMMETRIC
    left, top = (spare[0] // 2, spare[1] // 2) if centred else (0, 0)
    return SimpleNamespace(
        img_width=width,
        img_height=height,
        resized_img_width=size[0],
        resized_img_height=size[1],
        pad_top=top,
        pad_bottom=spare[1] - top,
        pad_left=left,
        pad_right=spare[0] - left,
        model_input_width=model_width,
        model_input_height=model_height,
    )


def _check_limits(chip, info):
    padding = max(info.pad_top, info.pad_bottom, info.pad_left, info.pad_right)
    if chip == 520:
        large = info.img_width >= info.model_input_width and info.img_height >= info.model_input_height
        require(large, 108, "520 takes no image that is smaller than the input.")
        require(info.img_width % 4 == 0, 108, "On 520 the width is a multiple of 4.")
        require(padding <= 127, 108, "520 pads by 127 at most.")
    if chip == 720:
        require(info.img_width % 2 == 0, 23, "720 takes no frame of odd width.")
        require(padding <= 255, 108, "720 pads by 255 at most.")
        require(info.resized_img_width < 1023 and info.resized_img_height < 2047, 108, "Too large for 720.")


def prepare(image, crop_index, chip, shape, layout):
    """The integers that the NPU gets, and the record of the resize and padding."""
    _, channels, model_height, model_width = nchw(shape)
    feedable = _CHANNELS_730 if chip == 730 else _CHANNELS
    require(channels in feedable.get(layout, ()), 108, f"No image feeds {channels} channels of {layout}.")
    require(short(image.image_format) != "YUV420" or chip not in (520, 720), 108, "This chip has no YUV420.")
    pixels = image._pixels()
    fits = pixels.shape[2] == 1 if channels == 1 else pixels.shape[2] >= channels
    require(fits, 108, "The format has other channels than the input.")
    if image.inference_crop_box_list:
        box = image.inference_crop_box_list[crop_index]
        pixels = pixels[box.y : box.y + box.height, box.x : box.x + box.width]
        expect(pixels.size and pixels.shape[:2] == (box.height, box.width), "The crop box leaves the image.")
    info = _geometry(image, pixels.shape[1], pixels.shape[0], model_width, model_height)
    _check_limits(chip, info)
    size = (info.resized_img_width, info.resized_img_height)
    # Pillow would weigh the colours by alpha, so each plane is resized alone.
    planes = [Image.fromarray(pixels[..., channel]).resize(size, Image.BILINEAR) for channel in range(channels)]
    padding = ((0, 0), (info.pad_top, info.pad_bottom), (info.pad_left, info.pad_right))
    frame = np.pad(np.stack([np.asarray(plane) for plane in planes]), padding).astype(np.int16)
    offset, divisor = _STEPS[short(image.normalize_mode)]
    return ((frame - offset) // divisor).astype(np.int8).reshape(shape), info
