import numpy as np
import onnx
import pytest

from modelport import verify
from modelport.parity.diagnosis.causes import likely_cause, picture
from scripts.mutation_test import KINDS, anonymize, try_model
from tests.support.graphs import noise

SIGNATURE = "(float[N,3,12,14] x) => (float[N,5] y)"
BODY = """
    c1 = Conv<pads=[1,1,1,1]>(x, w1, b1)
    n1 = BatchNormalization(c1, gamma, beta, mean, variance)
    r1 = Clip(n1, zero, six)
    most = MaxPool<kernel_shape=[3,3], strides=[2,2]>(r1)
    lrn = LRN<size=3, alpha=0.1>(most)
    mean_pool = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>(lrn)
    c2 = Conv<pads=[1,1,1,1]>(most, w2, b1)
    r2 = PRelu(c2, slope)
    apart = Sub(r2, mean_pool)
    both = Concat<axis=1>(apart, mean_pool)
    large = Resize<mode="linear", coordinate_transformation_mode="asymmetric">(both, , scales)
    rows = Reshape(large, sequence)
    steps = Transpose<perm=[1,0,2]>(rows)
    all, last = LSTM<hidden_size=6>(steps, wx, wh)
    state = Squeeze(last, first)
    logits = Gemm(state, dense, b2)
    y = Softmax<axis=1>(logits)
"""
WEIGHTS = {
    "w1": noise(4, 3, 3, 3) / 60, "b1": noise(4) / 10, "w2": noise(4, 4, 3, 3) / 9, "slope": noise(4, 1, 1),
    "gamma": noise(4, seed=1), "beta": noise(4, seed=2), "mean": noise(4, seed=3) / 10, "variance": np.full(4, 0.01),
    "zero": 0.0, "six": 6.0, "scales": [1.0, 1, 2, 2], "sequence": [0, 8, 120], "first": [0],
    "wx": noise(1, 24, 120) / 60, "wh": noise(1, 24, 6) / 4, "dense": noise(6, 5), "b2": noise(5),
}  # fmt: skip


@pytest.mark.parametrize("anonymous", [False, True], ids=["by name", "by value"])
def test_planted_faults_are_caught_and_located(model, anonymous):
    source = model(SIGNATURE, BODY, **WEIGHTS)
    outcomes = list(try_model([source], {"x": noise(2, 3, 12, 14)}, {}, per_kind=2, anonymous=anonymous))
    harmful = [outcome for outcome in outcomes if outcome.is_harmful]
    assert {outcome.kind for outcome in harmful} == set(KINDS)
    assert [outcome for outcome in harmful if not (outcome.is_caught and outcome.is_located)] == []


def test_a_fault_has_both_names_and_the_errors_before_and_after_it(model):
    target = onnx.load(path := model(SIGNATURE, BODY, **WEIGHTS | {"w2": WEIGHTS["w2"] * 2, "b1": np.zeros(4)}))
    anonymize(target.graph)
    onnx.save(target, path)
    verdict = verify(model(SIGNATURE, BODY, **WEIGHTS | {"b1": np.zeros(4)}), path).parity
    assert (str(verdict.fault.source), str(verdict.fault.target)) == ("c2 (Conv)", "n6 (Conv)")
    assert verdict.fault.cause.startswith("a constant factor of 2:") and not verdict.fault.is_drift
    errors = {layer.name: layer.error for layer in verdict.layers}
    assert errors["most"] == 0 and errors["c2"] == pytest.approx(1) and errors["y"] > 1e-3


def test_a_target_that_stops_short_is_told_what_it_lacks(model):
    signature, dense = "(float[N,8] x) => (float[N,8] y)", noise(8, 8)
    source = model(signature, "raw = MatMul(x, w) length = ReduceL2(raw, axes) y = Div(raw, length)", w=dense, axes=[1])
    fault = verify(source, model(signature, "y = MatMul(x, w)", w=dense)).parity.fault
    assert fault.source.name == "length"
    assert fault.cause == "the target stops short: it lacks the source's 'length (ReduceL2)', 'y (Div)'"


IMAGE = noise(2, 5, 12, 12)
CHANNELS = noise(5, 1, 1)
SOFTMAX = [np.exp(IMAGE) / np.exp(IMAGE).sum(axis, keepdims=True) for axis in (1, 3)]


@pytest.mark.parametrize(
    ("actual", "wanted", "cause"),
    [
        (IMAGE[:, :, 1:, 1:], IMAGE, "rounded the other way"),
        (IMAGE.transpose(0, 2, 3, 1), IMAGE, "axes are in another order"),
        (IMAGE.swapaxes(2, 3), IMAGE, "axes exchanged"),
        (IMAGE[:, ::-1], IMAGE, "a permutation"),
        (IMAGE / 255, IMAGE, "a constant factor of 0.003922"),
        (IMAGE + 0.5, IMAGE, "all values are off by 0.5"),
        (np.maximum(IMAGE + CHANNELS, 0), np.maximum(IMAGE, 0), "each channel is off by a constant: a lost"),
        (IMAGE * CHANNELS, IMAGE, "each channel is off by a constant factor"),
        (IMAGE * CHANNELS + CHANNELS[::-1], IMAGE, "scaled and shifted"),
        (np.maximum(IMAGE * 3, 0), np.clip(IMAGE * 3, 0, 6), "only the source limits its values to 6"),
        (np.pad(IMAGE[..., 1:-1, 1:-1], [(0, 0), (0, 0), (1, 1), (1, 1)]), IMAGE, "only the borders"),
        (np.pad(IMAGE[..., 1:, 1:], [(0, 0), (0, 0), (0, 1), (0, 1)]), IMAGE, "shifted by one cell"),
        (*SOFTMAX, "softmax over the wrong axis"),
        (np.maximum(IMAGE, IMAGE / 10), np.maximum(IMAGE, IMAGE / 5), "only negative values"),
        (np.where(IMAGE > 4, np.nan, IMAGE), IMAGE, "NaN or infinity"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_pattern_of_an_error_shows_its_cause(actual, wanted, cause):
    assert cause in likely_cause(actual, wanted)


@pytest.mark.parametrize("shape", [(2, 5, 12, 12), (2, 1000), (1, 64, 56, 56)])
def test_no_cause_is_made_up_for_unrelated_values(shape):
    assert likely_cause(noise(*shape, seed=1), noise(*shape, seed=2)) is None


def test_the_picture_keeps_a_single_wrong_cell_of_a_large_image():
    wanted = np.ones((1, 256, 256, 3))
    actual = wanted.copy()
    actual[0, 255, 4, 1] = 1.5
    cells = np.array(picture(actual, wanted))
    assert cells.shape == (64, 64) and cells[63, 1] == cells.sum() == 0.5
