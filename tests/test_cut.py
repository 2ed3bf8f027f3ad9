import onnx
import pytest

import npuflow
from tests.support import assert_same_results, finding, ids, ops_of, save


def test_yolov5s_is_cut_at_its_three_head_convolutions(reference):
    report = npuflow.prepare(reference("yolov5s"), 720, "out", cut="auto")
    model, tail = (onnx.load(f"out/{report.artifacts[role]}").graph for role in ("model", "tail"))
    outputs = [value.name for value in model.output]
    assert [node.name for node in model.node if node.output[0] in outputs] == ["Conv_198", "Conv_217", "Conv_236"]
    assert [value.name for value in tail.input] == outputs
    assert (report.cut.before.cpu_nodes, report.cut.after.cpu_nodes) == (36, 0)
    assert report.cut.before.ddr_bytes > report.memory.limit_bytes > report.cut.after.ddr_bytes
    assert report.cut.after.fps > report.cut.before.fps
    assert_same_results(reference("yolov5s"), report)


@pytest.mark.parametrize(
    ("name", "target", "count"), [("yolov8n_c10", 730, 6), ("yolov8n_seg", 720, 10), ("lraspp_mobilenet_v3", 720, 2)]
)
def test_other_heads(name, target, count, reference):
    report = npuflow.prepare(reference(name), target, "out", cut="auto")
    assert (len(report.cut.tensors), report.cpu_nodes, "shared-range" in ids(report)) == (count, [], False)
    assert [value.name for value in onnx.load(f"out/{report.artifacts['tail']}").graph.input] == report.cut.tensors
    assert_same_results(reference(name), report)


def test_the_cut_does_not_depend_on_names(example):
    model = onnx.load(example / "detector.onnx")
    for node in model.graph.node:
        node.name = ""
    onnx.save(model, "nameless.onnx")
    assert npuflow.check("nameless.onnx", 720, cut="auto").preparation.outputs == {"head_Conv_out": [1, 24, 16, 16]}


def test_a_final_softmax_is_cut_only_on_request():
    model = save("c = Conv(x, w) r = Relu(c) p = GlobalAveragePool(r) f = Flatten(p) y = Softmax(f)", w=(8, 8, 3, 3))
    assert "tail" not in npuflow.prepare(model, 520, "out").artifacts
    report = npuflow.prepare(model, 520, "out", cut="auto")
    assert (ops_of("out/model.tail.onnx"), report.cpu_nodes) == (["Flatten", "Softmax"], [])


def test_a_cpu_node_in_mid_network_is_explained():
    report = npuflow.prepare(
        save("a = Conv(x, w) [odd] b = Sin(a) y = Conv(b, w)", w=(8, 8, 1, 1)), 720, "out", cut="auto"
    )
    assert report.cut is None
    assert "odd is in mid-network, with 50% of the MACs after it" in finding(report, "cpu-fallback").fix


def test_a_named_cut_takes_along_what_else_crosses():
    model = save("first = Conv(x, w) second = Sin(first) s = Add(second, first) y = Add(s, x)", w=(8, 8, 1, 1))
    report = npuflow.prepare(model, 720, "out", cut="second")
    assert report.cut.tensors == ["second", "first"]
    assert_same_results(model, report)
    with pytest.raises(npuflow.InputError, match="Did you mean 'second'"):
        npuflow.prepare(model, 720, "out", cut="secnod")


@pytest.mark.parametrize(("channels", "is_cut"), [(1, True), (2, False)])
def test_the_host_gets_at_most_2_percent_of_the_work(channels, is_cut):
    """Each channel of the last convolution is about 1.5% of the work."""
    model = save(
        "a = Conv(x, w) b = Softplus(a) y = Conv(b, v, bias)",
        "float[1,64,8,8] x",
        w=(64, 64, 1, 1),
        v=(channels, 64, 1, 1),
        bias=[0.5] * channels,
    )
    report = npuflow.check(model, 720, cut="auto")
    assert (report.cut is not None, not report.cpu_nodes) == (is_cut, is_cut)
