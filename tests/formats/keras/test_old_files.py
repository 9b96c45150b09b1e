"""Files that today's Keras would misread, or compute differently from the Keras that wrote them."""

import json
from zipfile import ZipFile

import h5py
import numpy as np
import pytest

import modelport
from tests.support.graphs import assert_close, noise, run_onnx


def backdate(path, version, edit=lambda config: None):
    with h5py.File(path, "r+") as file:
        edit(config := json.loads(file.attrs["model_config"]))
        file.attrs.update(model_config=json.dumps(config), keras_version=version)
    return path


def converted(path, x):
    report = modelport.convert(path, target := path.with_suffix(".onnx"))
    return run_onnx(target, {report.inputs[0].name: x})[report.outputs[0].name]


def as_a_list_of_layers(sequential):
    """Until Keras 2.2.2, with no name and no InputLayer."""
    sequential["config"] = sequential["config"]["layers"][1:]


@pytest.mark.parametrize("is_whole", [True, False])
@pytest.mark.parametrize("separator", ["\\", "/"])
@pytest.mark.parametrize(("layers", "step"), [("layers", 1), ("_layer_checkpoint_dependencies", 2)])
def test_weights_saved_on_windows_or_by_tensorflow_2_13(keras2, save, tmp_path, is_whole, separator, layers, step):
    inner = keras2.Sequential([keras2.layers.GRU(2, input_shape=(4, 3))])
    model, x = keras2.Sequential([inner, *(keras2.layers.Dense(2) for _ in range(7))]), noise(2, 4, 3)
    with ZipFile(save(model, "new.keras")) as archive:
        archive.extractall(tmp_path)
    with h5py.File(tmp_path / "model.weights.h5") as new, h5py.File(weights := tmp_path / "old.h5", "w") as old:
        new.copy("vars", old)
        paths = {path: path for path in ("layers/dense", "layers/sequential/layers/gru/cell")}
        paths |= {f"layers/dense_{number}": f"layers/dense_{number * step}" for number in range(1, 7)}
        for path, old_path in paths.items():
            new.copy(f"{path}/vars", old, old_path.replace("/", separator).replace("layers", layers) + "/vars")
    with ZipFile(tmp_path / "old.keras", "w") as archive:
        archive.write(weights, "model.weights.h5")
        for name in ("config.json", "metadata.json"):
            archive.write(tmp_path / name, name)
    (tmp_path / "model.json").write_text(model.to_json())
    source = tmp_path / "old.keras" if is_whole else [tmp_path / "model.json", weights]
    report = modelport.convert(source, target := tmp_path / "model.onnx", verify=False)
    assert_close(run_onnx(target, {report.inputs[0].name: x})[report.outputs[0].name], model(x))


def test_keras_3_0_0_named_the_inner_modules_of_initializers(keras3, save):
    path = save(model := keras3.Sequential([keras3.Input((3,)), keras3.layers.Dense(2)]))
    with ZipFile(path) as new, ZipFile(path := path.with_name("old.keras"), "w") as old:
        for member in new.namelist():
            inner = b'"keras.src.initializers.random_initializers", "class_name": "GlorotUniform"'
            old.writestr(
                member, new.read(member).replace(b'"keras.initializers", "class_name": "GlorotUniform"', inner)
            )
        assert inner in old.read("config.json")
    assert_close(converted(path, noise(2, 3)), model(noise(2, 3)))


def test_a_nested_model_whose_frozen_layers_the_architecture_does_not_show(keras2, save):
    """Standalone Keras did not save that a model was frozen, but stored its weights last."""

    def edit(config):
        config["config"]["layers"][1]["config"]["layers"][1]["config"]["trainable"] = True

    inner = keras2.Sequential([keras2.layers.Dense(3, input_shape=(3,), trainable=False), keras2.layers.Dense(3)])
    model, x = keras2.Sequential([keras2.Input((3,)), inner]), noise(2, 3)
    assert_close(converted(backdate(save(model), "2.2.4", edit), x), model(x))


def test_renamed_layers_of_a_nested_model_keep_their_weights(keras2, save):
    first, second = keras2.layers.Dense(3, input_shape=(3,), name="a"), keras2.layers.Dense(3, name="b")
    inner = keras2.Sequential([first, second])
    first._name, second._name = "b", "a"
    model, x = keras2.Sequential([keras2.Input((3,)), inner]), noise(2, 3)
    assert_close(converted(save(model), x), model(x))


def test_a_sequential_names_its_input_after_its_first_layer(keras2, save):
    path = save(keras2.Sequential([keras2.layers.Dense(2, input_shape=(3,), name="first")]))
    model = modelport.load(backdate(path, "2.1.5", as_a_list_of_layers))
    assert (list(model.inputs), list(model.outputs)) == (["first_input"], ["first"])


def test_a_nested_sequential_has_one_name_in_every_load(keras2, save):
    def edit(config):
        as_a_list_of_layers(config)
        as_a_list_of_layers(config["config"][0])

    model = keras2.Sequential([keras2.Sequential([keras2.layers.Dense(2, input_shape=(3,))]), keras2.layers.Dense(4)])
    path, x = backdate(save(model), "2.0.8", edit), noise(2, 3)
    assert_close(converted(path, x), model(x))
    assert list(modelport.load(path).inputs) == ["sequential_2_input"]


@pytest.mark.parametrize("use_bias", [True, False])
def test_a_gru_from_before_reset_after(keras2, save, use_bias):
    gru = keras2.layers.GRU(4, reset_after=False, use_bias=use_bias)
    model, x = keras2.Sequential([keras2.Input((5, 3)), keras2.layers.Bidirectional(gru)]), noise(2, 5, 3)

    def edit(config):
        del config["config"]["layers"][1]["config"]["layer"]["config"]["reset_after"]

    assert_close(converted(backdate(save(model), "2.0.8", edit), x), model(x))


@pytest.mark.parametrize(("version", "row"), [("2.2.4", [0, 2, 4, 4]), ("2.2.4-tf", [0, 1, 3, 4])])
def test_bilinear_upsampling_had_no_half_pixel_centres(keras2, save, version, row):
    model = keras2.Sequential([keras2.Input((1, 2, 1)), keras2.layers.UpSampling2D(interpolation="bilinear")])
    actual = converted(backdate(save(model), version), np.float32([0, 4]).reshape(1, 1, 2, 1))
    assert_close(actual[0, :, :, 0], np.float32([row, row]))


def test_a_masked_step_of_bidirectional_repeated_the_last_output(keras2, save):
    both = keras2.layers.Bidirectional(keras2.layers.SimpleRNN(2, return_sequences=True))
    model = keras2.Sequential([keras2.Input((3, 4)), keras2.layers.Masking(), both])
    path, x = backdate(save(model), "2.3.1"), noise(1, 3, 4) * np.float32([[1], [0], [1]])
    wanted = model(x).numpy()
    wanted[0, 1] = [*wanted[0, 0, :2], *wanted[0, 2, 2:]]
    assert_close(converted(path, x), wanted)


def test_operations_and_lists_of_axes_in_an_h5_file_of_keras3(keras3, check):
    """Keras 3 itself cannot load the first, as in its MobileNetV3, and loses the second."""
    x = keras3.Input((3, 4))
    y = keras3.layers.Add()([x, keras3.ops.relu6(x + 3.0) * (1 / 6)])
    model = keras3.Model(x, [keras3.layers.Softmax(axis=[1, 2])(y), keras3.ops.mean(y[:, 1:], axis=(1, 2))])
    check(model, [noise(2, 3, 4)], name="model.h5", verify=True)


def test_time_distributed_of_an_old_keras_passes_a_mask_by_a_layer_without_masking(keras2, save):
    def edit(config):
        config["config"]["layers"][1]["config"]["mask_zero"] = True

    layers, x = keras2.layers, np.array([[1, 2, 0, 0], [3, 0, 1, 2]], np.float32)
    embedding, reshape, rnn = layers.Embedding(4, 3), layers.TimeDistributed(layers.Reshape((3,))), layers.SimpleRNN(2)
    path = save(keras2.Sequential([keras2.Input((4,)), embedding, reshape, rnn]))
    assert_close(converted(backdate(path, "2.1.5", edit), x), rnn(embedding(x), mask=keras2.backend.constant(x) != 0))
