"""Each layer of Network against its definition, and the mistakes that it catches."""

from functools import partial

import numpy as np
import pytest

import modelport
from modelport import InputError, Network, Weight
from modelport.core.arrays import LazyArray
from tests.network import plain
from tests.support.graphs import assert_close, noise, run_onnx

X, KERNEL, BIAS = noise(2, 3, 6, 6), noise(3, 3, 3, 3), noise(3)
HWIO = KERNEL.transpose(2, 3, 1, 0)


def computed(layers, framework=None, **feeds):
    net = Network(framework)
    results = layers(net, *(net.input(name, x.shape, x.dtype) for name, x in feeds.items()))
    is_several = isinstance(results, list | tuple)
    net.output(**{f"y{index}": value for index, value in enumerate(results if is_several else [results])})
    actual = run_onnx(net.op.model, feeds)
    return list(actual.values()) if is_several else actual["y0"]


def padded(x, before, after, fill=0):
    return np.pad(x, [(0, 0), (0, 0), (before, after), (before, after)], constant_values=fill)


@pytest.mark.parametrize(
    "framework, kernel, layout",
    [
        ("pytorch", KERNEL.astype(np.float64), None),
        ("tensorflow", HWIO, None),
        ("pytorch", HWIO, "HWIO"),
        ("pytorch", Weight(LazyArray.of(HWIO), "conv", "HWIO"), None),
    ],
)
def test_a_kernel_with_equal_sides_is_transposed_by_its_layout(framework, kernel, layout):
    actual = computed(lambda net, x: net.conv(x, kernel, BIAS, stride=2, padding="same", layout=layout), framework, x=X)
    assert_close(actual, plain.conv(padded(X, 0, 1), KERNEL, BIAS, 2))


@pytest.mark.parametrize(
    "framework, kernel",
    [
        ("pytorch", KERNEL[:, :2].reshape(6, 1, 3, 3)),
        ("tensorflow", KERNEL[:, :2].transpose(2, 3, 0, 1)),
        ("chainer", KERNEL[:, :2].swapaxes(0, 1)),
    ],
)
def test_depthwise(framework, kernel):
    wanted = np.einsum("nchwij,cmij->ncmhw", plain.patches(padded(X, 1, 1), 3), KERNEL[:, :2]).reshape(2, 6, 6, 6)
    assert_close(computed(lambda net, x: net.depthwise_conv(x, kernel, padding=1), framework, x=X), wanted)


@pytest.mark.parametrize("padding, kept", [(1, slice(1, 12)), ("same", slice(0, 12))])
def test_deconv(padding, kept):
    full = np.zeros((2, 3, 13, 13))
    for row, column in np.ndindex(6, 6):
        full[..., 2 * row : 2 * row + 3, 2 * column : 2 * column + 3] += np.tensordot(X[..., row, column], KERNEL, 1)
    actual = computed(lambda net, x: net.deconv(x, HWIO, stride=2, padding=padding), "tensorflow", x=X)
    assert_close(actual, full[..., kept, kept])


def test_pooling():
    def layers(net, x):
        counting = net.average_pool(x, 3, stride=2, padding=1, count_padding=True)
        return (
            net.max_pool(x, np.int64(3), stride=2, ceil=True),
            counting,
            net.average_pool(x, 3, stride=2, padding="same"),
        )

    rounded_up, counting, leaving_out = computed(layers, x=X)
    assert_close(rounded_up, plain.patches(padded(X, 0, 1, -np.inf), 3, 2).max((4, 5)))
    assert_close(counting, plain.patches(padded(X, 1, 1), 3, 2).mean((4, 5)))
    assert_close(leaving_out, np.nanmean(plain.patches(padded(X, 0, 1, np.nan), 3, 2), (4, 5)))


def test_a_tensorflow_classifier_is_saved_without_transposes(tmp_path):
    net, matrix, variance = Network("tensorflow"), noise(48, 48), abs(noise(3, seed=1))
    x = net.conv(net.input("x", ["batch", 3, 6, 6]), HWIO)
    x = net.batch_norm(x, mean=BIAS, variance=variance, beta=BIAS, epsilon=0.5)
    net.output(y=net.dense(net.flatten(x), matrix))
    assert net.save(tmp_path / "out.onnx").parity.passed

    features = (plain.conv(X, KERNEL).transpose(0, 2, 3, 1) - BIAS) / np.sqrt(variance + 0.5) + BIAS
    assert_close(run_onnx(tmp_path / "out.onnx", {"x": X}), {"y": features.reshape(2, -1) @ matrix})
    assert modelport.load(tmp_path / "out.onnx").op_counts() == {"Conv": 1, "Flatten": 1, "Gemm": 1}


def test_array_layers():
    def layers(net, x):
        rows = net.dense(net.reshape(x, [2, -1, 6]), noise(4, 6), noise(4), layout="OI")
        return *net.top_k(net.concat([rows, net.matmul(rows, noise(4, 2))], 2), 2), net.reduce(x, "l2", (1, 2))

    values, indices, norms = computed(layers, x=X)
    rows = X.reshape(2, -1, 6) @ noise(4, 6).T + noise(4)
    joined = np.concatenate([rows, rows @ noise(4, 2)], 2)
    assert_close(values, -np.sort(-joined)[..., :2])
    assert_close(indices, np.argsort(-joined)[..., :2], 0)
    assert_close(norms, np.sqrt((X**2).sum((1, 2))))


SEQUENCES, LENGTHS = noise(3, 5, 4), np.int32([2, 5, 4])


def cell(gates, seed=0):
    return [noise(*shape, seed=seed + i) / 4 for i, shape in enumerate([(gates * 4, 4)] * 2 + [(gates * 4,)] * 2)]


@pytest.mark.parametrize("reset_after", [False, True])
def test_a_two_way_gru_in_keras_form(reset_after):
    def as_keras(w, r, *biases):
        order = np.r_[4:8, 0:4, 8:12]
        return w[order].T, r[order].T, np.stack(biases)[:, order]

    def layers(net, x, lengths, h):
        return net.gru(x, *(as_keras(*each) for each in cells), reset_after=reset_after, lengths=lengths, h=h)

    cells, h = [cell(3), cell(3, 9)], noise(2, 3, 4)
    wanted = plain.unrolled(partial(plain.gru_step, reset_after=reset_after), SEQUENCES, LENGTHS, cells, [h])
    assert_close(
        dict(enumerate(computed(layers, "tensorflow", x=SEQUENCES, lengths=LENGTHS, h=h))), dict(enumerate(wanted))
    )


def test_an_lstm_with_chainers_interleaved_gates_and_one_bias():
    order = np.arange(16).reshape(4, 4)[[2, 0, 1, 3]].T.ravel()
    actual = computed(lambda net, x: net.lstm(x, [part[order] for part in cell(4)[:3]]), "chainer", x=SEQUENCES)
    wanted = plain.unrolled(plain.lstm_step, SEQUENCES, [5] * 3, [cell(4)[:3]], np.zeros((2, 1, 3, 4)))
    assert_close(dict(enumerate(actual)), dict(enumerate(wanted)))


@pytest.mark.parametrize(
    "mistake, message",
    [
        (lambda net, x, s: net.conv(x, KERNEL), "layout .* is unknown"),
        (lambda net, x, s: net.conv(x, KERNEL, layout="OI"), "no conv weight"),
        (lambda net, x, s: net.conv(x, KERNEL[:, :2], layout="OIHW"), "3 input channels where 2"),
        (lambda net, x, s: net.conv(x, KERNEL, noise(4), layout="OIHW"), "4 biases where 3"),
        (lambda net, x, s: net.conv(x, KERNEL, stride=[1], layout="OIHW"), "each spatial axis"),
        (lambda net, x, s: net.deconv(x, Weight(LazyArray.of(KERNEL), "conv", "OIHW")), "is a conv weight"),
        (lambda net, x, s: net.max_pool(x, 9), "too small"),
        (lambda net, x, s: net.flatten(x), "order='CHW'"),
        (lambda net, x, s: Network("tensorflow").flatten(s), "order='CHW'"),
        (lambda net, x, s: net.dense(net.flatten(x, "CHW"), noise(5, 100), layout="OI"), "108.*100"),
        (lambda net, x, s: net.dense(s, noise(5, 4), noise(1), layout="OI"), "1 biases for 5"),
        (lambda net, x, s: net.batch_norm(x, mean=noise(4), variance=BIAS, epsilon=1), "BatchNormalization"),
        (lambda net, x, s: net.lstm(s, cell(4), layout="OI"), "gate order"),
        (lambda net, x, s: net.lstm(s, cell(3), layout="OI", gates="ifgo"), "do not make one LSTM cell"),
        (lambda net, x, s: net.lstm(x, cell(4), layout="OI", gates="ifgo"), "input of this layer"),
        (lambda net, x, s: net.lstm(s, cell(4), h=s, layout="OI", gates="ifgo"), "state of this layer"),
        (lambda net, x, s: net.reshape(x, ["rows", -1]), "no size named 'rows'"),
        (lambda net, x, s: net.reshape(net.input("z", ["n", 6]), ["n", 4]), "cannot become"),
        (lambda net, x, s: net.reshape(net.input("z", ["n", 6]), ["n", 4, -1]), "cannot become"),
        (lambda net, x, s: net.op.Reul(x), "Did you mean 'Relu'"),
        (lambda net, x, s: net.input("x", [1]), "Two inputs"),
        (lambda net, x, s: net.input("z", [-1]), "a name for each dynamic"),
        (lambda net, x, s: net.save("never.onnx"), "no output"),
        (lambda net, x, s: Network("pytroch"), "Did you mean 'pytorch'"),
    ],
)
def test_a_mistake_is_raised_by_the_call_that_makes_it(mistake, message):
    net = Network()
    with pytest.raises(InputError, match=message):
        mistake(net, net.input("x", X.shape), net.input("s", SEQUENCES.shape))


def test_a_refusal_writes_nothing_and_names_no_scratch_file(tmp_path):
    net = Network()
    net.output(y=net.op.Sin(net.input("x", [1, 3])))
    with pytest.raises(modelport.UnsupportedError, match=r"^the network: (?s:.*)Sin"):
        net.save(tmp_path / "out.caffemodel")
    assert not list(tmp_path.iterdir())
