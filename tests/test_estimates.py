import csv
import statistics

import pytest
from scipy.stats import spearmanr

import npuflow
from npuflow.chips import CHIPS
from npuflow.chips.fit import fit_of
from npuflow.review.totals import cost_by_origin
from tests.support import save

LOGGED = [("yolov5s", "kdp720", "yolov5s-720-v0.25.1"), ("yolov8n_c10", "kdp530", "yolov8n-530-v0.32.1")]
# The sums of the sizes in these logs, for the networks of the same name.
MEMORY_ON_520 = {"tiny_yolov3": 11_853_708, "resnet50": 28_733_200}


@pytest.mark.parametrize("name", ["inception_v3", "mobilenet_v2", "resnet50", "tiny_yolov3", "yolov3"])
def test_published_fps_and_cpu_nodes(name, reference, shared):
    runs = {run.target: run for run in npuflow.check(reference(name), "all").runs}
    rows = [row for row in csv.DictReader((shared / "models/fps.csv").read_text().splitlines()) if row["model"] == name]
    assert len(rows) == 5
    for row in rows:
        run = runs[row["target"]]
        assert bool(run.cpu_nodes) == (row["has_cpu_nodes"] == "yes")
        # The stated range comes from these very networks, so it would widen to fit any error. This limit is fixed.
        error = abs(run.performance.fps / float(row["fps"]) - 1)
        assert error <= 0.15
        assert run.performance.fps_high / run.performance.fps_low <= 1.6
        # A fit does better on a network that it saw. If it does not, the stored errors are another time model's.
        assert error <= abs(fit_of(CHIPS[row["target"]]).left_out_errors[name]) + 0.01
    if name in MEMORY_ON_520:
        assert runs["kdp520"].memory.ddr_bytes == pytest.approx(MEMORY_ON_520[name], rel=0.25)


@pytest.mark.parametrize(("name", "target", "log"), LOGGED)
def test_time_ranking_and_memory_follow_the_logs(name, target, log, reference, shared):
    ours, real = (
        npuflow.check(reference(name), target),
        npuflow.read_report(shared / "logs" / log, model=reference(name)),
    )
    assert ours.performance.fps == pytest.approx(real.stages[0].fps, rel=0.1)
    assert ours.memory.ddr_bytes == pytest.approx(real.memory.ddr_bytes, rel=0.25)
    estimated, logged = cost_by_origin(ours), cost_by_origin(real)
    timed = [origin for origin in estimated if logged.get(origin)]
    assert len(timed) >= 200
    assert spearmanr([estimated[origin] for origin in timed], [logged[origin] for origin in timed]).statistic >= 0.9
    assert sum(estimated.values()) == pytest.approx(ours.performance.latency_ms)
    assert {layer.bound for layer in ours.layers} >= {"compute", "memory"}


def test_left_out_errors_meet_the_target(shared):
    """The errors are stored ones. The test of the published figures holds them to what the code computes."""
    rows = csv.DictReader((shared / "models/fps.csv").read_text().splitlines())
    stored = {(name, chip.name) for chip in CHIPS.values() for name in fit_of(chip).left_out_errors}
    assert stored == {(row["model"], row["target"]) for row in rows}
    errors = [abs(error) for chip in CHIPS.values() for error in fit_of(chip).left_out_errors.values()]
    assert statistics.median(errors) <= 0.1
    assert sum(error <= 0.3 for error in errors) >= 0.9 * len(errors)


def test_stride_two_saves_cycles_on_530_but_not_on_720():
    def cycles(stride, target):
        model = save(
            f"y = Conv<strides=[{stride},{stride}], pads=[1,1,1,1]>(x, w)", "float[1,32,64,64] x", w=(32, 32, 3, 3)
        )
        return npuflow.check(model, target).layers[0].cycles

    assert cycles(2, 720) == pytest.approx(cycles(1, 720), rel=0.01)
    assert cycles(2, 530) == pytest.approx(cycles(1, 530) / 4, rel=0.01)


def test_only_tensors_too_large_for_the_chip_go_through_memory():
    def middle(side):
        body = "a = Conv<pads=[1,1,1,1]>(x, w) b = Conv<pads=[1,1,1,1]>(a, w) y = Conv<pads=[1,1,1,1]>(b, w)"
        layer = npuflow.check(save(body, f"float[1,32,{side},{side}] x", w=(32, 32, 3, 3)), 720).layers[1]
        return layer.read_bytes, layer.write_bytes

    assert middle(32) == (0, 0)
    assert middle(256) == (32 * 256 * 256,) * 2


def test_wider_precisions_are_slower(example):
    speeds = [
        npuflow.check(example / "detector.onnx", 720, precision=mode).performance.fps
        for mode in ("int8", "mix-light", "int16")
    ]
    assert speeds == sorted(speeds, reverse=True)
    assert speeds[0] > 2 * speeds[-1]


def test_advice_is_the_estimate_for_the_changed_graph(reference):
    report = npuflow.check(reference("yolov5s"), 720)
    advice = {item.id: item for item in report.advice}
    assert advice["cut"].fps == npuflow.check(reference("yolov5s"), 720, cut="auto").performance.fps
    assert advice["other-chip"].fps == npuflow.check(reference("yolov5s"), 730, cut="auto").performance.fps
    assert advice["leaky-relu"].needs_retraining
    assert min(advice["leaky-relu"].fps, advice["smaller-input"].fps) > advice["cut"].fps > report.performance.fps


def test_advice_keeps_the_precision(example):
    wide = {"wide_nodes": ["body_Conv", "body_Conv_2"]}
    advice = {item.id: item for item in npuflow.check(example / "detector.onnx", 730, **wide).advice}
    smaller = npuflow.check(example / "detector.onnx", 730, cut="auto").advice[-1]
    assert (smaller.id, advice["smaller-input"].fps < 0.9 * smaller.fps) == ("smaller-input", True)
