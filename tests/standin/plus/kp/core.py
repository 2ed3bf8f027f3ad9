"""Devices, firmware and models. Each connection finds its device as KP_DOUBLE describes it."""

from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

from ._calls import api, expect, list_of, require, typed, warn
from ._config import IS_V3, VERSION, VERSION_TEXT, mark, plugged_in, settings
from ._enums import ProductId, ResetMode, UsbSpeed
from ._model import Model
from ._values import DeviceGroup, connected

_ports_in_use = set()


def _is_free(device):
    return device.get("connectable", True) and device["port"] not in _ports_in_use


def _has_content(path):
    return Path(typed(path, str)).is_file() and Path(path).stat().st_size > 0


@api
def get_version():
    return VERSION_TEXT


@api
def scan_devices():
    descriptors = [
        SimpleNamespace(
            usb_port_id=device["port"],
            vendor_id=0x3231,
            product_id=ProductId[f"KP_DEVICE_KL{device['chip']}"].value,
            link_speed=UsbSpeed.KP_USB_SPEED_HIGH if device["chip"] in (520, 630) else UsbSpeed.KP_USB_SPEED_SUPER,
            kn_number=0x1000 + device["port"],
            is_connectable=_is_free(device),
            usb_port_path=f"1-{device['port']}",
            firmware=device.get("firmware", "KDP2 Comp/F"),
        )
        for device in plugged_in()
    ]
    return SimpleNamespace(device_descriptor_list=descriptors)


def _connect(usb_port_ids, check):
    present = {device["port"]: device for device in plugged_in()}
    ports = list_of(usb_port_ids, int)
    if ports == [0]:
        ports = [port for port, device in present.items() if _is_free(device)][:1]
    require(ports and all(port in present for port in ports), 10, "There is no such port.")
    devices = [present[port] for port in ports]
    require(all(map(_is_free, devices)), 28, "The device is in use, or not open to this user.")
    require(len({device["chip"] for device in devices}) == 1, 28, "A group holds one kind of chip.")
    group = DeviceGroup(devices)
    require(group._chip != 530 and (IS_V3 or group._chip != 730), 28, "This PLUS does not support the chip.")
    is_current = group._firmware.startswith("KDP2") and group._chip != "720_LEGACY"
    require(is_current or not check, 24, "The firmware is of the first generation.")
    _ports_in_use.update(ports)
    return group


@api
def connect_devices(usb_port_ids):
    return _connect(usb_port_ids, check=True)


@api
def connect_devices_without_check(usb_port_ids):
    return _connect(usb_port_ids, check=False)


@api
def disconnect_devices(device_group):
    connected(device_group)._connected = False
    _ports_in_use.difference_update(device_group._ports)


@api
def set_timeout(device_group, milliseconds):
    expect(typed(milliseconds, int) >= 0, "A timeout is not negative.")
    connected(device_group)._has_timeout = True


def _ready(device_group):
    expect(connected(device_group)._has_timeout, "set_timeout comes before any upload.")
    return device_group


def _start_firmware(group):
    if group._boots_from_usb or not group._runs_firmware:
        group._reboot()
        group._runs_firmware = True
        with suppress(FileNotFoundError):
            mark(group._ports[0], "loaded").unlink()


@api
def load_firmware_from_file(device_group, scpu_fw_path, ncpu_fw_path):
    paths = [typed(scpu_fw_path, str), typed(ncpu_fw_path, str)]
    names = ["kp_firmware.tar", ""] if _ready(device_group)._chip in (630, 730) else ["fw_scpu.bin", "fw_ncpu.bin"]
    for path, name in zip(paths, names):
        is_right = Path(path).name == name and _has_content(path) if name else path == ""
        require(is_right, 24, f"Expected the firmware {name!r}, got {path!r}.")
    _start_firmware(device_group)


@api
def load_firmware(device_group, scpu_fw_buffer, ncpu_fw_buffer):
    needs_second = _ready(device_group)._chip not in (630, 730)
    require(typed(scpu_fw_buffer, bytes) and bool(typed(ncpu_fw_buffer, bytes)) == needs_second, 24, "Wrong firmware.")
    _start_firmware(device_group)


def _load(group, has_content):
    config = settings()
    require(_ready(group)._runs_firmware, 24, "Only the loader runs.")
    loaded = mark(group._ports[0], "loaded")
    require(not (loaded.exists() and group._boots_from_usb), 40, "A device that boots from USB takes one NEF.")
    require(has_content, 21, "The NEF is missing or empty.")
    require(config.get("nef_chip", group._chip) == group._chip, 21, "The NEF is another chip's.")
    require(0 < len(config.get("models", [])) <= 16, 21, "A NEF has 1 to 16 models.")
    if group._models:
        group._reboot()
    group._models = {spec["id"]: Model(spec, group._chip) for spec in config["models"]}
    loaded.touch()
    warn("The version of the firmware is not that of PLUS.")
    metadata = SimpleNamespace(toolchain_version="double", compiler_version="double", kn_number=0)
    return SimpleNamespace(models=[model.descriptor for model in group._models.values()], metadata=metadata)


@api
def load_model_from_file(device_group, file_path):
    return _load(device_group, _has_content(file_path))


@api
def load_model(device_group, nef_buffer):
    return _load(device_group, typed(nef_buffer, bytes))


if VERSION >= (3, 1, 0):

    @api
    def set_npu_timeout(device_group, seconds):
        expect(connected(device_group)._chip == 730, "Only 730 has an NPU timeout.")
        expect(device_group._models, "set_npu_timeout comes after the NEF.")
        expect(typed(seconds, int) >= 0, "A timeout is not negative.")


@api
def get_system_info(device_group, usb_port_id):
    require(usb_port_id in connected(device_group)._ports, 10, "The port is not in the group.")
    return SimpleNamespace(kn_number=0x1000 + usb_port_id)


@api
def reset_device(device_group, reset_mode, sleep_secs=0):
    connected(device_group)._pending.clear()
    if typed(reset_mode, ResetMode) is ResetMode.KP_RESET_REBOOT:
        device_group._reboot()


@api
def install_driver_for_windows(product_id):
    typed(product_id, ProductId)
