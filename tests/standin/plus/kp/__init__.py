"""A strict test double of Kneron PLUS, with the faults of release 3.1.1. It was never compared with a device.

The variable KP_DOUBLE names a JSON file with these keys:

    version   such as "3.2.0" or "2.3.0"; read once, at import, while the rest is read at each call
    devices   [{"chip": 720, "port": 13, "connectable": true, "firmware": "KDP2 Comp/F"}]
              with "unplug_after": N, a device is gone once it has given N results
    models    [{"id": 32768, "onnx": path, "inputs": [{"layout": "4W4C8B", "radix": 7, "scale": 1.0}]}]
              in the ONNX's order of inputs; lists of radixes and scales mean one for each index of "axis"
    times     {"usb_ms": 2, "npu_ms": 10}: they take this long, and every frame gets the first's outputs
    nef_chip  the chip that the NEF was built for
    fail      {function name: error code}
    log       a file that gets one JSON line for each call

What a device keeps between connections is in a file beside that one.
What a device would refuse raises ApiKPException. Other departures from the manual raise TypeError or AssertionError.
"""

from . import core, inference
from ._calls import ApiKPException
from ._enums import (
    ApiReturnCode,
    ChannelOrdering,
    ImageFormat,
    ModelTensorDataLayout,
    ModelTensorShapeInformationVersion,
    NormalizeMode,
    PaddingMode,
    ProductId,
    ResetMode,
    ResizeMode,
    UsbSpeed,
)
from ._values import (
    DeviceGroup,
    GenericDataInferenceDescriptor,
    GenericImageInferenceDescriptor,
    GenericInputNodeData,
    GenericInputNodeImage,
    InferenceCropBox,
)

__all__ = [
    "ApiKPException",
    "ApiReturnCode",
    "ChannelOrdering",
    "DeviceGroup",
    "GenericDataInferenceDescriptor",
    "GenericImageInferenceDescriptor",
    "GenericInputNodeData",
    "GenericInputNodeImage",
    "ImageFormat",
    "InferenceCropBox",
    "ModelTensorDataLayout",
    "ModelTensorShapeInformationVersion",
    "NormalizeMode",
    "PaddingMode",
    "ProductId",
    "ResetMode",
    "ResizeMode",
    "UsbSpeed",
    "core",
    "inference",
]
