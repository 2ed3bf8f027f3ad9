"""The JSON file that says which devices and models exist."""

import json
import os
from pathlib import Path


def settings():
    path = os.environ.get("KP_DOUBLE")
    return json.loads(Path(path).read_text(encoding="utf-8")) if path else {}


def mark(port, state):
    """A file that exists while a device is `loaded` or `unplugged`, since that outlasts a process."""
    return Path(f"{os.environ['KP_DOUBLE']}.{port}.{state}")


def plugged_in():
    return [device for device in settings().get("devices", []) if not mark(device["port"], "unplugged").exists()]


VERSION_TEXT = settings().get("version", "3.2.0")
VERSION = tuple(int(part) for part in VERSION_TEXT.split("."))
IS_V3 = VERSION[0] >= 3
