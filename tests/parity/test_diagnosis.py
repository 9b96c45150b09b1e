import numpy as np
import onnx
import pytest

from modelport import verify
from modelport.commands import convert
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


ENCODER = """
    words = Gather(table, ids)
    is_word = Greater(ids, pad)
    kept = Cast<to=1>(is_word)
    dropped = Sub(one, kept)
    penalty = Mul(dropped, huge)
    mask = Unsqueeze(penalty, second)
    q = MatMul(words, wq)
    k = MatMul(words, wk)
    query = Add(q, bq)
    key = Add(k, bk)
    kt = Transpose<perm=[0,2,1]>(key)
    scores = MatMul(query, kt)
    masked = Add(scores, mask)
    attention = Softmax(masked)
    mixed = MatMul(attention, words)
    squares = Mul(mixed, mixed)
    variance = ReduceMean(squares, last)
    safe = Add(variance, epsilon)
    deviation = Sqrt(safe)
    normed = Div(mixed, deviation)
    erf = Erf(normed)
    y = Mul(normed, erf)
"""
DETECTOR = """
    raw = MatMul(x, w)
    levels = QuantizeLinear(raw, scale, zero)
    rounded = DequantizeLinear(levels, scale, zero)
    sizes = Exp(rounded)
    objectness = Sigmoid(rounded)
    scores = Gather<axis=1>(objectness, order)
    y = Concat<axis=1>(sizes, scores)
"""


def test_planted_faults_are_caught_and_located_by_name_and_by_value(model):
    encoder = model(
        "(int64[N,T] ids) => (float[N,T,8] y)", ENCODER, table=noise(40, 8) / 3, wq=noise(8, 8, seed=1),
        wk=noise(8, 8, seed=2) / 2, pad=1, one=1.0, huge=-1e9, second=[1], last=[-1], epsilon=1e-6,
        bq=noise(8, seed=3), bk=noise(8, seed=4),
    )  # fmt: skip
    detector = model(
        "(float[N,8] x) => (float[N,7] y)", DETECTOR, w=noise(8, 4), scale=0.05, zero=np.uint8(128), order=[2, 0, 1]
    )
    outcomes = [
        *try_model([model(SIGNATURE, BODY, **WEIGHTS)], {"x": noise(2, 3, 12, 14)}, {}, 1, anonymous=True),
        *try_model([encoder], {"ids": np.array([[5, 30, 39, 0, 1, 0], [7, 0, 0, 1, 1, 0]])}, {}, 1, anonymous=True),
        *try_model([detector], {"x": noise(100, 8)}, {}, 1, anonymous=True),
    ]
    harmful = [outcome for outcome in outcomes if outcome.is_harmful]
    assert [(each.kind, each.named) for each in harmful if not (each.is_caught and each.is_located)] == []
    assert all(outcome.is_steady for outcome in outcomes)
    assert {outcome.kind for outcome in harmful} == set(KINDS)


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


def test_a_conversion_that_changes_the_type_of_an_output_fails(cli, model, tmp_path, monkeypatch):
    source = model("(float[N,8] x) => (int64[N] y)", "y = ArgMax<axis=1, keepdims=0>(x)")
    wrong = model("(float[N,8] x) => (int32[N] y)", "i = ArgMax<axis=1, keepdims=0>(x) y = Cast<to=6>(i)")
    write = convert.write_graph

    def write_wrong(graph, path, options):
        written = write(graph, path, options)
        path.write_bytes(wrong.read_bytes())
        return written

    monkeypatch.setattr(convert, "write_graph", write_wrong)
    outcome = cli("convert", source, "-o", tmp_path / "out.onnx", "--json")
    assert outcome.code == 1 and "'y' is int64 in the source but int32 in the target" in outcome.out


def test_a_lost_operand_is_named(model):
    signature = "(float[N,8] x, float[N,8] mask) => (float[N,8] y)"
    source = model(signature, "s = MatMul(x, w) masked = Add(s, mask) y = Softmax(masked)", w=noise(8, 8))
    fault = verify(source, model(signature, "s = MatMul(x, w) y = Softmax(s)", w=noise(8, 8))).parity.fault
    assert fault.source.name == "masked" and fault.cause.startswith("the target does not read 'mask'")
