"""A costly model is tried on two examples only. Each must count, in a batch and alone."""

import pytest

from modelport import convert, record, verify
from modelport.parity.inputs import costly
from tests.support.graphs import noise

IMAGE, KERNEL = "(float[N,3,160,160] x) => (float[N,2,160,160] y)", noise(2, 3, 1, 1)
BATCH_LESS_ONE = "s = Shape<end=1>(x) n = Cast<to=1>(s) k = Sub(n, one)"


@pytest.fixture(autouse=True)
def all_are_costly(monkeypatch):
    monkeypatch.setattr(costly, "_COSTLY_PRODUCTS", 1000)


def biased(model, bias, signature=IMAGE):
    """Beside values of 0..255, a slightly wrong bias would drown."""
    return model(signature, "y = Conv(x, w, b)", w=KERNEL, b=[1.0, bias])


def shapes_tried(result):
    assert result.ok
    return [label.partition(" [")[2] for label in result.parity.inputs]


def test_one_batch_holds_both_examples(model, tmp_path):
    right = biased(model, 1.0)
    assert shapes_tried(verify(right, right, report=tmp_path / "right.html")) == ["2, 3, 160, 160]"] * 2
    assert verify(right, biased(model, 1.005), report=tmp_path / "wrong.html").parity.fault.target.name == "y"


def test_zeros_of_the_batchs_size_keep_the_examples_apart(model):
    path = model(IMAGE, "c = Conv(x, w) s = Shape(c) z = Expand(zero, s) y = Max(c, z)", w=KERNEL, zero=0.0)
    assert shapes_tried(verify(path, path))[:2] == ["2, 3, 160, 160]"] * 2


@pytest.mark.parametrize(
    "body",
    [
        "c = Conv(x, w) m = ReduceMean<axes=[0]>(c) y = Max(c, m)",  # right only in a batch of one
        "c = Conv(x, w) y = Slice(c, last, before, zero, last)",  # so is a reversed batch
        f"c = Conv(x, w) {BATCH_LESS_ONE} y = Mul(c, k)",  # right only in a batch of two
    ],
)
def test_the_target_must_be_right_in_a_batch_and_alone(model, body):
    numbers = {"w": KERNEL, "one": [1.0], "zero": [0], "last": [-1], "before": [-(2**62)]}
    assert not verify(model(IMAGE, "y = Conv(x, w)", w=KERNEL), model(IMAGE, body, opset=17, **numbers)).ok


def test_a_step_function_does_not_hide_a_fault_in_a_batch_of_one(model):
    right = model(IMAGE, "c = Conv(x, w) y = Floor(c)", w=KERNEL)
    wrong = model(IMAGE, f"c = Conv(x, w) {BATCH_LESS_ONE} m = Mul(c, k) y = Floor(m)", w=KERNEL, one=[1.0])
    assert not verify(right, wrong).ok


def test_a_written_module_is_run_on_a_batch_of_one(model, tmp_path):
    pytest.importorskip("torch")
    tried = shapes_tried(convert(biased(model, 1.0), tmp_path / "model.py"))
    assert tried == ["1, 3, 160, 160]", "2, 3, 160, 160]"]


def test_a_source_may_depend_on_the_size_of_its_batch(model):
    source = model(IMAGE, f"c = Conv(x, w) {BATCH_LESS_ONE} y = Add(c, k)", w=KERNEL, one=[1.0])
    assert verify(source, source).ok


def test_a_record_holds_the_small_values_alone_and_the_batch(model, tmp_path):
    record(biased(model, 1.0), tmp_path / "record.npz")
    tried = shapes_tried(verify(biased(model, 1.0), expect=tmp_path / "record.npz"))
    assert tried == ["1, 3, 160, 160]", "2, 3, 160, 160]"]
    assert not verify(biased(model, 1.005), expect=tmp_path / "record.npz").ok


def test_a_target_may_fix_the_batch(model):
    source, fixed = biased(model, 1.0), IMAGE.replace("N", "1")
    assert verify(source, biased(model, 1.0, fixed)).ok
    assert not verify(source, biased(model, 1.005, fixed)).ok


def test_a_target_may_have_another_layout(model):
    signature = "(float[N,160,160,3] x) => (float[N,160,160,2] y)"
    body = "t = Transpose<perm=[0,3,1,2]>(x) c = Conv(t, w, b) y = Transpose<perm=[0,2,3,1]>(c)"
    right, wrong = (model(signature, body, w=KERNEL, b=[1.0, bias]) for bias in (1.0, 1.005))
    assert verify(biased(model, 1.0), right).ok
    assert not verify(biased(model, 1.0), wrong).ok


def test_a_caffe_target_is_judged_on_the_small_values_too(model, tmp_path):
    assert convert(biased(model, 1.0), tmp_path / "net.caffemodel").parity.passed
    assert not verify(biased(model, 1.005), [tmp_path / "net.prototxt", tmp_path / "net.caffemodel"]).ok
