"""`verify --against`, for files whose making we know nothing of."""

import threading

import numpy as np
import onnx
import pytest

from modelport import InputError, UnverifiedError, convert, verify
from modelport.testing import assert_parity
from tests.support.graphs import noise
from tests.support.models import CAFFE, FROZEN, save_convnet

VECTOR = "(float[N,8] x) => (float[N,8] y)"


def test_ports_of_other_names_are_paired_by_shape(model):
    source = model("(float[N,2] a, float[N,3] b) => (float[N,5] y)", "y = Concat<axis=1>(a, b)")
    target = model("(float[N,3] p, float[N,2] q) => (float[N,5] r)", "r = Concat<axis=1>(q, p)")
    verdict = verify(source, target).parity
    assert verdict.passed and verdict.notes[0] == "The source's 'a' was taken to be the target's 'q'."


@pytest.mark.parametrize(
    ("signature", "body", "failure"),
    [
        ("(float[N,8] x, float[N,8] more) => (float[N,8] y)", "y = Add(x, more)", "needs the input 'more'"),
        ("(float[N,8] x) => (float[N,8] a, float[N,8] b)", "a = Relu(x) b = Neg(x)", "has no output 'y'"),
        ("(float[N,9] x) => (float[N,9] y)", "y = Relu(x)", "is [-1, 8] in the source but [-1, 9] in the target"),
    ],
)
def test_other_ports_are_a_difference(model, signature, body, failure):
    report = verify(model(VECTOR, "y = Relu(x)"), model(signature, body))
    assert report.exit_code == 1 and failure in report.parity.failure


def test_an_inner_tensor_stands_for_an_output_only_if_the_source_is_cut(model):
    longer = model("(float[N,8] x) => (float[N,8] z)", "y = Relu(x) z = Neg(y)")
    assert not verify(model(VECTOR, "y = Relu(x)"), longer).ok
    assert verify(longer, longer, outputs="y").ok


def test_sizes_that_the_target_fixes_are_used_and_noted(model):
    verdict = verify(model(VECTOR, "y = Relu(x)"), model("(float[5,8] x) => (float[5,8] y)", "y = Relu(x)")).parity
    assert verdict.passed and verdict.notes == ["The target takes 'x' only as [5, 8]."]


def test_a_name_that_another_tool_gave_to_another_tensor_is_no_alarm(model):
    weights = {"w": noise(8, 8), "half": 0.5, "two": 2.0}
    source = model(VECTOR, "t = MatMul(x, w) s = Mul(t, two) y = Softmax(s)", **weights)
    target = model(VECTOR, "s = MatMul(x, w) t = Mul(s, two) y = Softmax(t)", **weights)
    assert verify(source, target).ok


@pytest.mark.parametrize(("name", "options"), [("m.onnx", {"channels_first": True}), ("m.caffemodel", {})])
def test_an_nchw_file_is_compared_with_its_nhwc_source(tmp_path, name, options):
    pytest.importorskip("tensorflow")
    written = convert(FROZEN, tmp_path / name, verify=False, **options).written
    verdict = verify(FROZEN, written).parity
    assert verdict.passed and "in another layout" in verdict.notes[-1]


def test_a_lost_transpose_is_not_taken_for_another_layout(model):
    signature = "(float[N,4,4,4] x) => (float[N,4,4,4] y)"
    assert not verify(model(signature, "y = Transpose<perm=[0,2,3,1]>(x)"), model(signature, "y = Identity(x)")).ok


def test_preprocessing_must_be_named_again(tmp_path):
    convert(CAFFE, path := tmp_path / "m.onnx", mean=0.5, scale=2)
    assert verify(CAFFE, path, mean=0.5, scale=2).ok and not verify(CAFFE, path).ok


def test_a_source_that_cannot_be_converted_is_still_run(model):
    source = model(VECTOR, "y = Neg(x)")
    proto = onnx.load(source)
    proto.graph.node[0].CopyFrom(onnx.helper.make_node("Gelu", ["x"], ["y"], domain="com.microsoft"))
    proto.opset_import.add(domain="com.microsoft", version=1)
    onnx.save(proto, source)
    assert verify(source, model(VECTOR, "y = Gelu(x)", opset=20)).ok
    assert not verify(source, model(VECTOR, "y = Relu(x)")).ok


def test_an_old_source_is_upgraded_and_the_verdict_says_so(model):
    source = model(VECTOR, "y = Add<broadcast=1>(x, b)", opset=4, b=noise(8))
    verdict = verify(source, model(VECTOR, "y = Add(x, b)", b=noise(8))).parity
    assert verdict.passed and "upgraded from opset 4" in verdict.reference


def test_a_file_that_does_not_load_by_default_is_no_pass(model):
    source = model(VECTOR, "y = Relu(x)")
    target = model(f"{VECTOR} <int64[N,8] t>", "t = Relu(x) y = Identity(t)")
    assert "default settings" in verify(source, target).parity.failure
    proto = onnx.load(source)
    proto.ir_version = 99
    onnx.save(proto, target)
    with pytest.raises(UnverifiedError, match="cannot run it"):
        verify(source, target)


def test_a_file_that_the_optimizer_breaks_is_no_pass(model, monkeypatch):
    from modelport.formats.onnx.runner import OnnxRunner

    monkeypatch.setattr(OnnxRunner, "run_optimized", lambda _, feeds, fetch: {"y": feeds["x"]})
    path = model(VECTOR, "y = Relu(x)")
    assert "with the optimizer on" in verify(path, path).parity.failure


@pytest.mark.parametrize("external", [False, True])
def test_weights_are_tapped_where_they_lie(model, tmp_path, external):
    paths = [
        model("(float[N,64] x) => (float[N,64] y)", "t = MatMul(x, w) y = Relu(t)", w=w) for w in (noise(64, 64),) * 2
    ]
    proto = onnx.load(paths[1])
    proto.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(noise(64, 64).T, "w"))
    onnx.save(proto, paths[1], save_as_external_data=external, location="weights.data")
    (link := tmp_path / "link.onnx").symlink_to(paths[1])
    assert verify(link, paths[1]).ok
    assert verify(paths[0], paths[1]).parity.fault.target.name == "t"


def test_a_run_that_never_ends_times_out_and_is_stopped(model):
    body = """y = Loop<body = step (int64 i, bool on, float[N,8] a) => (bool still, float[N,8] b) {
        still = Identity(on) b = Neg(a) }>(forever, yes, x)"""
    endless = model(VECTOR, body, forever=2**62, yes=True)
    before = set(threading.enumerate())
    with pytest.raises(UnverifiedError, match=r"timed out after 0\.5 s"):
        verify(model(VECTOR, "y = Neg(x)"), endless, timeout=0.5)
    for thread in set(threading.enumerate()) - before:
        thread.join()


def test_a_timeout_that_is_not_reached_changes_nothing(model):
    path = model(VECTOR, "y = Neg(x)")
    assert verify(path, path, timeout=600).parity == verify(path, path).parity
    with pytest.raises(InputError, match="does not fit"):
        verify(path, path, timeout=600, data=np.ones((2, 7)))


def test_assert_parity_fails_with_the_report(tmp_path, model):
    right, wrong = save_convnet(tmp_path / "right.onnx"), save_convnet(tmp_path / "wrong.onnx", flipped=True)
    assert assert_parity(right, right).parity.passed
    with pytest.raises(AssertionError, match=r"Fault +at features \(Conv\)"):
        assert_parity(right, wrong)
    with pytest.raises(AssertionError, match="constant"):
        assert_parity(*[model(VECTOR, "y = Sub(x, x)")] * 2)


def test_the_tensor_before_a_softmax_is_found_whatever_its_name(model):
    source, right, wrong = (
        model(VECTOR, f"{a} = Tanh(x) {b} = Gemm({a}, w, bias) y = Softmax({b})", w=w, bias=np.eye(8)[0] * 1e4)
        for a, b, w in (("a", "b", noise(8, 8)), ("c", "d", noise(8, 8)), ("c", "d", noise(8, 8).T))
    )
    assert verify(source, right).ok and verify(source, wrong).parity.fault.target.name == "d"


def test_a_softmax_over_rearranged_values_is_no_alarm(model):
    signature, numbers = "(float[1,3,4,5] x) => (float[1,3,4,5] y)", {"rows": [20, 3], "image": [1, 4, 5, 3]}
    body = """u = Neg(x) a = Transpose<perm=[0,2,3,1]>(u) t = Reshape(a, rows) s = Softmax(t) b = Reshape(s, image)
        y = Transpose<perm=[0,3,1,2]>(b)"""
    assert verify(model(signature, "t = Neg(x) y = Softmax<axis=1>(t)"), model(signature, body, **numbers)).ok
