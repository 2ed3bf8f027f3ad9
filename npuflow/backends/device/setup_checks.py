"""Whether this machine can reach a USB device: Kneron's package, and the system's permission."""

import json
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from npuflow.chips import CHIPS
from npuflow.options import DeviceOptions
from npuflow.report.diagnosis import Check

_UDEV_FOLDERS = ("/etc/udev/rules.d", "/usr/lib/udev/rules.d", "/lib/udev/rules.d")
_UDEV_RULE = 'SUBSYSTEM=="usb", ATTRS{idVendor}=="3231", MODE="0666"'
_SCAN = """
import json, kp
devices = kp.core.scan_devices().device_descriptor_list
print("\\nnpuflow " + json.dumps([[int(item.product_id), bool(item.is_connectable)] for item in devices]))
"""


def device_checks(options: DeviceOptions) -> list[Check]:
    """None of them stops a NEF from being made, so the worst is a warning."""
    python = str(options.device_python or sys.executable)
    devices = _scan(python)
    if devices is None:
        message = (
            f"Kneron's kp package does not work in {python}. Only `--on device` needs it. It is not on PyPI; "
            "install the wheel from the Kneron PLUS download, or name another Python with --device-python."
        )
        checks = [Check(name="kp", status="warning", message=message)]
    else:
        chips = {chip.usb.product_id: chip.name for chip in CHIPS.values() if chip.usb}
        seen = [
            chips.get(product, f"product {product:#x}") + ("" if free else " (cannot be opened)")
            for product, free in devices
        ]
        checks = [Check(name="kp", status="ok", message=f"Devices: {', '.join(seen) or 'none plugged in'}.")]
    usable = any(free for _, free in devices or ())
    if sys.platform == "win32":
        checks.append(_windows_driver(usable))
    elif sys.platform == "linux":
        checks.append(_udev_rule(usable))
    return checks


def _scan(python: str) -> list[tuple[int, bool]] | None:
    with suppress(OSError, subprocess.TimeoutExpired, ValueError):
        output = subprocess.run([python, "-c", _SCAN], capture_output=True, stdin=subprocess.DEVNULL, timeout=60).stdout
        return list(json.loads(output.rpartition(b"\nnpuflow ")[2].partition(b"\n")[0]))
    return None


def _udev_rule(usable: bool) -> Check:
    for file in (file for folder in _UDEV_FOLDERS for file in Path(folder).glob("*.rules")):
        with suppress(OSError):
            if re.search(rb'(?m)^[^#\n]*idVendor\}=="3231"', file.read_bytes()):
                return Check(name="udev", status="ok", message=str(file))
    if usable:
        return Check(name="udev", status="ok", message="There is no rule, and this user can open the device anyway.")
    message = "No udev rule opens Kneron's USB devices to users. Add one, then plug the device in again."
    fix = f"echo '{_UDEV_RULE}' | sudo tee /etc/udev/rules.d/10-kneron.rules"
    return Check(name="udev", status="warning", message=message, fix=fix)


def _windows_driver(usable: bool) -> Check:
    if usable:
        return Check(name="driver", status="ok", message="A device can be opened.")
    message = (
        "No device can be opened. Windows needs the WinUSB driver for it: "
        "install that with Kneron's DFUT tool or with Zadig."
    )
    return Check(name="driver", status="warning", message=message)
