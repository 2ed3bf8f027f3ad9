"""The objects that a caller builds or holds."""

import threading
from collections import deque

import numpy as np

from ._calls import expect, list_of, typed
from ._enums import ImageFormat, NormalizeMode, PaddingMode, ResizeMode, short

INPUT_BUFFERS = 3


class DeviceGroup:
    def __init__(self, devices):
        self._ports = [device["port"] for device in devices]
        self._chip = devices[0]["chip"]
        self._firmware = devices[0].get("firmware", "KDP2 Comp/F")
        self._boots_from_usb = self._chip in (630, 730) or (self._chip == 520 and not self._firmware.endswith("/F"))
        self._unplug_after = devices[0].get("unplug_after")
        self._results = 0
        self._free_at = 0
        self._canned = {}
        self._connected = True
        self._has_timeout = False
        self._reboot()
        if self._chip == 520 and self._firmware.startswith("KDP2 Comp"):
            self._runs_firmware = True

    def _reboot(self):
        self._runs_firmware = not self._boots_from_usb and self._firmware.startswith("KDP2 Comp")
        self._models = {}
        self._pending = deque()
        self._buffers = threading.Semaphore(INPUT_BUFFERS)
        self._profile = None


def connected(device_group):
    expect(typed(device_group, DeviceGroup)._connected, "The group is disconnected.")
    return device_group


class InferenceCropBox:
    def __init__(self, crop_box_index=0, x=0, y=0, width=0, height=0):
        self.crop_box_index = typed(crop_box_index, int)
        self.x = typed(x, int)
        self.y = typed(y, int)
        self.width = typed(width, int)
        self.height = typed(height, int)


class GenericInputNodeImage:
    def __init__(
        self,
        image,
        width=0,
        height=0,
        image_format=ImageFormat.KP_IMAGE_FORMAT_RGB565,
        resize_mode=ResizeMode.KP_RESIZE_ENABLE,
        padding_mode=PaddingMode.KP_PADDING_CORNER,
        normalize_mode=NormalizeMode.KP_NORMALIZE_KNERON,
        inference_crop_box_list=None,
    ):
        if isinstance(image, np.ndarray):
            expect(image.ndim == 3 and image.dtype == np.uint8, "An image is a 3-D uint8 array.")
            expect(height in (0, image.shape[0]) and width in (0, image.shape[1]), "The size is not the array's.")
            height, width = image.shape[:2]
        else:
            typed(image, bytes)
        expect(typed(width, int) > 0 and typed(height, int) > 0, "An image needs a width and a height.")
        self.image = image
        self.width = width
        self.height = height
        self.image_format = typed(image_format, ImageFormat)
        self.resize_mode = typed(resize_mode, ResizeMode)
        self.padding_mode = typed(padding_mode, PaddingMode)
        self.normalize_mode = typed(normalize_mode, NormalizeMode)
        self.inference_crop_box_list = list_of(inference_crop_box_list or [], InferenceCropBox)
        expect(len(self.inference_crop_box_list) <= 4, "An image has four crop boxes at most.")

    def _pixels(self):
        """Grey, RGB or RGBA pixels, as an array of rows."""
        form = short(self.image_format)
        depth = {"RGB565": 2, "RGBA8888": 4, "RAW8": 1}.get(form)
        expect(depth, f"The double does not decode {form}.")
        data = self.image if isinstance(self.image, bytes) else self.image.tobytes()
        expect(len(data) == self.height * self.width * depth, f"{form} has {depth} bytes a pixel.")
        if form != "RGB565":
            return np.frombuffer(data, np.uint8).reshape(self.height, self.width, depth)
        words = np.frombuffer(data, "<u2").reshape(self.height, self.width)
        return np.stack([(words >> 11) << 3, (words >> 5 & 63) << 2, (words & 31) << 3], axis=-1).astype(np.uint8)


class GenericInputNodeData:
    def __init__(self, buffer):
        self.buffer = typed(buffer, bytes)


class GenericImageInferenceDescriptor:
    def __init__(self, model_id=0, inference_number=0, input_node_image_list=None):
        self.model_id = typed(model_id, int)
        self.inference_number = typed(inference_number, int)
        self.input_node_image_list = list_of(input_node_image_list, GenericInputNodeImage)


class GenericDataInferenceDescriptor:
    def __init__(self, model_id=0, inference_number=0, input_node_data_list=None):
        self.model_id = typed(model_id, int)
        self.inference_number = typed(inference_number, int)
        self.input_node_data_list = list_of(input_node_data_list, GenericInputNodeData)
