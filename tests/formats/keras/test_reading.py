"""Files of Keras 2 and 3: their names, their cuts and their damage."""

from zipfile import ZipFile

import h5py
import numpy as np
import pytest

import modelport
from tests.support.graphs import assert_close, noise, run_onnx


def names(tensors):
    return [tensor.name for tensor in tensors]


def convnet(keras):
    layers, x = keras.layers, keras.Input((6, 8, 3), name="image")
    y = layers.Conv2D(4, 3, padding="same", activation="hard_sigmoid", name="conv")(x)
    y = layers.Dropout(0.5)(layers.MaxPooling2D(name="pool")(y))
    return keras.Model(x, layers.Dense(5, name="logits")(layers.Flatten()(y)))


@pytest.mark.parametrize("name", ["model.h5", "model.keras"])
def test_either_keras_writes_either_file(keras, check, name):
    """The slope of `hard_sigmoid` shows which Keras loaded it."""
    report, counts = check(convnet(keras), [noise(2, 6, 8, 3)], name=name, verify=True)
    assert (names(report.inputs), names(report.outputs)) == (["image"], ["logits"])
    assert report.facts["engine"] == "native" and report.parity.passed
    assert (counts["Conv"], counts["Transpose"]) == (1, 1)


def test_a_file_is_known_by_its_content(keras, save, tmp_path):
    model = convnet(keras)
    path, x = save(model).rename(tmp_path / "download.bin"), noise(2, 6, 8, 3)
    assert_close(run_onnx(modelport.load(path), {"image": x})["logits"], model(x))


def test_dicts_and_shared_layers(keras, save):
    shared, a, b = keras.layers.Dense(2, name="shared"), keras.Input((3,), name="z"), keras.Input((3,), name="a")
    model = keras.Model({"z": a, "a": b}, [shared(a), shared(b)])
    feeds = {"z": noise(4, 3), "a": noise(4, 3, seed=1)}
    actual = run_onnx(modelport.load(save(model, "model.keras")), feeds)
    assert_close(actual, dict(zip(["shared", "shared_1"], model(feeds), strict=True)))


def test_layers_name_the_cuts(keras, save, tmp_path):
    model, x = convnet(keras), noise(2, 6, 8, 4)
    report = modelport.convert(save(model), tmp_path / "cut.onnx", inputs="conv", outputs="pool")
    assert report.parity.passed
    assert_close(run_onnx(tmp_path / "cut.onnx", {"conv": x}), {"pool": model.get_layer("pool")(x)})


def test_a_shape_that_keras_does_not_take_is_refused(keras, save):
    with pytest.raises(modelport.UnsupportedError, match=r"cannot run it on these shapes.*7, 8, 3"):
        modelport.load(save(convnet(keras)), inputs="image[1,7,8,3]")


def test_attention_and_preprocessing(keras, check):
    layers, x = keras.layers, keras.Input((5, 6))
    y = layers.Normalization(mean=np.arange(6.0).tolist(), variance=[2.0] * 6)(layers.Rescaling(0.5, 1)(x))
    y = layers.LayerNormalization()(y + layers.MultiHeadAttention(2, 3)(y, y, use_causal_mask=True))
    check(keras.Model(x, layers.GlobalAveragePooling1D()(y[:, 1:] * 2.0)), [noise(2, 5, 6)], verify=True)


def test_a_custom_layer_is_named(keras, save):
    class Doubling(keras.layers.Layer):
        def call(self, x):
            return 2 * x

    path = save(keras.Sequential([keras.Input((3,)), Doubling()]))
    with pytest.raises(modelport.UnsupportedError, match=r"Doubling.*export a SavedModel"):
        modelport.load(path, trust_source=True)


def test_a_damaged_archive_is_refused(keras3, save):
    model = convnet(keras3)
    content = (path := save(model)).read_bytes()
    path.write_bytes(content.replace(model.get_weights()[1].tobytes(), bytes(16)))
    with pytest.raises(modelport.InputError, match="checksum"):
        modelport.load(path)


def test_a_missing_weight_is_refused(keras, save):
    with h5py.File(path := save(convnet(keras), "model.h5"), "r+") as file:
        file["model_weights/conv"].attrs["weight_names"] = file["model_weights/conv"].attrs["weight_names"][:1]
    with pytest.raises(modelport.UnsupportedError, match=r"cannot load it.*conv"):
        modelport.load(path)


def test_weights_that_the_file_cannot_hold_are_not_allocated(keras, save):
    with h5py.File(path := save(convnet(keras), "model.h5"), "r+") as file:
        file.attrs["model_config"] = file.attrs["model_config"].replace('"units": 5', '"units": 5000000')
    with pytest.raises(modelport.UnsupportedError, match=r"'logits' declares a weight of shape \[48, 5000000\]"):
        modelport.load(path)


def test_names_that_tensorflow_does_not_allow(keras3, check):
    x = keras3.Input((3,), name="größe")
    report, _ = check(keras3.Model(x, keras3.layers.Dense(2, name="my layer")(x)), [noise(2, 3)], verify=True)
    assert (names(report.inputs), names(report.outputs)) == (["größe"], ["my layer"])


def test_the_zip_of_a_model_hubs_folder_is_no_keras_file(tmp_path):
    with ZipFile(tmp_path / "hub.zip", "w") as archive:
        archive.writestr("config.json", "{}")
        archive.writestr("tf_model.h5", "weights")
    with pytest.raises(modelport.InputError, match="Unpack it"):
        modelport.load(tmp_path / "hub.zip")
