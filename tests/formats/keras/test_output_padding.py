"""Keras 3 up to 3.14 did not save the output_padding of a transposed convolution."""

import json
from zipfile import ZipFile

import h5py
import pytest

import modelport
from tests.support.graphs import assert_close, noise, run_onnx

X = noise(2, 6, 6, 2)


def without_padding(text):
    return json.dumps(
        json.loads(text, object_hook=lambda found: {k: v for k, v in found.items() if k != "output_padding"})
    )


@pytest.fixture
def check_old(save):
    """Holds the conversion of an old file to the model. It must be refused without `assume`, if that is given."""

    def checked(model, assume=None, name="model.keras", x=X, is_asked=True):
        path = save(model, name)
        if path.suffix == ".h5":
            with h5py.File(path, "r+") as file:
                file.attrs["model_config"] = without_padding(file.attrs["model_config"])
        else:
            with ZipFile(path) as new, ZipFile(path := path.with_name("old.keras"), "w") as old:
                for member in new.namelist():
                    content = new.read(member)
                    old.writestr(member, without_padding(content) if member == "config.json" else content)
        if assume and is_asked:
            with pytest.raises(modelport.UnsupportedError, match=f"--assume output-padding={assume}"):
                modelport.load(path)
        options = {"assume": {"output-padding": assume}} if assume else {}
        report = modelport.convert(path, target := path.with_suffix(".onnx"), **options)
        assert_close(run_onnx(target, {report.inputs[0].name: x})[report.outputs[0].name], model(x))

    return checked


@pytest.mark.parametrize("name", ["model.keras", "model.h5"])
def test_a_functional_model_shows_it(keras3, check_old, name):
    image = keras3.Input(X.shape[1:])
    y = keras3.layers.Conv2DTranspose(2, 3, 2, output_padding=1)(image)
    check_old(keras3.Model(image, keras3.layers.ReLU()(y)), name=name)


@pytest.mark.parametrize(
    ("padding", "output_padding", "assume"),
    [("valid", None, None), ("same", None, None), ("valid", 2, "derived"), ("same", 1, "derived")],
)
def test_a_sequential_is_believed_only_if_it_shows_the_default(keras3, check_old, padding, output_padding, assume):
    layer = keras3.layers.Conv2DTranspose(2, (4, 2), strides=3, padding=padding, output_padding=output_padding)
    check_old(
        keras3.Sequential([keras3.Input(X.shape[1:]), layer, keras3.layers.ReLU(), keras3.layers.Conv2D(1, 1)]), assume
    )


@pytest.mark.parametrize(("size", "assume"), [(11, "default"), (13, None), (32, None)])
def test_a_reused_layer_has_a_stale_shape(keras3, check_old, size, assume):
    head = keras3.layers.Conv2D(2, 3)
    keras3.Sequential([keras3.Input((size, size, 3)), head])
    layer = keras3.layers.Conv2DTranspose(3, 3, strides=2, padding="same")
    check_old(keras3.Sequential([keras3.Input(X.shape[1:]), layer, head]), assume)


@pytest.mark.parametrize(
    ("settings", "assume"),
    [
        ({"kernel_size": 3, "strides": 2, "padding": "same"}, None),
        ({"kernel_size": 4, "strides": 2, "padding": "same"}, None),
        ({"kernel_size": 2, "strides": 2}, None),
        ({"kernel_size": 3}, None),
        ({"kernel_size": 4, "padding": "same"}, None),
        ({"kernel_size": 3, "strides": 2}, "default"),
        ({"kernel_size": 3, "strides": 2, "output_padding": 1}, "1"),
    ],
)
def test_a_last_layer_needs_the_option_only_if_unpadded_windows_overlap(keras3, check_old, settings, assume):
    image = keras3.Input(X.shape[1:])
    check_old(keras3.Model(image, keras3.layers.Conv2DTranspose(2, **settings)(image)), assume)


def test_a_wrapped_layer(keras3, check_old):
    layer = keras3.layers.TimeDistributed(keras3.layers.Conv1DTranspose(2, 3, 2, output_padding=1))
    check_old(keras3.Sequential([keras3.Input(X.shape[1:]), layer]), "1")


def test_the_option_also_reaches_a_layer_that_is_not_asked_about(keras3, check_old):
    image = keras3.Input(X.shape[1:])
    model = keras3.Model(image, keras3.layers.Conv2DTranspose(2, 3, 2, "same", output_padding=0)(image))
    check_old(model, "0", is_asked=False)
