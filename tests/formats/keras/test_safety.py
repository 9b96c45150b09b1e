"""What a Keras file may do while it is loaded."""

import json
import zipfile

import h5py
import numpy as np
import pytest

import modelport
from tests.support.graphs import assert_close, noise, run_onnx


def file_with(folder, layer, **attributes):
    config = {"class_name": "Sequential", "config": {"name": "model", "layers": [layer]}}
    with h5py.File(path := folder / "model.h5", "w") as file:
        file.attrs.update({"model_config": json.dumps(config), "keras_version": "2.15.0", **attributes})
    return path


def layer(kind, module=None, **settings):
    return {"class_name": kind, "module": module, "config": {"name": "it", **settings}}


def function(module, name):
    return {"class_name": "function", "module": module, "config": name, "registered_name": "function"}


@pytest.mark.parametrize(
    ("described", "message"),
    [
        (layer("Lambda"), "Lambda 'it' holds or loads Python code"),
        (layer("TimeDistributed", layer=layer("Lambda")), "Lambda 'it'"),
        (layer("Dense", activation={"class_name": "__lambda__", "config": {}}), "__lambda__"),
        (layer("TFSMLayer", "keras.layers", filepath="other"), "TFSMLayer 'it'"),
        ({**layer("Dense", "keras.layers"), "registered_name": "Lambda"}, "holds or loads"),
        (layer("Thing", "their_package"), "comes from the module 'their_package'"),
        (layer("os.getcwd", "keras.layers"), "comes from the module"),
        (layer("Dense", activation=function("builtins", "print")), "the function builtins.print"),
        (layer("Dense", activation=function("keras.utils", "get_file")), "the function keras.utils.get_file"),
        (layer("TFOpLambda", function="io.read_file"), "calls tf.io.read_file"),
        (layer("TensorFlowOpLayer", node_def={"op": "WriteFile"}), "runs the op WriteFile"),
        (layer("IntegerLookup", vocabulary="words.txt"), "reads the file 'words.txt'"),
    ],
)
def test_code_and_other_files_need_trust(tmp_path, described, message):
    with pytest.raises(modelport.UnsupportedError, match="--trust-source") as refusal:
        modelport.load(file_with(tmp_path, described))
    assert message in str(refusal.value)


@pytest.mark.parametrize("name", ["model.h5", "model.keras"])
def test_a_lambda_runs_only_when_trusted(keras, save, tmp_path, cli, name):
    square = keras.layers.Lambda(lambda x: x * x, output_shape=lambda shape: shape, name="square")
    path = save(keras.Sequential([keras.Input((3,), name="x"), square]), name)
    for command in (["convert", "-o", tmp_path / "model.onnx"], ["record", "-o", tmp_path / "record.npz"], ["inspect"]):
        outcome = cli(*command, path)
        assert outcome.code == 2 and "Lambda 'square'" in outcome.err
    assert cli("convert", path, "-o", tmp_path / "model.onnx", "--trust-source").code == 0
    assert_close(run_onnx(tmp_path / "model.onnx", {"x": noise(2, 3)}), {"square": noise(2, 3) ** 2})


@pytest.mark.parametrize("name", ["model.h5", "model.keras"])
def test_functions_of_tensorflow_and_a_custom_loss_need_none(keras, check, name):
    tf, x = pytest.importorskip("tensorflow"), keras.Input((3,))
    y = keras.layers.Dense(4, activation="swish" if hasattr(keras, "ops") else tf.nn.leaky_relu)(x)
    model = keras.Model(x, y if hasattr(keras, "ops") else tf.reduce_mean(tf.concat([y, -x], 1), 1))
    model.compile("sgd", lambda wanted, actual: actual)
    check(model, [noise(2, 3)], name=name)


def test_links_to_other_files_are_refused(tmp_path):
    with h5py.File(tmp_path / "other.h5", "w") as other:
        other["kernel"] = np.ones(3)
    with h5py.File(path := file_with(tmp_path, layer("Dense")), "r+") as file:
        file["model_weights"] = h5py.ExternalLink(tmp_path / "other.h5", "/")
    with zipfile.ZipFile(archive := tmp_path / "model.keras", "w") as members:
        members.write(path, "model.weights.h5")
        members.writestr("config.json", "{}")
    for source in (path, archive):
        with pytest.raises(modelport.InputError, match="lies in another file"):
            modelport.load(source)


def test_a_lambda_beyond_a_cut_does_not_run_in_a_file_that_looks_like_weights(keras2, save, capsys):
    y = keras2.layers.Dense(2, name="y")(x := keras2.Input((3,)))
    path = save(keras2.Model(x, keras2.layers.Lambda(lambda x: print("it ran") or x)(y)))
    with h5py.File(path, "r+") as file:
        file.create_group("vars")
    capsys.readouterr()
    modelport.load(path, outputs="y")
    assert "it ran" not in capsys.readouterr().out


def test_an_archive_that_states_keras1_is_refused(tmp_path):
    """The weights of Keras 1 would be read from the archive as a whole, rather than from the screened member."""
    with zipfile.ZipFile(archive := tmp_path / "model.keras", "w") as members:
        members.write(file_with(tmp_path, layer("Dense")), "model.weights.h5")
        members.writestr("config.json", "{}")
        members.writestr("metadata.json", '{"keras_version": "1.2.2"}')
    with pytest.raises(modelport.InputError, match=r"Keras 1\.2\.2 did not write"):
        modelport.load(archive)
