"""Keras 1, an architecture with its weights, custom code, and cuts around what cannot be loaded.

`keras1.zip` holds what `scripts/keras_versions/save_keras1.py` writes on each backend.
"""

import json
from pathlib import Path
from zipfile import ZipFile

import h5py
import numpy as np
import pytest

import modelport
from tests.formats.keras.test_old_files import backdate
from tests.support.graphs import assert_close, noise, run_onnx

PLUGIN = """
from tensorflow import keras

class Shift(keras.layers.Layer):
    def build(self, shape):
        self.shift = self.add_weight(name="shift", shape=(shape[-1],))

    def call(self, x):
        return x + self.shift

def halve(x):
    return x / 2
"""

SUBCLASSED = """
import keras

class Residual(keras.Model):
    def __init__(self, **settings):
        super().__init__(**settings)
        self.body = keras.Sequential([keras.layers.Dense(3, "relu"), keras.layers.Dropout(0.5)])

    def call(self, x):
        return x + self.body(x)
"""


def converted(source, folder, x, **options):
    report = modelport.convert(source, target := folder / "model.onnx", engine="native", **options)
    return run_onnx(target, {report.inputs[0].name: x})[report.outputs[0].name]


def shift_class(keras):
    exec(PLUGIN.partition("import keras")[2], scope := {"keras": keras, "__name__": "theirs"})
    return scope["Shift"]


@pytest.mark.parametrize("backend", ["tensorflow", "theano"])
@pytest.mark.parametrize("case", ["tf", "th", "sequence"])
def test_keras1_as_it_computed_on_each_backend(tmp_path, backend, case):
    with ZipFile(Path(__file__).with_name("keras1.zip")) as archive:
        source, results = (archive.extract(f"{backend}/{case}.{suffix}", tmp_path) for suffix in ("h5", "npz"))
    results = dict(np.load(results))
    assert_close(converted(source, tmp_path, results["x"]), results["arr_0"], 3e-5)


def test_an_architecture_with_its_weights(keras, tmp_path):
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(2)])
    (architecture := tmp_path / "model.json").write_text(json.dumps(model.to_json()))
    model.save_weights(weights := tmp_path / ("m.weights.h5" if hasattr(keras, "ops") else "m.h5"))
    assert_close(converted([weights, architecture], tmp_path, noise(2, 3)), model(noise(2, 3)).numpy())


@pytest.mark.parametrize("is_sequential", [True, False])
def test_a_lambda_in_an_architecture_is_trusted_or_supplied(keras, tmp_path, is_sequential):
    x, dense, halve = keras.Input((3,)), keras.layers.Dense(2), keras.layers.Lambda(lambda x: x / 2, name="halve")
    model = keras.Sequential([x, dense, halve]) if is_sequential else keras.Model(x, halve(dense(x)))
    (architecture := tmp_path / "model.json").write_text(model.to_json())
    model.save_weights(weights := tmp_path / ("m.weights.h5" if hasattr(keras, "ops") else "m.h5"))
    expected = model(x := noise(2, 3)).numpy()
    assert_close(converted([weights, architecture], tmp_path, x, trust_source=True), expected)
    objects = {"halve": lambda x: x / 4}
    assert_close(converted([weights, architecture], tmp_path, x, custom_objects=objects), expected / 2)


@pytest.mark.parametrize("name", ["model.h5", "model.keras"])
def test_a_plugin_supplies_a_class_and_a_lambda(keras, save, tmp_path, name):
    halve, shift = keras.layers.Lambda(lambda x: x / 2, name="halve"), shift_class(keras)
    path, x = save(model := keras.Sequential([keras.Input((3,)), shift(), halve]), name), noise(2, 3)
    (plugin := tmp_path / "plugin.py").write_text(PLUGIN)
    assert_close(converted(path, tmp_path, x, plugin=plugin), model(x).numpy())
    objects = {"Shift": shift, "halve": lambda x: x / 4}
    assert_close(converted(path, tmp_path, x, custom_objects=objects), model(x).numpy() / 2)


def test_what_a_plugin_merely_imports_replaces_nothing(keras, save, tmp_path):
    layers = [keras.layers.Dense(3, "softmax"), keras.layers.Dense(3, "relu"), keras.layers.Lambda(lambda x: x * x)]
    layers.append(keras.layers.Lambda(lambda x: x + 1, name="negative"))
    path, x = save(model := keras.Sequential([keras.Input((3,)), *layers])), noise(2, 3)
    imports = "import keras\nfrom tensorflow import negative, exp as softmax\n"
    (plugin := tmp_path / "plugin.py").write_text(imports + "relu = keras.layers.ReLU(0.01)")
    assert_close(converted(path, tmp_path, x, plugin=plugin, trust_source=True), model(x).numpy())


def test_a_plugin_supplies_a_subclassed_model(keras, save, tmp_path):
    (plugin := tmp_path / "plugin.py").write_text(SUBCLASSED)
    exec(SUBCLASSED.partition("import keras")[2], scope := {"keras": keras, "__name__": "theirs"})
    (model := scope["Residual"]())(noise(5, 3))
    path, x = save(model, "model.keras"), noise(2, 3)
    report = modelport.convert(path, target := tmp_path / "model.onnx", plugin=plugin)
    assert report.inputs[0].name == "input"
    assert_close(run_onnx(target, {"input": x}), {"output": model(x).numpy()})


def test_a_trusted_lambda_may_call_tensorflow(keras, check):
    unit = keras.layers.Lambda(eval("lambda x: tf.nn.l2_normalize(x, 1)", {"tf": pytest.importorskip("tensorflow")}))
    check(keras.Sequential([keras.Input((3,)), unit]), [noise(2, 3)], trust_source=True)


@pytest.mark.parametrize("name", ["model.h5", "model.keras"])
def test_a_custom_layer_beyond_the_outputs_is_not_loaded(keras, save, tmp_path, name):
    y = keras.layers.Dense(3, name="y")(x := keras.Input((3,)))
    path = save(keras.Model(x, keras.layers.Dense(3)(shift_class(keras)()(y))), name)
    assert_close(converted(path, tmp_path, noise(2, 3), outputs="y"), keras.Model(x, y)(noise(2, 3)).numpy())


def test_text_vectorization_before_the_inputs_is_not_loaded(keras3, tmp_path):
    words = keras3.layers.TextVectorization(vocabulary=["a", "b"], output_sequence_length=3, name="words")
    model = keras3.Sequential([keras3.Input((1,), dtype="string"), words, embedding := keras3.layers.Embedding(4, 2)])
    model.save(path := tmp_path / "model.keras")
    tokens = np.int64([[2, 3, 0]])
    assert_close(converted(path, tmp_path, tokens, inputs="words"), embedding(tokens).numpy())


def test_weights_of_theano_in_an_architecture_of_keras2_need_an_assumption(keras2, tmp_path):
    model, x = (
        keras2.Sequential([keras2.Input((3, 3, 1)), keras2.layers.Conv2D(1, 3, use_bias=False)]),
        noise(1, 3, 3, 1),
    )
    (architecture := tmp_path / "model.json").write_text(model.to_json())
    with h5py.File(weights := tmp_path / "weights.h5", "w") as file:
        file["conv/conv_W"] = kernel = np.arange(9, dtype="float32").reshape(3, 3, 1, 1)
        file.attrs["layer_names"], file["conv"].attrs["weight_names"] = [b"conv"], [b"conv_W"]
    with pytest.raises(modelport.UnsupportedError, match="--assume backend=theano"):
        modelport.load([architecture, weights])
    for backend, applied in [("tensorflow", kernel.ravel()), ("theano", kernel.ravel()[::-1])]:
        actual = converted([architecture, weights], tmp_path, x, assume={"backend": backend})
        assert_close(actual.ravel(), x.reshape(1, 9) @ applied)


@pytest.mark.parametrize(("index", "nodes"), [(1, []), (2, [[["first", 1, 0, {}]]])])
def test_a_call_that_is_read_but_never_made_is_refused(keras2, save, index, nodes):
    x = keras2.Input((3,))
    path = save(keras2.Model(x, keras2.layers.Dense(2)(keras2.layers.Dense(2, name="first")(x))))
    backdate(path, "2.15.0", lambda config: config["config"]["layers"][index].update(inbound_nodes=nodes))
    with pytest.raises(modelport.InputError, match="'first' is read"):
        modelport.load(path)


def keras1_file(path, version, backend, class_name, settings, weights):
    config = {"class_name": "Sequential", "config": [{"class_name": class_name, "config": {"name": "it", **settings}}]}
    names = [f"it_{name}" + (":0" if backend == "tensorflow" else "") for name in weights]
    with h5py.File(path, "w") as file:
        file.attrs.update(model_config=json.dumps(config), keras_version=version, layer_names=["it"])
        for name, array in zip(names, weights.values(), strict=True):
            file[f"it/{name}"] = np.float32(array)
        file["it"].attrs["weight_names"] = names
    return path


@pytest.mark.parametrize(
    ("version", "frozen", "stored"),
    [
        ("1.0.6", True, {"param_0": 0, "param_1": 1}),
        ("1.0.7", True, {"param_0": 1, "param_1": 0}),
        ("1.2.2", False, {"dense_1_0_W": 1, "dense_1_W": 0}),  # frozen after the architecture was saved
    ],
)
def test_the_weights_of_a_frozen_layer_in_a_nested_model_of_keras1(tmp_path, version, frozen, stored):
    def dense(name, **settings):
        return {"class_name": "Dense", "config": {"name": name, "output_dim": 2, "bias": False, **settings}}

    layers = [dense("dense_1", batch_input_shape=[None, 2], trainable=not frozen), dense("dense_1_0")]
    config = {"class_name": "Sequential", "config": [{"class_name": "Sequential", "config": layers}]}
    kernels, x = noise(2, 2, 2), noise(3, 2)
    with h5py.File(path := tmp_path / "model.h5", "w") as file:
        file.attrs.update(model_config=json.dumps(config), keras_version=version, layer_names=["inner"])
        for name, index in stored.items():
            file[f"inner/{name}"] = kernels[index]
        file["inner"].attrs["weight_names"] = list(stored)
    assert_close(converted(path, tmp_path, x), x @ kernels[0] @ kernels[1])


@pytest.mark.parametrize(
    ("version", "backend", "shape", "divisor"),
    [
        ("1.0.5", "tensorflow", (2, 2, 3), lambda stored: stored + 0.01),
        ("1.0.6", "theano", (3,), lambda stored: stored + 0.01),
        ("1.0.6", "tensorflow", (3,), lambda stored: np.sqrt(stored + 0.01)),
        ("1.0.7", "theano", (3,), lambda stored: np.sqrt(stored) + 0.01),
        ("1.0.8", "theano", (3,), lambda stored: np.sqrt(stored + 0.01)),
    ],
)
def test_batch_normalization_of_the_first_releases(tmp_path, version, backend, shape, divisor):
    weights = {"gamma": [1, 2, 3], "beta": [4, 5, 6], "running_mean": [1, 0, -1], "running_std": [0, 0.25, 9]}
    settings = {"batch_input_shape": [None, *shape], "epsilon": 0.01, "mode": 0, "axis": -1}
    path = keras1_file(tmp_path / "model.h5", version, backend, "BatchNormalization", settings, weights)
    gamma, beta, mean, stored = np.float32(list(weights.values()))
    x = noise(2, *shape)
    assert_close(converted(path, tmp_path, x), (x - mean) / divisor(stored) * gamma + beta)


def test_an_even_kernel_in_3d_of_keras1_on_theano_is_refused(tmp_path):
    sizes = {f"kernel_dim{axis}": 2 for axis in (1, 2, 3)}
    settings = {"batch_input_shape": [None, 3, 3, 3, 1], "nb_filter": 1, "border_mode": "same", "dim_ordering": "tf"}
    weights = {"W": noise(2, 2, 2, 1, 1), "b": noise(1)}
    path = keras1_file(tmp_path / "model.h5", "1.2.2", "theano", "Convolution3D", settings | sizes, weights)
    with pytest.raises(modelport.UnsupportedError, match="even kernel"):
        modelport.load(path)
