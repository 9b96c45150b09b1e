"""Wrong files that one run on ordinary noise would pass, and right ones that it would refuse."""

import numpy as np
import pytest

from modelport import UnverifiedError, verify
from tests.support.graphs import noise

VECTOR = "(float[N,8] x) => (float[N,8] y)"
MATRIX = noise(8, 8)


def test_a_right_file_passes_on_several_ranges_batches_and_sizes(model):
    path = model("(float[N,3,H,W] x) => (float[N,4,H,W] y)", "y = Conv(x, w)", w=noise(4, 3, 1, 1))
    verdict = verify(path, path).parity
    assert verdict.passed and verdict.outputs[0].error == 0
    assert verdict.inputs[:4] == [
        "noise around 0 [2, 3, 96, 128]",
        "0..255 [1, 3, 115, 93]",
        "0..1 [1, 3, 115, 93]",
        "zeros [1, 3, 115, 93]",
    ]


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("t = Mul(x, tenth) y = Clip(t, zero, six)", "t = Mul(x, tenth) y = Relu(t)"),
        ("a = Abs(x) b = Add(a, tiny) y = Log(b)", "a = Abs(x) y = Log(a)"),
        ("a = Abs(x) b = Add(a, tiny) y = Log(b)", "a = Abs(x) b = Add(a, small) y = Log(b)"),
        ("y = Round(x)", "t = Add(x, half) y = Floor(t)"),
        ("y = Sqrt(x)", "a = Abs(x) y = Sqrt(a)"),
        ("a = Abs(x) y = Sqrt(a)", "y = Sqrt(x)"),
        ("y = Softmax<axis=1>(x)", "f = Reshape(x, row) s = Softmax<axis=1>(f) y = Reshape(s, rows)"),
        ("y = Relu(x)", "f = Reshape(x, one_row) y = Relu(f)"),
        ("t = Mul(x, tiny) y = Relu(t)", "t = Mul(x, small) y = Relu(t)"),
    ],
    ids=[
        "relu6",
        "lost epsilon",
        "other epsilon",
        "halves",
        "lost NaN",
        "new NaN",
        "mixed batch",
        "batch of 1",
        "tiny",
    ],
)
def test_faults_that_only_some_inputs_show(model, right, wrong):
    numbers = {"tenth": 0.1, "zero": 0.0, "six": 6.0, "tiny": 1e-10, "small": 1e-8, "half": 0.5}
    numbers |= {"row": [1, -1], "rows": [-1, 8], "one_row": [1, 8]}
    source = model(VECTOR, right, **numbers)
    assert verify(source, source).ok
    report = verify(source, model(VECTOR, wrong, **numbers))
    assert not report and report.exit_code == 1


def test_shapes_must_match_exactly(model):
    source = model("(float[N,8] x) => (float[N,1] y)", "y = ReduceMax(x, axes)", axes=[1])
    target = model("(float[N,8] x) => (float[N] y)", "y = ReduceMax<keepdims=0>(x, axes)", axes=[1])
    verdict = verify(source, target).parity
    assert not verdict.passed and verdict.passing_tolerance is None
    assert verdict.fault.cause == "the shape is [2] instead of [2, 1]"


def test_integers_must_match_exactly(model):
    source, target = (model("(int64[N,8] x) => (int64[N,8] y)", "y = Add(x, k)", k=10**9 + k) for k in (0, 1))
    assert verify(source, source).ok and not verify(source, target, tolerance=0.1).ok


def test_the_tolerance_that_would_have_passed_does(model):
    source, target = (model(VECTOR, "y = MatMul(x, w)", w=MATRIX * factor) for factor in (1, 1.00321))
    assert verify(source, target).parity.passing_tolerance == 0.0033
    assert verify(source, target, tolerance=0.0033).ok and not verify(source, target, tolerance=0.0032).ok


def test_a_stricter_tolerance_is_not_excused_as_rounding(model):
    source, target = model(VECTOR, "y = Div(x, k)", k=3.0), model(VECTOR, "y = Mul(x, k)", k=1 / 3)
    assert verify(source, target).ok and not verify(source, target, tolerance=1e-9).ok


def saturated(model, weights, last="y = Softmax<axis=1>(logits)"):
    bias = np.eye(8)[3] * 1e5
    return model(VECTOR, f"t = Tanh(x) logits = Gemm(t, w, b) {last}", w=weights * 10, b=bias, two=2.0, order=[0] * 8)


def test_the_tensor_before_a_saturated_softmax_is_compared(model):
    source = saturated(model, MATRIX)
    assert [tensor.name for tensor in verify(source, source).parity.inner] == ["logits"]
    verdict = verify(source, saturated(model, MATRIX.T)).parity
    assert verdict.outputs[0].error == 0 and not verdict.passed and verdict.fault.source.name == "logits"


def test_the_layers_behind_a_saturated_tensor_are_tried_too(model):
    wrong = saturated(model, MATRIX, "s = Softmax<axis=1>(logits) y = Pow(s, two)")
    verdict = verify(saturated(model, MATRIX), wrong).parity
    assert not verdict.passed and verdict.fault.inputs == "noise in place of 'logits'"


@pytest.mark.parametrize("body", ["y = Mul(x, zero)", "t = Sub(x, huge) y = Relu(t)", "t = Sub(x, huge) y = Sqrt(t)"])
def test_a_constant_reference_is_never_a_pass(model, body):
    path = model(VECTOR, body, zero=0.0, huge=1e6)
    with pytest.raises(UnverifiedError, match=r"'y' is constant, empty or NaN.*--data"):
        verify(path, path)


def test_an_empty_result_is_never_a_pass(model):
    path = model("(float[N,8] x) => (float[N,0] y)", "y = Slice(x, at, at, at)", at=[1])
    with pytest.raises(UnverifiedError, match="empty"):
        verify(path, path)


def test_the_users_data_can_show_what_made_up_inputs_cannot(model):
    source, wrong = (model(VECTOR, "t = Sub(x, huge) y = Relu(t)", huge=huge) for huge in (1e6, 1.1e6))
    data = np.abs(noise(3, 8)) * 1e6
    assert verify(source, source, data=data).parity.inputs[0] == "the given data (3 examples)"
    assert not verify(source, wrong, data=data).ok


def test_an_output_that_follows_from_shapes_alone_may_be_constant(model):
    path = model("(float[2,8] x) => (float[2,8] y, int64[2] s)", "y = Relu(x) s = Shape(x)")
    assert [output.name for output in verify(path, path).parity.outputs] == ["y", "s"]


def test_a_random_source_cannot_be_checked(model):
    source, target = (model(VECTOR, f"r = RandomNormalLike<seed={seed}.0>(x) y = Add(x, r)") for seed in (1, 2))
    with pytest.raises(UnverifiedError, match="random"):
        verify(source, target)


WIDE = "(float[1,3,200,200] x) => (float[1,3,200,200] y)"


def test_steps_that_rounding_tips_over_are_no_alarm(model):
    source = model(WIDE, "t = Div(x, k) y = Floor(t)", k=0.003)
    verdict = verify(source, model(WIDE, "t = Mul(x, k) y = Floor(t)", k=1 / 0.003)).parity
    assert verdict.passed and "rounding alone moves 'y'" in verdict.notes[0]
    assert not verify(source, model(WIDE, "t = Mul(x, k) y = Round(t)", k=1 / 0.003)).ok


@pytest.mark.parametrize("choice", ["y = ArgMax<axis=1>(t)", "top, y = TopK<axis=1>(t, one)"])
def test_near_ties_are_no_alarm(model, choice):
    signature, gains = "(float[1,1,200,200] x) => (int64[1,1,200,200] y)", np.reshape([3, 3.0000002], (1, 2, 1, 1))
    source = model(signature, f"t = Div(x, k) {choice}", k=gains, one=[1])
    verdict = verify(source, model(signature, f"t = Mul(x, k) {choice}", k=1 / gains, one=[1])).parity
    assert verdict.passed and verdict.notes


def test_exact_ties_must_fall_the_same_way(model):
    source, target = (
        model("(float[N,8] x) => (int64[N,1] y)", f"y = ArgMax<axis=1, select_last_index={last}>(x)") for last in (0, 1)
    )
    assert not verify(source, target).ok


def test_rounding_that_the_source_amplifies_is_no_alarm(model):
    numbers = {"k": 0.003, "inverse": 1 / 0.003, "factor": 1.01}
    source = model(VECTOR, "t = Div(x, k) y = Sin(t)", **numbers)
    verdict = verify(source, model(VECTOR, "t = Mul(x, inverse) y = Sin(t)", **numbers)).parity
    assert verdict.passed and any("0..255" in note for note in verdict.notes)
    wrong = model(VECTOR, "t = Mul(x, inverse) s = Sin(t) y = Mul(s, factor)", **numbers)
    assert not verify(source, wrong).ok


def test_a_fault_in_a_faint_channel_is_not_taken_for_rounding(model):
    gains = np.array([1] * 7 + [1e-7])
    source, target = (
        model(VECTOR, "t = Mul(x, a) y = Div(t, b)", a=gains * np.array([1] * 7 + [last]), b=gains) for last in (1, 2)
    )
    assert not verify(source, target).ok


def test_small_errors_that_add_up_are_drift(model):
    body = "".join(f"t{n + 1} = Mul(t{n}, k) " for n in range(6))
    source, target = (model("(float[N,8] t0) => (float[N,8] t6)", body, k=k) for k in (1.5, 1.5 * 1.00005))
    verdict = verify(source, target).parity
    assert not verdict.passed and verdict.fault.is_drift and verdict.fault.error == pytest.approx(5e-5, rel=0.02)


def detector(model, order, offset=0.0):
    """Rows of image, label, score and corners, as SSD gives them, but from no detection layer."""
    body = "s = Sigmoid(x) t = Add(s, offset) rows = Concat<axis=3>(labels, t) y = Gather<axis=2>(rows, order)"
    labels = np.reshape([[0, 1], [0, 1], [0, 2]], (1, 1, 3, 2)).astype(float)
    signature = "(float[1,1,3,5] x) => (float[1,1,n,7] y)"
    return model(signature, body, labels=labels, order=order, offset=offset)


def test_seven_columns_do_not_make_rows_of_detections(model):
    assert not verify(detector(model, [0, 1, 2]), detector(model, [2, 0, 1])).ok


@pytest.mark.parametrize("listed", [{}, {"detections": ["out/y"]}], ids=["by their values", "as listed"])
def test_recorded_detections_may_come_in_any_order_but_must_all_be_there(model, tmp_path, listed):
    x = noise(1, 1, 3, 5)
    rows = np.concatenate([np.reshape([[0, 1], [0, 1], [0, 2]], (1, 1, 3, 2)), 1 / (1 + np.exp(-x))], axis=3)
    np.savez(path := tmp_path / "record.npz", **{"in/x": x, "out/y": rows.astype(np.float32)}, **listed)
    assert verify(detector(model, [2, 0, 1]), expect=path).ok
    assert not verify(detector(model, [0, 1, 1]), expect=path).ok
    assert not verify(detector(model, [0, 1]), expect=path).ok
    assert not verify(detector(model, [0, 1, 2], offset=-0.01), expect=path).ok


def test_half_precision_has_a_tolerance_that_it_can_meet(model):
    signature = "(float16[N,8] x) => (float16[N,8] y)"
    source = model(signature, "y = Div(x, k)", k=np.float16(3))
    assert verify(source, model(signature, "y = Mul(x, k)", k=np.float16(1 / 3))).parity.tolerance == 0.01
    assert not verify(source, model(signature, "y = Mul(x, k)", k=np.float16(0.35))).ok
    assert verify(source, source, tolerance=1e-4).parity.tolerance == 1e-4


def test_drift_over_many_layers_of_less_than_rounding_each(model):
    body = "".join(f"t{n + 1} = Mul(t{n}, k) " for n in range(200))
    source, target = (model("(float[N,8] t0) => (float[N,8] t200)", body, k=k) for k in (1.01, 1.01 * 1.000005))
    assert verify(source, target).parity.fault.is_drift


def test_a_tipped_step_in_every_one_of_many_layers_is_no_alarm(model):
    def staircase(division, k, last="Floor"):
        steps = ["Floor"] * 19 + [last]
        layer = "a{0} = {1}(t{0}, k) b{0} = {2}(a{0}) c{0} = Mul(b{0}, step) t{3} = Add(c{0}, t0) "
        body = "".join(layer.format(n, division, step, n + 1) for n, step in enumerate(steps))
        return model("(float[1,3,160,160] t0) => (float[1,3,160,160] t20)", body, k=k, step=0.0007)

    source = staircase("Div", 0.003)
    assert verify(source, staircase("Mul", 1 / 0.003), tolerance=1e-5).ok
    assert verify(source, staircase("Mul", 1 / 0.003, "Ceil"), tolerance=1e-5).parity.fault.source.name == "b19"


def test_the_bias_of_a_long_sum_is_not_taken_for_drift(model):
    """The target's mean stands for one summed in another order, where the values lie far from zero."""
    numbers, rest = {"axes": [2, 3], "bias": 1.00002, "k": 0.1}, "c = Sub(x, mean) s = Mul(c, k) y = Sin(s)"
    source = model(WIDE, f"mean = ReduceMean(x, axes) {rest}", **numbers)
    target = model(WIDE, f"t = Mul(x, bias) mean = ReduceMean(t, axes) {rest}", **numbers)
    verdict = verify(source, target).parity
    assert verdict.passed and "0..255" in verdict.notes[0]


def gated(model, gain, is_loop):
    """Positive inputs shut the gate. The loop's sigmoid then gives 0, where the formula gives tiny values."""
    numbers = {"one": 1.0, "k": 0.2, "w": MATRIX * gain, "axes": [-1]}
    if not is_loop:
        body = "m = ReduceMean(x, axes) a = Add(x, m) s = Mul(a, k) e = Exp(s) d = Add(e, one) g = Div(one, d)"
    else:
        each = "m = ReduceMean(row, axes) a = Add(row, m) s = Mul(a, k) t = Neg(s) out = Sigmoid(t)"
        body = f"g = Scan<num_scan_inputs=1, body=each (float[8] row) => (float[8] out) {{ {each} }}>(x)"
    return model(VECTOR, f"{body} y = MatMul(g, w)", **numbers)


@pytest.mark.parametrize("gain", [1, 1e-12])
def test_a_result_that_vanishes_behind_shut_gates_is_no_alarm(model, gain):
    source = gated(model, gain, is_loop=False)
    verdict = verify(source, gated(model, gain, is_loop=True)).parity
    assert verdict.passed and not verdict.notes
    assert not verify(source, gated(model, gain * 1.001, is_loop=True)).ok


def test_a_result_that_vanishes_behind_no_gate_is_compared(model):
    source, target = (model(VECTOR, "t = Neg(x) y = Max(t, k)", k=k) for k in (1e-12, 2e-12))
    assert not verify(source, target).ok
