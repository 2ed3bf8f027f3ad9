"""Output folders and the cache."""

import hashlib
import os
import resource
import shutil
from pathlib import Path

import onnx
import pytest

import npuflow
from npuflow.store import output
from npuflow.store.cache import Cache
from tests.support import cli, cli_json, finding, ids, small_net, snapshot


def simulate(model="net.onnx", out="out", **options):
    return npuflow.compile(model, 720, out, backend="simulator", **options)


def test_a_failure_leaves_an_earlier_good_run_whole(in_place):
    npuflow.compile(small_net(), 720, "out")
    good = snapshot("out")
    failed = npuflow.compile(small_net(faults="four-keys"), 720, "out")
    assert good.items() <= snapshot("out").items()
    assert ("nef" in failed.artifacts, failed.artifacts["log"]) == (False, "failed/toolchain.log")
    assert npuflow.read_report("out/failed").status == "failed"
    npuflow.compile(small_net(), 720, "out")
    assert not Path("out/failed").exists()


def test_an_earlier_nef_cannot_pass_for_this_runs(in_place):
    npuflow.compile(small_net(), 720, "out")
    Path("out/notes.txt").write_text("mine")
    assert "earlier-nef" in ids(simulate())
    assert {path.name for path in Path("out").glob("[!.]*")} == {
        "net.prepared.onnx",
        "net.simulated.onnx",
        "report.json",
        "report.html",
        "net.model.json",
        "notes.txt",
        "models_720.nef.old",
    }


def test_files_that_we_did_not_write_are_kept():
    Path("out").mkdir()
    for name in ("report.json", "models_720.nef"):
        Path("out", name).write_text("mine")
    assert "foreign-nef" in ids(simulate(small_net()))
    assert Path("out/report.json.bak").read_text() == Path("out/models_720.nef").read_text() == "mine"


@pytest.mark.parametrize("survives", range(5))
def test_a_run_killed_while_publishing_is_finished_by_the_next(survives, monkeypatch):
    simulate(small_net("old.onnx"))
    moved = []

    def dying(source, target):
        if len(moved) == survives:
            raise SystemExit
        moved.append(os.rename(source, target))

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(output.os, "replace", dying)
        patch.setattr(output.OutputFolder, "__exit__", output.LockedFolder.__exit__)
        simulate(small_net(), cache=False)
    assert not Path("out/report.json").exists() or npuflow.read_report("out").name == "net"
    with output.OutputFolder(Path("out")):
        pass
    report = npuflow.read_report("out")
    assert {path.name for path in Path("out").glob("[!.]*")} == set(report.artifacts.values())
    assert report.name == "net"


def test_a_full_disk_loses_nothing():
    simulate(small_net())
    good = snapshot("out")
    done = cli(
        "compile", small_net(size=256), "-t", "720", "--out", "out", code=2,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000)),
    )  # fmt: skip
    assert "Free some disk space" in done.stderr
    assert snapshot("out") == good


def test_an_unwritable_folder(unprivileged):
    Path("locked").mkdir(mode=0o555)
    for out in ("locked", "locked/inside", "net.onnx"):
        done = unprivileged("compile", small_net(), "-t", "720", "--out", out)
        assert (done.returncode, f"Cannot write to the output folder {out}" in done.stderr) == (2, True)


def test_the_cache_goes_by_content(example, few_pictures):
    shutil.copytree(few_pictures, "a/images")
    shutil.copy(example / "detector.onnx", "a")
    first = simulate("a/detector.onnx", calib="a/images", max_samples=2)
    Path("a").rename("b")
    again = simulate("b/detector.onnx", "again", calib="b/images", max_samples=2)
    assert (first.provenance.cached, again.provenance.cached, again.snr_db) == (False, True, first.snr_db)
    assert "compile b/detector.onnx" in finding(again, "cpu-fallback").fix
    assert not simulate("b/detector.onnx", calib="b/images", max_samples=3).provenance.cached
    shutil.copy("b/images/000.jpg", "b/images/001.jpg")
    assert not simulate("b/detector.onnx", calib="b/images", max_samples=2).provenance.cached


def test_a_changed_side_file_is_a_miss():
    onnx.save(onnx.load(small_net()), "net.onnx", save_as_external_data=True, location="net.data", size_threshold=0)
    simulate()
    assert simulate().provenance.cached
    Path("net.data").write_bytes(bytes(4) + Path("net.data").read_bytes()[4:])
    assert not simulate().provenance.cached


def test_another_toolchain_is_a_miss(doubles_python, tmp_path):
    other = tmp_path / "python"
    original = doubles_python.read_text()
    doubles = original.split('"')[1]
    shutil.copytree(doubles, "newer")
    with open("newer/ktc/faults.py", "a") as file:
        file.write("# a new release\n")
    other.write_text(original.replace(doubles, str(tmp_path / "newer")))
    other.chmod(0o755)
    cached = [
        npuflow.compile(small_net(), 720, "out", toolchain_python=python).provenance.cached
        for python in (doubles_python, doubles_python, other)
    ]
    assert cached == [False, True, False]


@pytest.mark.parametrize("name", ["entry.json", "files/net.simulated.onnx", "files/report.json"])
def test_a_damaged_entry_is_rebuilt(name):
    simulate(small_net())
    good = Path("out/net.simulated.onnx").read_bytes()
    next(Path("cache/v1/entries").iterdir()).joinpath(name).write_text("{}")
    assert not simulate().provenance.cached
    assert Path("out/net.simulated.onnx").read_bytes() == good
    assert simulate().provenance.cached


def test_a_changed_output_is_restored_from_the_cache():
    checksum = simulate(small_net()).checksums["simulated"]
    Path("out/net.simulated.onnx").write_text("spoilt")
    for _ in range(2):
        assert simulate().provenance.cached
        assert hashlib.sha256(Path("out/net.simulated.onnx").read_bytes()).hexdigest() == checksum
    assert Path("out/net.simulated.onnx").stat().st_nlink == 1


def test_a_cache_that_cannot_be_written_costs_nothing():
    Path("cache").write_text("a file")
    assert simulate(small_net()).status == "simulated"


def test_pruning_drops_the_least_recently_used_and_spares_entries_in_use():
    for seed in (1, 2, 3, 1):
        simulate(small_net(), seed=seed)
    oldest, middle, newest = cli_json("cache")["entries"]
    pruned = cli_json("cache", "prune", "--max-size", middle["size_bytes"] + newest["size_bytes"])
    assert pruned["removed"] == [oldest]
    with Cache().lock(newest["key"]):
        assert cli_json("cache", "clear")["entries"] == [newest]
    assert simulate(seed=1).provenance.cached
