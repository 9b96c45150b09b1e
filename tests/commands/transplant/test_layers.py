"""Each kind of layer, with values from the framework that made the weights, or from the layer's definition."""

from pathlib import Path

import numpy as np
import pytest

from modelport import InputError, load_weights, transplant
from modelport.core.arrays import LazyArray
from modelport.formats.caffe.writer.caffemodel import StoredLayer, write_caffemodel
from tests.support.graphs import assert_close, noise, run_onnx
from tests.support.prototxts import batch_norm, chain, conv, dense, scale
from tests.support.weights import save_onnx

FIXTURES = Path(__file__).parents[2] / "formats/checkpoints/fixtures"


def zeros(**shapes):
    return {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}


def result(source, architecture, feeds, **options):
    output = architecture.with_name("out.onnx")
    transplant(source, architecture, output, verify=False, **options)
    return run_onnx(output, feeds)["y"]


@pytest.mark.parametrize(("cell", "rows", "extra"), [("LSTM", 8, ""), ("GRU", 6, ", linear_before_reset = 1")])
def test_pytorch_recurrent_layers_in_both_directions(tmp_path, cell, rows, extra):
    text = f"""(float[4,1,3] x) => (float[4,2,1,2] y) {{
        [rnn] y = {cell}<hidden_size = 2, direction = "bidirectional"{extra}>(x, W, R, B)
    }}"""
    net = save_onnx(tmp_path / "net.onnx", text, zeros(W=(2, rows, 3), R=(2, rows, 2), B=(2, 2 * rows)))
    recorded = load_weights(source := FIXTURES / f"{cell.lower()}.pt")
    actual = result(source, net, {"x": recorded["x"].numpy()}, map={"skip": ["x", "y"]})
    assert_close(actual.reshape(4, 1, 4), recorded["y"])


def test_a_pytorch_lstm_into_caffe_adds_its_two_biases(tmp_path):
    net = tmp_path / "net.prototxt"
    net.write_text("""input: "x" input_shape { dim: 4 dim: 1 dim: 3 } input: "cont" input_shape { dim: 4 dim: 1 }
        layer { name: "rnn" type: "LSTM" bottom: "x" bottom: "cont" top: "y" recurrent_param { num_output: 2 } }""")
    recorded = load_weights(FIXTURES / "lstm.pt")
    feeds = {"x": recorded["x"].numpy(), "cont": np.float32([[0], [1], [1], [1]])}
    actual = result(FIXTURES / "lstm.pt", net, feeds, map={"skip": ["x", "y", "*_reverse"]})
    assert_close(actual, recorded["y"].numpy()[..., :2])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["weights.h5", "model.h5"])
def test_keras_layers_around_a_reshape_and_a_flatten(tmp_path, name):
    keras = pytest.importorskip("tf_keras")
    model = keras.Sequential(
        [
            keras.Input((4,)),
            keras.layers.Dense(18, name="seed"),
            keras.layers.Reshape((2, 3, 3)),
            keras.layers.Conv2DTranspose(3, 2, name="up"),
            keras.layers.SeparableConv2D(2, 2, name="separable"),
            keras.layers.PReLU(shared_axes=[1, 2], name="prelu"),
            keras.layers.Flatten(),
            keras.layers.BatchNormalization(name="norm"),
            keras.layers.Dense(2, name="head"),
        ]
    )
    values = [noise(*weight.shape, seed=seed) / 4 for seed, weight in enumerate(model.weights)]
    model.set_weights(
        [abs(x) if "variance" in weight.name else x for x, weight in zip(values, model.weights, strict=True)]
    )
    (model.save if name == "model.h5" else model.save_weights)(str(tmp_path / name))
    net = chain(
        tmp_path / "net.prototxt",
        (2, 4),
        dense("seed", 18),
        ("map", "Reshape", "reshape_param { shape { dim: 0 dim: 3 dim: 2 dim: 3 } }"),
        conv("up", 3, 2, kind="Deconvolution"),
        conv("separable", 3, 2, "group: 3 bias_term: false"),
        conv("pointwise", 2, 1),
        ("prelu", "PReLU", ""),
        ("flat", "Flatten", ""),
        batch_norm("norm"),
        scale("shift"),
        dense("head", 2, "transpose: true"),
    )
    assert_close(result(tmp_path / name, net, {"x": noise(2, 4)}), model(noise(2, 4)).numpy())


def test_a_dense_layer_after_two_flattened_maps(tmp_path):
    text = """(float[1,2,3,2] a, float[1,3,2,2] b) => (float[1,5] y) {
        p = MaxPool<kernel_shape = [1, 1]>(a)
        q = MaxPool<kernel_shape = [1, 1]>(b)
        flat_p = Flatten(p)
        flat_q = Flatten(q)
        both = Concat<axis = 1>(flat_p, flat_q)
        [fc] y = MatMul(both, matrix)
    }"""
    net = save_onnx(tmp_path / "net.onnx", text, zeros(matrix=(24, 5)))
    np.savez(tmp_path / "w.npz", **{"fc/kernel": noise(24, 5)})
    feeds = {"a": noise(1, 2, 3, 2), "b": noise(1, 3, 2, 2)}
    channels_last = np.concatenate([x.transpose(0, 2, 3, 1).reshape(1, -1) for x in feeds.values()], 1)
    assert_close(result(tmp_path / "w.npz", net, feeds), channels_last @ noise(24, 5))


def test_caffes_two_layers_into_one_batch_norm(tmp_path):
    mean, variance, gamma, beta = (abs(noise(3, seed=seed)) for seed in range(4))
    stored = [("bn", "BatchNorm", [mean * 4, variance * 4, [4]]), ("scale", "Scale", [gamma, beta])]
    layers = [StoredLayer(name, kind, list(map(LazyArray.of, blobs))) for name, kind, blobs in stored]
    write_caffemodel(tmp_path / "w.caffemodel", layers)
    text = "(float[2,3] x) => (float[2,3] y) { [bn] y = BatchNormalization(x, g, b, m, v) }"
    net = save_onnx(tmp_path / "net.onnx", text, zeros(g=3, b=3, m=3, v=3))
    wanted = (noise(2, 3) - mean) / np.sqrt(variance + 1e-5) * gamma + beta
    assert_close(result(tmp_path / "w.caffemodel", net, {"x": noise(2, 3)}), wanted)


def test_an_onnx_file_whose_exporter_merged_equal_parameters(tmp_path):
    text = """(float[2,3] x) => (float[2,3] y) {
        "b.weight" = Identity("a.weight")
        h = Gemm<transB = 1>(x, "a.weight")
        g = Gemm<transB = 1>(h, "b.weight")
        y = Mul(g, anchors)
    }"""
    net = save_onnx(tmp_path / "net.onnx", text, zeros(**{"a.weight": (3, 3)}) | {"anchors": noise(2, 3, seed=2)})
    a, b = noise(3, 3), noise(3, 3, seed=1)
    np.savez(tmp_path / "w.npz", **{"module.a.weight": a, "module.b.weight": b})
    with pytest.raises(InputError, match=r"anchors: unclassified \[2, 3\]$"):
        result(tmp_path / "w.npz", net, {})
    actual = result(tmp_path / "w.npz", net, {"x": noise(2, 3)}, map={"keep": ["anchors"]})
    assert_close(actual, noise(2, 3) @ a.T @ b.T * noise(2, 3, seed=2))


def test_from_one_onnx_file_into_another_and_on_to_caffe(tmp_path):
    text = "(float[1,2,3,3] x) => (float[1,2,2,2] y) { [conv] y = Conv(x, %s) }"
    source = save_onnx(tmp_path / "source.onnx", text % "trained", {"trained": noise(2, 2, 2, 2)})
    net = save_onnx(tmp_path / "net.onnx", text % "blank", zeros(blank=(2, 2, 2, 2)))
    assert transplant(source, net, tmp_path / "out.caffemodel").parity.passed
    np.testing.assert_array_equal(load_weights(tmp_path / "out.caffemodel")["conv/0"], noise(2, 2, 2, 2))


def test_a_kernel_of_another_role_is_refused_though_its_shape_fits(tmp_path):
    text = "(float[1,2,3,3] x) => (float[1,2,4,4] y) { [up] y = ConvTranspose(x, w) }"
    source = save_onnx(tmp_path / "source.onnx", text, {"w": noise(2, 2, 2, 2)})
    net = chain(tmp_path / "net.prototxt", (1, 2, 3, 3), conv("up", 2, 2, "bias_term: false"))
    with pytest.raises(InputError, match=r"w: deconv \[2, 2, 2, 2\], in up"):
        transplant(source, net, tmp_path / "out.onnx", verify=False)


def test_an_onnx_file_that_lists_its_parameters_as_inputs(tmp_path):
    text = """(float[2,3] x, float[3,3] "fc.weight", float[3] "fc.bias") => (float[2,3] y) {
        y = Gemm<transB = 1>(x, "fc.weight", "fc.bias")
    }"""
    np.savez(tmp_path / "w.npz", **{"fc.weight": noise(3, 3), "fc.bias": noise(3)})
    actual = result(tmp_path / "w.npz", save_onnx(tmp_path / "net.onnx", text, {}), {"x": noise(2, 3)})
    assert_close(actual, noise(2, 3) @ noise(3, 3).T + noise(3))


def test_an_image_that_is_flattened_at_once(tmp_path):
    np.savez(tmp_path / "w.npz", **{"fc/kernel": noise(24, 5)})
    x, net = noise(1, 2, 3, 4), chain(tmp_path / "net.prototxt", (1, 2, 3, 4), dense("fc", 5, "bias_term: false"))
    assert_close(result(tmp_path / "w.npz", net, {"x": x}), x.transpose(0, 2, 3, 1).reshape(1, 24) @ noise(24, 5))

    text = "(float[1,2,3,4] x) => (float[1,5] y) { flat = Flatten(x) [fc] y = MatMul(flat, matrix) }"
    net = save_onnx(tmp_path / "net.onnx", text, zeros(matrix=(24, 5)))
    with pytest.raises(InputError, match="flatten whose order is unknown"):  # this input may be NHWC already
        result(tmp_path / "w.npz", net, {"x": x})
    actual = result(tmp_path / "w.npz", net, {"x": x}, map={"layout": {"fc": "unchanged"}})
    assert_close(actual, x.reshape(1, 24) @ noise(24, 5))


@pytest.mark.filterwarnings("ignore")
def test_a_keras_model_tells_its_flatten_order(tmp_path):
    keras = pytest.importorskip("keras")
    layers = [keras.layers.Conv2D(2, 1, name="conv"), keras.layers.Permute((3, 2, 1)), keras.layers.Flatten()]
    keras.Sequential([keras.Input((3, 4, 5)), *layers, keras.layers.Dense(2, name="fc")]).save(tmp_path / "model.keras")
    net = chain(tmp_path / "net.prototxt", (1, 5, 3, 4), conv("conv", 2, 1), dense("fc", 2))
    report = transplant(tmp_path / "model.keras", net, tmp_path / "out.onnx")
    assert report.parity.passed
    assert report.facts["changes"]["features from CWH to CHW"] == 1


def test_a_reshape_whose_batch_size_comes_from_the_dense_layer(tmp_path):
    text = """(float[N,4] x) => (float[N,2,2,3] y) {
        [fc] flat = MatMul(x, matrix)
        batch = Shape<end = 1>(flat)
        rest = Constant<value = int64[3] {2, 2, 3}>()
        shape = Concat<axis = 0>(batch, rest)
        map = Reshape(flat, shape)
        y = MaxPool<kernel_shape = [1, 1]>(map)
    }"""
    np.savez(tmp_path / "w.npz", **{"fc/kernel": noise(4, 12)})
    actual = result(
        tmp_path / "w.npz", save_onnx(tmp_path / "net.onnx", text, zeros(matrix=(4, 12))), {"x": noise(5, 4)}
    )
    assert_close(actual, (noise(5, 4) @ noise(4, 12)).reshape(5, 2, 3, 2).transpose(0, 3, 1, 2))


def test_a_pytorch_export_keeps_its_own_constants_but_not_its_lone_parameters(tmp_path):
    text = """(float[2,3] x) => (float[2,3] y) {
        state = Constant<value = float[2,3] {0, 0, 0, 0, 0, 0}>()
        start = Add(x, state)
        h = Gemm<transB = 1>(start, "fc.weight")
        y = Mul(h, temperature)
    }"""
    net = save_onnx(tmp_path / "net.onnx", text, zeros(**{"fc.weight": (3, 3), "temperature": ()}), "pytorch")
    np.savez(tmp_path / "w.npz", **{"fc.weight": noise(3, 3)})
    with pytest.raises(InputError, match=r"temperature: unclassified \[\]$"):
        result(tmp_path / "w.npz", net, {})
    np.savez(tmp_path / "w.npz", **{"fc.weight": noise(3, 3), "temperature": np.float32(3)})
    assert_close(result(tmp_path / "w.npz", net, {"x": noise(2, 3)}), noise(2, 3) @ noise(3, 3).T * 3)


def test_an_export_with_folded_tensors_is_explained(tmp_path):
    text = '(float[1,2,3,3] x) => (float[1,2,2,2] y) { y = Conv(x, "onnx::Conv_7") }'
    np.savez(tmp_path / "w.npz", **{"stem.weight": noise(2, 2, 2, 2)})
    with pytest.raises(InputError, match="do_constant_folding=False"):
        result(tmp_path / "w.npz", save_onnx(tmp_path / "net.onnx", text, zeros(**{"onnx::Conv_7": (2, 2, 2, 2)})), {})


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("package", ["tf_keras", "keras"])
@pytest.mark.parametrize("name", ["model.h5", "model.keras"])
def test_a_keras_bidirectional_is_one_layer(tmp_path, package, name):
    keras = pytest.importorskip(package)
    x = keras.Input((4, 3))
    model = keras.Model(x, keras.layers.Bidirectional(keras.layers.LSTM(2), name="rnn")(x))
    model.set_weights([noise(*weight.shape, seed=seed) for seed, weight in enumerate(model.weights)])
    model.save(str(tmp_path / name))
    text = """(float[4,1,3] x) => (float[2,1,2] y) {
        [rnn] all, y = LSTM<hidden_size = 2, direction = "bidirectional">(x, W, R, B)
    }"""
    net = save_onnx(tmp_path / "net.onnx", text, zeros(W=(2, 8, 3), R=(2, 8, 2), B=(2, 16)))
    actual = result(tmp_path / name, net, {"x": noise(4, 1, 3)})
    assert_close(actual.reshape(1, 4), model(noise(4, 1, 3).reshape(1, 4, 3)).numpy())
