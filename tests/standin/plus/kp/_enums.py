"""The documented enums. None is an int, because the manual does not promise that."""

from enum import Enum

from ._config import IS_V3, VERSION


def _enum(name, prefix, members):
    if isinstance(members, list):
        members = {member: number for number, member in enumerate(members, 1)}
    return Enum(name, {prefix + member: number for member, number in members.items()})


def short(member):
    """The name of a member without the prefix of its enum."""
    return member.name.split("_FORMAT_")[-1].split("_LAYOUT_")[-1].split("_ORDERING_")[-1].split("_NORMALIZE_")[-1]


_ERRORS = [
    "ERROR_USB_ACCESS_N3",
    "ERROR_USB_NO_DEVICE_N4",
    "ERROR_USB_TIMEOUT_N7",
    "ERROR_INVALID_PARAM_12",
    "ERROR_SEND_DATA_FAIL_14",
    "ERROR_RECV_DATA_FAIL_17",
    "ERROR_IMAGE_INVALID_WIDTH_23",
    "ERROR_USB_BOOT_LOAD_SECOND_MODEL_40",
    "ERROR_DEVICE_NOT_EXIST_10",
    "ERROR_SEND_DATA_TOO_LARGE_15",
    "ERROR_INVALID_MODEL_21",
    "ERROR_INVALID_FIRMWARE_24",
    "ERROR_CONNECT_FAILED_28",
    "ERROR_MODEL_NOT_LOADED_35",
    "ERROR_FIFOQ_SETTING_FAILED_43",
    "ERROR_ADJUST_DDR_HEAP_FAILED_46",
    "ERROR_DEVICE_NOT_ACCESSIBLE_47",
    "FW_DDR_MALLOC_FAILED_102",
    "FW_INFERENCE_TIMEOUT_103",
    "FW_IMAGE_SIZE_NOT_MATCH_MODEL_INPUT_107",
    "FW_NOT_SUPPORT_PREPROCESSING_108",
    "FW_NCPU_CPU_OP_NOT_FOUND_203",
]
_LAYOUTS = ["4W4C8B", "1W16C8B", "16W1C8B", "8W1C16B", "4W4C8BHL", "1W16C8BHL", "16W1C8BHL", "RAW_FLOAT"]
if VERSION >= (3, 1, 0):
    _LAYOUTS += ["1W16C8B_CH_COMPACT", "1W16C8BHL_CH_COMPACT"]
if VERSION >= (3, 1, 2):
    _LAYOUTS += ["HW1C8B", "HW4C8B_DROP_A", "HW4C8B_KEEP_A"]
_ORDERINGS = {"HCW": 0, "CHW": 1}
if VERSION >= (2, 1, 0):
    _ORDERINGS["HWC"] = 2
if IS_V3:
    _ORDERINGS["DEFAULT"] = 3

ApiReturnCode = _enum("ApiReturnCode", "KP_", {name: int(name.split("_")[-1].replace("N", "-")) for name in _ERRORS})
ChannelOrdering = _enum("ChannelOrdering", "KP_CHANNEL_ORDERING_", _ORDERINGS)
ImageFormat = _enum("ImageFormat", "KP_IMAGE_FORMAT_", ["RGB565", "RGBA8888", "RAW8", "YUYV", "YUV420"])
ModelTensorDataLayout = _enum("ModelTensorDataLayout", "KP_MODEL_TENSOR_DATA_LAYOUT_", _LAYOUTS)
ModelTensorShapeInformationVersion = _enum(
    "ModelTensorShapeInformationVersion", "KP_MODEL_TENSOR_SHAPE_INFO_VERSION_", ["1", "2"]
)
NormalizeMode = _enum(
    "NormalizeMode",
    "KP_NORMALIZE_",
    {
        "KNERON": 1,
        "TENSOR_FLOW": 2,
        "YOLO": 3,
        "CUSTOMIZED_DEFAULT": 4,
        "CUSTOMIZED_SUB128": 5,
        "CUSTOMIZED_DIV2": 6,
        "CUSTOMIZED_SUB128_DIV2": 7,
        "DISABLE": 0xFF,
    },
)
PaddingMode = _enum("PaddingMode", "KP_PADDING_", ["DISABLE", "CORNER", "SYMMETRIC"])
ProductId = _enum(
    "ProductId",
    "KP_DEVICE_KL",
    {"520": 0x100, "720": 0x720, "720_LEGACY": 0x200, "630": 0x630, "730": 0x732, "530": 0x530},
)
ResetMode = _enum("ResetMode", "KP_RESET_", ["REBOOT", "INFERENCE"])
ResizeMode = _enum("ResizeMode", "KP_RESIZE_", ["DISABLE", "ENABLE"])
UsbSpeed = _enum("UsbSpeed", "KP_USB_SPEED_", ["HIGH", "SUPER"])
