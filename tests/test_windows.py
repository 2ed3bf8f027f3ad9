"""What differs on Windows, as far as Linux can show it. scripts/wine-smoke runs a Windows Python."""

import os
import pickle
import subprocess
import sys
import time
from concurrent.futures import Future
from pathlib import Path, PureWindowsPath

import pytest

from npuflow.basics import child_process, parallel, text
from npuflow.chips import CHIPS
from npuflow.cli.app import make_app
from npuflow.cli.wildcards import expand_file_names
from npuflow.nightly import cluster
from npuflow.nightly.portable import to_portable
from npuflow.request.models import make_request
from npuflow.store.input_log import InputLog
from tests.support import ROOT, small_net


@pytest.mark.parametrize(
    ("word", "quoted"),
    [
        (r"C:\models\模型.onnx", r"C:\models\模型.onnx"),
        ("my model.onnx", '"my model.onnx"'),
        ("a&b", '"a&b"'),
        ("", '""'),
        ("C:\\my data\\", '"C:\\my data\\\\"'),
        ('a"&b', '"a""&b"'),
        ("a%PATH%b", '"a"%"PATH"%"b"'),
    ],
)
def test_a_suggested_command_is_quoted_for_cmd(monkeypatch, word, quoted):
    monkeypatch.setattr(text, "is_windows", lambda: True)
    assert text.command("npuflow", word) == f"npuflow {quoted}"


def test_a_variable_is_set_in_the_shells_own_way(monkeypatch):
    assert text.set_variable("A", "b") == "export A=b"
    monkeypatch.setattr(text, "is_windows", lambda: True)
    assert text.set_variable("A", "b c") == 'set "A=b c"'


def test_patterns_name_files_unless_they_are_a_flags_value():
    for name in ("d[1].jpg", "d2.jpg"):
        Path(name).touch()
    building = ["build", "nightly.yaml", "--only", "d*", "--only=d*"]
    assert expand_file_names(make_app(), building) == building
    running = expand_file_names(make_app(), ["run", "~", "--json", "d*.jpg", "d[1].*", "none*"])
    assert running == ["run", str(Path.home()), "--json", "d2.jpg", "d[1].jpg", "d[1].jpg", "none*"]


def test_a_windows_path_arrives_as_a_local_one():
    assert pickle.loads(to_portable({"calib": [PureWindowsPath(r"0\calib\1")]})) == {"calib": [Path("0/calib/1")]}


def test_a_parcel_names_no_systems_path_class():
    small_net("a.onnx")
    parcel = cluster._pack(make_request(["a.onnx"], CHIPS["kdp720"], {}), InputLog())
    assert b"PosixPath" not in parcel.request
    assert pickle.loads(parcel.request).models[0].source.path.as_posix() in parcel.files


def test_jobs_are_awaited_in_short_steps(monkeypatch):
    slow = Future()
    quick = Future()
    quick.set_result(None)
    waits = []
    wait = parallel.wait

    def finish_on_the_third_wait(futures, timeout, until):
        waits.append(timeout)
        if len(waits) == 3:
            slow.set_result(None)
        return wait(futures, 0, until)

    monkeypatch.setattr(parallel, "wait", finish_on_the_third_wait)
    assert list(parallel.as_finished([slow, quick])) == [quick, slow]
    assert max(waits) < 1


def test_a_stopped_job_cleans_up_where_signals_kill_outright(monkeypatch):
    """Both processes take the Windows branch, and `terminate` and `os.kill` act as they do there."""
    as_on_windows = (
        "import os, npuflow.basics.child_process as module; module.is_windows = lambda: True; "
        "os.kill = lambda *_: os._exit(15); "
    )

    class WindowsProcess(subprocess.Popen):
        terminate = subprocess.Popen.kill

        def __init__(self, words, creationflags, **options):
            assert creationflags, "Ctrl-C would reach the job itself"
            super().__init__([as_on_windows + word if "serve()" in word else word for word in words], **options)

    monkeypatch.setattr(child_process, "is_windows", lambda: True)
    monkeypatch.setattr(subprocess, "Popen", WindowsProcess)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(ROOT), *sys.path]))
    monkeypatch.syspath_prepend(ROOT / "scripts")
    import smoke

    started = time.monotonic()
    smoke.check_clean_up()
    assert time.monotonic() - started < 15, "the job left only when its grace ran out"
