"""How close a package comes to the rate of its slowest step, and whether its memory stays flat.

The device is the tests' double of Kneron PLUS, with set USB and NPU times. Exits with 1 if a target is missed.
"""

import json
import os
import sys
import tempfile
import time
from itertools import repeat
from pathlib import Path

import numpy as np
import psutil

ROOT = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(ROOT), str(ROOT / "tests/standin/plus")]

LEAST_SHARE = 0.9
MOST_GROWTH = 1.05
FRAMES, LONG_RUN, WARM_UP = 150, 10_000, 20
PICTURE = np.random.default_rng(0).integers(0, 256, (120, 160, 3), np.uint8)
# Milliseconds for USB, the NPU and decoding, and the number of devices.
CASES = {
    "the NPU is slowest": (10, 20, 10, 1),
    "USB is slowest": (20, 10, 10, 1),
    "decoding is slowest": (10, 10, 20, 1),
    "all are equal": (20, 20, 20, 1),
    "three devices": (20, 45, 10, 3),
}


def make_package() -> None:
    import npuflow
    from tests.support import small_net

    Path("python").write_text(f'#!/bin/sh\nPYTHONPATH="{ROOT}/tests/standin/doubles" exec "{sys.executable}" "$@"\n')
    Path("python").chmod(0o755)
    npuflow.compile(small_net(size=32), 720, "out", toolchain_python="./python", auto=False, cache=False)
    npuflow.package("out", "package", force=True)


def plugged_in(usb_ms: float, npu_ms: float, decode_ms: float, devices: int):
    from npuflow.runtime.model import Model

    double = {
        "devices": [{"chip": 720, "port": 1 + port} for port in range(devices)],
        "models": [{"id": 32768, "onnx": "net.onnx"}],
        "times": {"usb_ms": usb_ms, "npu_ms": npu_ms},
    }
    Path("kp.json").write_text(json.dumps(double))
    os.environ["KP_DOUBLE"] = "kp.json"
    model = Model("package", port="all")
    decode = model.processing.result_of

    def slow_decode(*arguments):
        ready = time.perf_counter() + decode_ms / 1000
        result = decode(*arguments)
        time.sleep(max(0, ready - time.perf_counter()))
        return result

    model.processing.result_of = slow_decode
    return model


def main() -> bool:
    make_package()
    shares = []
    for name, (usb_ms, npu_ms, decode_ms, devices) in CASES.items():
        slowest = max(usb_ms / devices, npu_ms / devices, decode_ms) / 1000
        with plugged_in(usb_ms, npu_ms, decode_ms, devices) as model:
            times = [time.perf_counter() for _ in model.stream(repeat(PICTURE, WARM_UP + FRAMES + 1))]
            for _ in range(WARM_UP):
                model.infer(PICTURE)
            alone = slowest * WARM_UP / (time.perf_counter() - times[-1])
        shares.append(slowest * FRAMES / (times[-1] - times[WARM_UP]))
        print(f"{name}: {shares[-1]:.0%} of the slowest step's rate; one frame at a time, {alone:.0%}", flush=True)
    with plugged_in(0, 0.01, 0, 1) as model:
        results = model.stream(repeat(PICTURE, LONG_RUN))
        sizes = [psutil.Process().memory_info().rss / 1e6 for result in results if result["frame"] % 1000 == 999]
    print(f"memory: {sizes[0]:.1f} MB after 1,000 frames, and {sizes[-1]:.1f} MB after {LONG_RUN:,}")
    return min(shares) >= LEAST_SHARE and sizes[-1] <= MOST_GROWTH * sizes[0]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ["NPUFLOW_CACHE_DIR"] = scratch
        met = main()
        os.chdir(ROOT)
    sys.exit(not met)
