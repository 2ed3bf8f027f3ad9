"""Run the example's commands with this Python and the simulator. It needs no test tools and no container engine."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import chdir, suppress
from pathlib import Path

from npuflow.basics.child_process import ChildDiedError, ChildProcess
from npuflow.basics.text import command

AWKWARD_WORDS = ["my model.onnx", "d*", "a&b", "C:\\my data\\", "%PATH%", "1,2", "it's", "(x)^|<y>"]


def npuflow(*words, code=0):
    done = subprocess.run([sys.executable, "-m", "npuflow", *words], capture_output=True, stdin=subprocess.DEVNULL)
    errors = done.stderr.decode(errors="replace")
    assert done.returncode == code and "Traceback" not in errors, f"{words} gave {done.returncode}:\n{errors}"
    print("ok: npuflow", ascii(words), flush=True)
    return done.stdout


def check_commands():
    npuflow("--help")
    npuflow("compile", "--help")
    npuflow("inspect", code=2)
    npuflow("example")
    home = Path(shutil.move("npuflow-example", "my 模型"))
    model = str(home / "detector.onnx")
    npuflow("check", model, "--target", "kdp720", "--cut", "auto")
    settings = ["--calib", str(home / "images"), "--cut", "auto", "--backend", "simulator"]
    npuflow("compile", model, "--target", "kdp720", *settings, "--out", "out")
    npuflow("run", "out", str(home / ("pict*.jpg" if os.name == "nt" else "picture.jpg")), "--out", "drawn")
    assert list(Path("drawn").glob("*.jpg"))
    npuflow("report", "out", "--markdown", "report.md")
    # The folder `drawn` matches the pattern, which must reach npuflow as it is.
    jobs = json.loads(npuflow("build", str(home / "nightly.yaml"), "--only", "d*", "--json"))["jobs"]
    statuses = [job["status"] for job in jobs]
    assert statuses == ["simulated", "simulated"], statuses


def check_quoting():
    Path("words.py").write_text("import json, sys; print(json.dumps(sys.argv[1:]))")
    line = command(sys.executable, "words.py", *AWKWARD_WORDS)
    arrived = json.loads(subprocess.run(line, shell=True, capture_output=True, check=True).stdout)
    assert arrived == AWKWARD_WORDS, arrived
    print("ok: the shell reads a suggested command")


def job_that_cleans_up(marker):
    """Like a job with a container, it waits in short steps and has something to remove."""
    try:
        Path(marker).touch()
        while True:
            time.sleep(0.05)
    finally:
        time.sleep(0.3)
        Path(marker).unlink()


def check_clean_up():
    marker = Path("running").absolute()
    child = ChildProcess(grace_seconds=20)
    child.call("site:addsitedir", str(Path(__file__).parent))

    def call():
        with suppress(ChildDiedError):
            child.call("smoke:job_that_cleans_up", str(marker))

    caller = threading.Thread(target=call)
    caller.start()
    while caller.is_alive() and not marker.exists():
        time.sleep(0.05)
    started = marker.exists()
    child.stop()
    assert started and not marker.exists()
    print("ok: a stopped job cleans up")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, chdir(folder):
        os.environ["NPUFLOW_CACHE_DIR"] = str(Path(folder, "cache"))
        check_clean_up()
        check_commands()
        check_quoting()
