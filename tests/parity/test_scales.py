"""Small values beside large ones, types, and what is printed of an error that rounding explains."""

import numpy as np
import pytest

from modelport import UnverifiedError, record, verify
from modelport.parity.metric.parts import error_below_gaps
from modelport.parity.metric.tensor_error import error_of, is_uniform
from tests.support.graphs import noise

VECTOR = "(float[N,16] x) => (float[N,16] y)"
MATRIX = noise(16, 16)


@pytest.mark.parametrize("huge", [1, 8, 15])
@pytest.mark.parametrize("gain", [1e4, 1e7])
def test_columns_beside_huge_ones_count(model, huge, gain):
    gains, signs = np.where(np.arange(16) < huge, gain, 1), np.where(np.arange(16) < huge, 1, 1.1)
    source, wrong = (model(VECTOR, "t = MatMul(x, w) y = Neg(t)", w=MATRIX * gains * k) for k in (1, signs))
    verdict = verify(source, wrong).parity
    assert not verdict.passed and verdict.fault.source.name == "t"
    assert verify(source, model(VECTOR, "t = MatMul(x, w) y = Mul(t, k)", w=MATRIX, k=-gains * 1.0)).ok


@pytest.mark.parametrize("mask", [-1e4, -1e9, -3e38])
def test_values_beside_a_mask_count_wherever_it_falls(model, mask):
    body = "t = Tanh(x) l = MatMul(t, w) hidden = Less(x, zero) y = Where(hidden, mask, l)"
    source, wrong = (model(VECTOR, body, w=MATRIX * k, zero=0.0, mask=mask) for k in (1, 1.01))
    assert not verify(source, wrong, data=noise(64, 16)).ok


def test_a_constant_mask_does_not_make_an_output_look_constant(model):
    path = model(VECTOR, "t = MatMul(x, w) y = Add(t, k)", w=MATRIX, k=[0.0] * 15 + [-1e9])
    assert verify(path, path).ok


def detector(model, factor):
    body = """a = MatMul(x, wb) b = Sigmoid(a) boxes = Mul(b, pixels) c = Gemm(x, ws, bias) s = Sigmoid(c)
        scores = Mul(s, factor) y = Concat<axis=1>(boxes, scores)"""
    weights = {"wb": noise(16, 4) / 100, "ws": noise(16, 12) / 1e4, "bias": np.full(12, -3.0), "pixels": 4000.0}
    return model(VECTOR, body, factor=factor, **weights)


def test_scores_beside_boxes_count_live_and_in_a_record(model, tmp_path):
    source, wrong = detector(model, 1.0), detector(model, 0.95)
    assert verify(source, wrong).parity.fault.source.name == "scores"
    record(source, path := tmp_path / "record.npz")
    assert verify(source, expect=path).ok and not verify(wrong, expect=path).ok


def test_a_column_that_cancels_is_no_alarm_and_both_figures_are_given(model):
    third = np.where(np.arange(16) < 15, 0.1, 1 / 3 + 1e-7)
    source = model(VECTOR, "a = Div(x, three) b = Mul(x, k) y = Sub(a, b)", three=3.0, k=third)
    target = model(VECTOR, "y = Mul(x, k)", k=1 / 3 - third)
    report = verify(source, target)
    (y,) = report.parity.outputs
    assert report.ok and y.error > 1e-3 and y.beyond_rounding < 1e-6


@pytest.mark.parametrize(
    ("signature", "body", "failure"),
    [
        ("(double[N,16] x) => (float[N,16] y)", "t = Cast<to=1>(x) y = Neg(t)", "input 'x' is float32"),
        ("(float[N,16] x) => (double[N,16] y)", "t = Neg(x) y = Cast<to=11>(t)", "but float64 in the target"),
    ],
)
def test_types_are_part_of_the_interface(model, signature, body, failure):
    assert failure in verify(model(VECTOR, "y = Neg(x)"), model(signature, body)).parity.failure


def test_a_cast_mask_does_not_pass_another_gelu_off_as_rounding(model):
    signature = "(float[N,16] x, bool[N,16] mask) => (float[N,16] y)"
    body = """m = Cast<to=1>(mask) s = Tanh(x) t = Mul(s, three) g = Gelu<approximate="{}">(t) big = Add(g, offset)
        kept = Mul(big, m) back = Mul(m, offset) y = Sub(kept, back)"""
    source, wrong = (model(signature, body.format(kind), 20, three=3.0, offset=2.0) for kind in ("none", "tanh"))
    verdict = verify(source, wrong).parity
    assert not verdict.passed and verdict.fault.source.name == "g" and verdict.outputs[0].error > 1e-4


def test_no_tolerance_is_advised_that_proves_nothing(model):
    source, wrong = (model(VECTOR, "y = MatMul(x, w)", w=MATRIX * k) for k in (1, 1.3))
    assert verify(source, wrong).parity.passing_tolerance is None


def test_an_image_of_one_pixel_is_told_to_take_a_size(model):
    source, wrong = (model("(float[1,3,1,1] x) => (float[1,3,1,1] y)", f"y = {op}(x)") for op in ("Relu", "Abs"))
    assert "--inputs" in verify(source, wrong).parity.notes[-1]


def test_a_count_that_is_always_the_maximum_is_compared(model):
    signature = "(float[N,16] x) => (float[N,4] y, float[N,1] count)"
    body = "y, i = TopK(x, k) a = Abs(y) b = Min(a, zero) c = Add(b, step) count = ReduceSum(c, one)"
    source, wrong = (model(signature, body, k=[4], zero=0.0, step=step, one=[1]) for step in (1.0, 2.0))
    assert "'count' was the same on every input" in verify(source, source).parity.notes[0]
    assert not verify(source, wrong).ok


def test_a_source_that_gives_nan_is_told_where(model):
    source = model(VECTOR, "t = Sub(x, x) broken = Div(t, t) y = Add(x, broken)")
    with pytest.raises(UnverifiedError, match=r"itself gives NaN, from broken \(Div\) on"):
        verify(source, source)
    assert "itself gives NaN, from broken (Div)" in verify(source, model(VECTOR, "y = Neg(x)")).parity.fault.cause


@pytest.mark.parametrize("place", [0, 70_001, -1])
def test_one_value_counts_in_a_large_tensor_of_any_layout(place):
    expected = np.full((3, 200, 150), -1e9, np.float32)
    expected.flat[place] = 1.5
    actual = np.ascontiguousarray(expected.T).T
    actual.flat[place] = 2.0
    assert error_of(actual, expected) == pytest.approx(0.5 / 1e9)
    assert error_below_gaps(actual, expected) == 0.5 / 2
    assert not is_uniform(expected)


def test_the_shut_units_of_an_lstm_are_not_judged_on_their_own_scale(model):
    """A runtime's sigmoid gives 0 where the exact one gives 1e-9."""
    signature, weights = "(float[1,1,4] x) => (float[1,1,8] y)", noise(1, 32, 4) / 500
    bias = np.zeros((1, 64))
    bias[0, 8:10] = -21  # the output gate of two units
    fused = model(signature, "all, y = LSTM<hidden_size=8>(x, w, r, b)", w=weights, r=np.zeros((1, 32, 8)), b=bias)
    gates = " ".join(
        f"{g}0 = MatMul(x, {g}w) {g}1 = Sub({g}b, {g}0) {g}2 = Exp({g}1) {g}3 = Add({g}2, one)" for g in "io"
    )
    body = f"{gates} c0 = MatMul(x, cw) c1 = Tanh(c0) c = Div(c1, i3) t = Tanh(c) y = Div(t, o3)"
    parts = dict(zip(["iw", "ow", "_", "cw"], np.split(weights[0].T, 4, 1), strict=True))
    exact = model(signature, body, **parts, ib=0.0, ob=-bias[0, 8:16], one=1.0)
    assert verify(exact, fused).ok
