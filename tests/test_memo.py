"""An unchanged rebuild reads little, and still notices every file that changed."""

import html
import json
import os
import time
from pathlib import Path

import pytest

import npuflow
from npuflow.stages import sequence
from npuflow.store import digests, memo
from npuflow.store.cache import Cache, cache_dir
from npuflow.store.files import file_digest
from tests.support import small_net

pytestmark = pytest.mark.skipif(os.name != "posix", reason="Windows has no change time, so no digest is noted.")
_TICK = 0.05


@pytest.fixture
def hashed(monkeypatch):
    """The files that the memo reads."""
    paths = []
    monkeypatch.setattr(memo, "file_digest", lambda path: paths.append(path) or file_digest(path))
    return paths


def compile_net():
    time.sleep(_TICK)
    return npuflow.compile("net.onnx", target=720, backend="simulator", out="out")


@pytest.fixture
def model(hashed):
    """The prepared model of a result that has been rebuilt once."""
    small_net()
    compile_net()
    compile_net()
    return Path("out/net.prepared.onnx")


def write_config():
    small_net()
    config = {"targets": [720], "backend": "simulator", "models": [{"name": "net", "path": "net.onnx"}]}
    Path("build.yaml").write_text(json.dumps(config))


def damage(path):
    """The inode, the size and the modification time stay as they were."""
    before = path.stat()
    with path.open("r+b") as file:
        file.write(b"????")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_an_unchanged_rebuild_hashes_no_model_and_draws_no_page(model, hashed, monkeypatch):
    before = digests.signature(model), Path("out/report.html").read_bytes()
    assert hashed
    hashed.clear()
    monkeypatch.delattr(sequence, "report_page")
    assert compile_net().provenance.cached
    assert not hashed
    assert (digests.signature(model), Path("out/report.html").read_bytes()) == before
    assert not any(path.is_symlink() for path in Path("out").rglob("*"))


@pytest.mark.parametrize("harm", [damage, Path.unlink])
def test_a_harmed_output_is_put_right(model, harm):
    good = {path: path.read_bytes() for path in (model, Path("out/report.html"))}
    for path in good:
        harm(path)
    assert compile_net().provenance.cached
    assert {path: path.read_bytes() for path in good} == good


def test_a_damaged_entry_is_made_again(model):
    damage(next(cache_dir().rglob(model.name)))
    assert not compile_net().provenance.cached


def test_another_gate_gives_another_page(hashed):
    write_config()
    for least in (1e11, 1e11, 1e12):
        job = npuflow.build("build.yaml", gates={"min_fps": least}).jobs[0]
        assert next(gate.message for gate in job.gates if not gate.passed) in html.unescape(
            Path("dist", job.artifacts["html"]).read_text(encoding="utf-8")
        )


def test_a_failed_nightly_job_gets_real_files_beside_the_good_run(hashed):
    write_config()
    good = npuflow.build("build.yaml", gates={"fail_on": "never"}).jobs[0]
    failed = npuflow.build("build.yaml", gates={"min_fps": 1e12}).jobs[0]
    kept, aside = (Path("dist", job.dir, "net.prepared.onnx") for job in (good, failed))
    assert failed.cached
    assert aside.parent.name == "failed"
    assert not aside.is_symlink()
    assert aside.read_bytes() == kept.read_bytes()


def test_a_file_that_changed_lately_is_not_noted(monkeypatch):
    monkeypatch.setattr(digests, "_FINE_TICK_NS", 2 * 10**9)  # or a slow moment would let the file come to rest
    Path("file").write_text("fresh")
    assert Cache().memo.digest(Path("file")) == file_digest(Path("file"))
    assert not list(cache_dir().rglob("*.json"))


def test_the_first_rebuild_of_a_nightly_hashes_no_model_and_draws_no_page(hashed, monkeypatch):
    write_config()
    npuflow.build("build.yaml")
    hashed.clear()
    monkeypatch.delattr(sequence, "report_page")
    assert npuflow.build("build.yaml").jobs[0].cached
    assert not hashed
    model = Path("dist/net-kdp720/net.prepared.onnx")
    good = model.read_bytes()
    damage(model)
    npuflow.build("build.yaml")
    assert model.read_bytes() == good


@pytest.mark.parametrize(
    ("changed", "age", "noted"), [(7.25, 0.01, False), (7.25, 0.1, True), (7, 1.9, False), (7, 2.1, True)]
)
def test_a_file_is_noted_only_after_a_tick_of_its_file_system(changed, age, noted, monkeypatch):
    monkeypatch.setattr(digests, "signature", lambda _: (1, 2, 3, 4, round(changed * 1e9)))
    monkeypatch.setattr(time, "time_ns", lambda: round((changed + age) * 1e9))
    assert (digests.read_settled(Path("file"), str)[1] is not None) == noted


@pytest.mark.parametrize("change", [lambda text: text[:20], lambda text: "[]", lambda text: text.replace(" 1,", " 2,")])
def test_a_damaged_or_newer_note_is_passed_over(hashed, change):
    Path("file").write_text("text")
    time.sleep(_TICK)
    Cache().memo.digest(Path("file"))
    (note,) = cache_dir().rglob("*.json")
    note.write_text(change(note.read_text()))
    assert Cache().memo.digest(Path("file")) == file_digest(Path("file"))
    assert len(hashed) == 2
    Cache().prune(0)
    assert not note.exists()
