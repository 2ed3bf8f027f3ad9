"""One device on USB."""

from __future__ import annotations

import contextlib
import importlib
import os
import re
import sys
import time
from pathlib import Path
from typing import Any, Iterator, Mapping, Sequence

import numpy as np

from ..arrays import Array, Feed
from ..errors import DeviceError, HostError, NoDeviceError
from .layouts import NpuInput, pack_for_npu
from .outputs import match_outputs

FIRMWARE_VARIABLE = "KNERON_FIRMWARE"
_USB_TIMEOUT_MS = 10_000
_NO_ACCESS = (
    "The device cannot be opened. Close other programs that use it. "
    "On Linux it needs a udev rule for vendor 3231, and on Windows the WinUSB driver."
)
_TOO_SLOW = (
    "The device did not answer in time: the model is very slow, or the NPU hangs. "
    "Unplug the device and plug it in again."
)
_NO_MEMORY = (
    "The device has too little memory for this model. Compile it with a cut, a smaller input or compressed weights."
)
_CANNOT_PREPARE = "The device cannot prepare frames for this input's size or layout. Compile with an 8-bit input."
DEVICE_ERRORS = {
    **dict.fromkeys((-3, 28, 47), _NO_ACCESS),
    **dict.fromkeys((-7, 103), _TOO_SLOW),
    **dict.fromkeys((43, 46, 102), _NO_MEMORY),
    **dict.fromkeys((107, 108), _CANNOT_PREPARE),
    10: "No device is on that USB port any more. Plug it in again.",
    15: "A frame is larger than the device's input buffer. Compile the model for a smaller input.",
    21: "The device refuses the NEF: it is damaged, or is for another chip. Copy or compile it again.",
    24: (
        "The device runs only its loader, or old firmware. Name the firmware with --firmware, "
        "or upgrade the device to KDP2 with Kneron's DFUT tool."
    ),
    35: "The NEF on the device does not hold this model's id. Use the NEF from the same build.",
    40: "The device still holds an earlier NEF. Unplug it and plug it in again.",
    203: (
        "The firmware lacks a CPU operator that the model needs. Compile with --auto or --cut auto, "
        "which keeps such nodes off the device."
    ),
}
_UNREACHABLE = (-3, 10, 28, 47)


class Device:
    """One USB device with a NEF loaded. Use it in a `with` block, so that it is always disconnected."""

    def __init__(
        self, description: Mapping[str, Any], folder: Path, firmware: str | None = None, port: int | None = None
    ) -> None:
        self._description = description
        self._facts = description["device"]
        self._folder = folder
        self._firmware = firmware or os.environ.get(FIRMWARE_VARIABLE)
        self._port = port
        self._group: Any = None
        self._order: dict[str, int] = {}
        self._seconds: list[float] = []
        self._method = ""
        if self._facts is None:
            raise HostError(f"Kneron PLUS does not support {description['target']}, so it cannot be run over USB.")
        try:
            self._kp: Any = importlib.import_module("kp")
        except (ImportError, OSError) as error:
            raise NoDeviceError(
                f"Kneron's `kp` package cannot be imported in {sys.executable} ({error}). It is not on PyPI: "
                "install the wheel from the Kneron PLUS download, or use a Python that has it."
            ) from error

    def __enter__(self) -> Device:
        try:
            with self._errors():
                self._connect()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        group = self._group
        self._group = None
        if group is not None:
            with contextlib.suppress(self._kp.ApiKPException):  # a device that is gone needs no goodbye
                self._kp.core.disconnect_devices(device_group=group)

    def run(self, feed: Feed) -> Feed:
        shapes = {item["name"]: item["shape"] for item in self._description["npu_outputs"]}
        with self._errors():
            arrays, names = self._infer(feed)
            self._order = self._order or self._match(arrays, names, shapes)
        return {name: arrays[at].reshape(shapes[name]) for name, at in self._order.items()}

    def statistics(self) -> dict[str, Any]:
        """`fps` is for one frame at a time, USB included; the first frame is left out where there are more."""
        timed = self._seconds[1:] or self._seconds
        figures = {
            "port": self._port,
            "inference": self._method,
            "frames": len(timed),
            "fps": len(timed) / sum(timed) if timed else None,
        }
        with contextlib.suppress(self._kp.ApiKPException, AttributeError, IndexError):
            profile = self._kp.inference.profile_get_statistics(device_group=self._group).model_statistic_list[0]
            figures["npu_ms"] = float(profile.avg_inference_ms)
        return figures

    @contextlib.contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except self._kp.ApiKPException as error:
            stated = getattr(error, "api_return_code", None)
            named = re.search(r"KP_\w+?_(N?)(\d+)\b", str(error))
            code = (
                getattr(stated, "value", stated)
                if stated is not None
                else named and int(named[2]) * (-1 if named[1] else 1)
            )
            advice = DEVICE_ERRORS.get(code or 0, " ".join(str(error).split()))
            raise (NoDeviceError if code in _UNREACHABLE else DeviceError)(
                f"Kneron PLUS failed with code {code}. {advice}"
            ) from error

    def _connect(self) -> None:
        core = self._kp.core
        chosen = self._choose(core.scan_devices().device_descriptor_list)
        firmware = self._firmware_files("loader" in str(chosen.firmware).lower())
        self._port = chosen.usb_port_id
        self._group = core.connect_devices(usb_port_ids=[chosen.usb_port_id])
        core.set_timeout(device_group=self._group, milliseconds=_USB_TIMEOUT_MS)
        if firmware:
            core.load_firmware_from_file(device_group=self._group, scpu_fw_path=firmware[0], ncpu_fw_path=firmware[1])
        loaded = core.load_model_from_file(
            device_group=self._group, file_path=str(self._folder / self._description["files"]["nef"])
        )
        if self._facts["has_npu_timeout"] and hasattr(core, "set_npu_timeout"):
            core.set_npu_timeout(device_group=self._group, seconds=_USB_TIMEOUT_MS // 1000)
        model = next((item for item in loaded.models if item.id == self._description["model_id"]), None)
        if model is None:
            raise DeviceError(DEVICE_ERRORS[35])
        nodes = [NpuInput.of(node) for node in model.input_nodes]
        names = [item["name"] for item in self._description["npu_inputs"]]
        by_name = sorted(node.name for node in nodes) == sorted(names)
        self._inputs = [(node.name if by_name else name, node) for name, node in zip(names, nodes)]
        with contextlib.suppress(self._kp.ApiKPException, AttributeError):
            self._kp.inference.profile_set_enable(device_group=self._group, enable=True)

    def _choose(self, devices: Sequence[Any]) -> Any:
        target = self._description["target"]
        ours = [
            item
            for item in devices
            if int(item.product_id) == self._facts["product_id"] and self._port in (None, item.usb_port_id)
        ]
        if not ours:
            seen = (
                ", ".join(f"product {int(item.product_id):#x} on port {item.usb_port_id}" for item in devices)
                or "no Kneron device"
            )
            raise NoDeviceError(
                f"No {target} device is plugged in{f' on port {self._port}' if self._port else ''}; the scan "
                f"shows {seen}. A device with first-generation firmware must first be upgraded with Kneron's DFUT tool."
            )
        free = [item for item in ours if item.is_connectable]
        if not free:
            raise NoDeviceError(_NO_ACCESS)
        return free[0]

    def _firmware_files(self, only_loader_runs: bool) -> list[str]:
        names = self._facts["firmware_files"]
        if not names or not (only_loader_runs or (self._firmware and self._facts["always_needs_firmware"])):
            return []
        own = self._facts["firmware_folder"]
        for inside in ("", own, f"firmware/{own}", f"res/firmware/{own}") if self._firmware else ():
            files = [Path(self._firmware or "", inside, name) for name in names]
            if all(file.is_file() for file in files):
                return [*map(str, files), ""]
        raise NoDeviceError(
            f"This device needs its firmware uploaded: {' and '.join(names)}, from res/firmware/{own} of the "
            f"Kneron PLUS download. Name that folder with --firmware or {FIRMWARE_VARIABLE}."
        )

    def _infer(self, feed: Feed) -> tuple[list[Array], list[str]]:
        kp = self._kp
        images = [self._as_image(name, node, feed[name]) for name, node in self._inputs]
        common = {"model_id": self._description["model_id"], "inference_number": len(self._seconds)}
        if all(image is not None for image in images):
            self._method = "image"
            descriptor = kp.GenericImageInferenceDescriptor(input_node_image_list=images, **common)
        else:
            self._method = "data"
            buffers = [pack_for_npu(feed[name], node, self._facts["row_block"]) for name, node in self._inputs]
            descriptor = kp.GenericDataInferenceDescriptor(
                input_node_data_list=[kp.GenericInputNodeData(buffer=buffer) for buffer in buffers], **common
            )
        started = time.perf_counter()
        getattr(kp.inference, f"generic_{self._method}_inference_send")(
            device_group=self._group, generic_inference_input_descriptor=descriptor
        )
        raw = getattr(kp.inference, f"generic_{self._method}_inference_receive")(device_group=self._group)
        self._seconds.append(time.perf_counter() - started)
        nodes = [
            kp.inference.generic_inference_retrieve_float_node(
                node_idx=index, generic_raw_result=raw, channels_ordering=kp.ChannelOrdering.KP_CHANNEL_ORDERING_CHW
            )
            for index in range(raw.header.num_output_node)
        ]
        return [np.array(node.ndarray, np.float32) for node in nodes], [getattr(node, "name", "") for node in nodes]

    def _as_image(self, name: str, node: NpuInput, values: Array) -> Any:
        """The frame for the device to normalize, or None when that would not give the NPU these values.

        The host resizes, because the device's interpolation and fill value are not documented.
        """
        mode = self._description["device_modes"].get(name)
        limit = self._facts["largest_frame"]
        if (
            not mode
            or node.layout not in self._facts["image_layouts"]
            or not np.allclose(node.gains, 2.0 ** mode["radix"])
        ):
            return None
        exact = (values[0].transpose(1, 2, 0) - mode["offset"]) / mode["gain"]
        pixels = np.clip(np.rint(exact), 0, 255)
        rows, columns, channels = pixels.shape
        if (
            len(values) > 1
            or np.abs(pixels - exact).max() > 0.25
            or (limit and (columns > limit[0] or rows > limit[1]))
        ):
            return None
        kp = self._kp
        return kp.GenericInputNodeImage(
            image=np.ascontiguousarray(np.pad(pixels, ((0, 0), (0, 0), (0, int(channels == 3)))), np.uint8),
            width=columns,
            height=rows,
            image_format=getattr(kp.ImageFormat, "KP_IMAGE_FORMAT_" + ("RAW8" if channels == 1 else "RGBA8888")),
            resize_mode=kp.ResizeMode.KP_RESIZE_DISABLE,
            padding_mode=kp.PaddingMode.KP_PADDING_DISABLE,
            normalize_mode=getattr(kp.NormalizeMode, mode["plus_name"]),
        )

    def _match(self, arrays: list[Array], names: list[str], shapes: Mapping[str, Sequence[int]]) -> dict[str, int]:
        """Where names and shapes are not enough, a stored sample is run and compared with the simulator's outputs."""
        probe = self._description["files"].get("probe")
        try:
            if set(shapes) <= set(names) or not probe:
                return match_outputs(arrays, names, shapes, lambda: None)
            with np.load(self._folder / probe) as stored:
                inputs = [item["name"] for item in self._description["npu_inputs"]]
                arrays, names = self._infer({name: stored[f"in{at}"] for at, name in enumerate(inputs)})
                expected = {name: stored[f"out{at}"] for at, name in enumerate(shapes)}
            return match_outputs(arrays, names, shapes, lambda: expected)
        except HostError as error:
            raise DeviceError(str(error)) from error
