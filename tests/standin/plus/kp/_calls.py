"""What every call shares: the log, failures on request, and checks of arguments."""

import ctypes
import functools
import inspect
import json
import os
import signal
from enum import Enum

import numpy as np

from ._config import settings
from ._enums import ApiReturnCode


class _NullGroup:
    """What a failed connection leaves behind. Collecting it disconnects a null pointer."""

    def __del__(self, kill=os.kill, process=os.getpid, fault=signal.SIGSEGV):
        kill(process(), fault)


def warn(text):
    """As the native library does: in colour, on file descriptor 1, through C's own buffer."""
    ctypes.CDLL(None).puts(f"\x1b[0;33m[Warning] {text}\x1b[0m".encode())


class ApiKPException(Exception):
    def __init__(self, api_return_code, function_name):
        self.result = _NullGroup() if function_name.startswith("connect_devices") else None
        self.api_return_code = ApiReturnCode(api_return_code)  # a code that it lacks raises ValueError
        self.function_name = function_name
        super().__init__(f"Error raised in function: {function_name}. Error code: {self.api_return_code}")


class Refusal(Exception):
    """An error code and its reason. It becomes the cause of the calling function's ApiKPException."""


def require(condition, code, reason):
    if not condition:
        raise Refusal(code, reason)


def expect(condition, reason):
    """For a departure from the manual that has no documented error code."""
    if not condition:
        raise AssertionError(reason)


def typed(value, kind):
    if not isinstance(value, kind):
        raise TypeError(f"Expected {kind.__name__}, got {type(value).__name__}.")
    return value


def list_of(values, kind):
    return [typed(value, kind) for value in typed(values, list)]


def plain(value):
    """A value as the log shows it. Bulk data is given by its size."""
    if isinstance(value, Enum):
        return value.name
    if isinstance(value, np.ndarray):
        return {"shape": list(value.shape)}
    if isinstance(value, (bytes, bytearray)):
        return {"bytes": len(value)}
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    if hasattr(value, "__dict__"):
        return {name: plain(item) for name, item in vars(value).items() if not name.startswith("_")}
    return value


def api(function):
    name = function.__name__
    signature = inspect.signature(function)

    @functools.wraps(function)
    def call(*args, **keywords):
        arguments = signature.bind(*args, **keywords).arguments
        config = settings()
        if config.get("log"):
            entry = {key: plain(value) for key, value in arguments.items() if key not in _HANDLES}
            with open(config["log"], "a", encoding="utf-8") as log:
                log.write(json.dumps({"call": name, **entry}, default=str) + "\n")
        if name in config.get("fail", {}):
            raise ApiKPException(config["fail"][name], name)
        try:
            return function(*args, **keywords)
        except Refusal as refusal:
            raise ApiKPException(refusal.args[0], name) from refusal

    return call


_HANDLES = ("device_group", "generic_raw_result")
