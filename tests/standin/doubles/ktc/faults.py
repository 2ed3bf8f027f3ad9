"""Each way that the real toolchain is known to fail, switched on by the model's `standin` metadata.

The switch travels inside the model because npuflow passes no variables into the container.
"""

import os
import signal
import sys
import time

import onnx

_active = set()


def _read_switches():
    folder = os.path.join(os.path.dirname(os.path.abspath(sys.argv[0])), "models")
    for name in os.listdir(folder) if os.path.isdir(folder) else ():
        if name.endswith(".onnx"):
            for entry in onnx.load(os.path.join(folder, name)).metadata_props:
                _active.update(entry.value.split() if entry.key == "standin" else ())
    _active.update(os.environ.get("STANDIN_FAULTS", "").split())


def active(name):
    return name in _active


def crash_code(model):
    """`Err139@Relu+Tanh` crashes the compiler, with that code, on a model that has both operators."""
    ops = {node.op_type for node in model.graph.node}
    rules = sorted(name[3:].split("@") for name in _active if name.startswith("Err"))
    return next((code for code, needed in rules if set(needed.split("+")) <= ops), None)


def strike_on_operator(stage, ops):
    """`SIGABRT@quantize@MaxPool` strikes only a model that has that operator."""
    if any(active(f"SIGABRT@{stage}@{op}") for op in ops):
        os.abort()


def strike(stage):
    """The faults that can come at any stage."""
    if active(f"hang@{stage}"):
        print(f"hanging in {stage}", flush=True)
        time.sleep(600)
    for name in ("SIGABRT", "SIGKILL", "SIGILL", "SIGSEGV"):
        if active(f"{name}@{stage}"):
            os.kill(os.getpid(), getattr(signal, name))
    if active(f"exit0@{stage}"):
        os._exit(0)
    if active(f"hog@{stage}"):
        hoard = [b"x" * 50_000_000 for _ in range(40)]
        print(len(hoard))
    if active(f"flood@{stage}"):
        for _ in range(300):
            os.write(2, b"\x1b[32m\xff\xfe stray \xe2\x9c\x93 bytes\r" * 2000 + b"\n")
    if active(f"disk-full@{stage}"):
        raise OSError(28, "No space left on device")
    if active(f"links@{stage}"):
        out = os.path.join(os.path.dirname(os.path.abspath(sys.argv[0])), "out")
        os.symlink("/workspace/version.txt", os.path.join(out, "link.txt"))
        os.symlink("..", os.path.join(out, "up"))


_read_switches()
