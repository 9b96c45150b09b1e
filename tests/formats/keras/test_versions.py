"""Files that real old versions of Keras saved, held to what those versions computed.

`versions.zip` holds a choice of what `scripts/keras_versions/save_all.sh` writes.
"""

import sys
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest

import modelport
from tests.formats.keras.test_old_files import backdate
from tests.support.graphs import assert_close, noise, run_onnx

ARCHIVE = Path(__file__).with_name("versions.zip")


@pytest.fixture
def saved(tmp_path):
    def extracted(name):
        with ZipFile(ARCHIVE) as archive:
            results = archive.extract(f"{name.rpartition('.')[0]}.npz", tmp_path)
            return Path(archive.extract(name, tmp_path)), dict(np.load(results))

    return extracted


def assert_converts(source, results, **options):
    """With parity on, so the reference must have the old meaning too."""
    target = source.with_suffix(".onnx")
    report = modelport.convert(source, target, engine="native", data={"x": results["x"]}, **options)
    assert_close(run_onnx(target, {"x": results["x"]})[report.outputs[0].name], results["arr_0"], 3e-5)


@pytest.mark.parametrize(
    "name",
    [
        "keras-1.2.2/flatten.h5",
        "keras-2.0.8/separable_dilated.h5",
        "keras-2.1.5/each_step_mask.h5",
        "keras-2.2.4/bidirectional_first_step.h5",
        "keras-2.2.4/masked_every_step.h5",
        "keras-2.2.4/masked_first_step_backwards.h5",
        "keras-2.2.4/masked_softmax.h5",
        "keras-2.3.1/fixed_batch_embedding.h5",
        "tf-1.13.2/bidirectional_last.h5",
        "tf-1.15.5/bilinear.h5",
        "tf-1.15.5/fixed_batch_embedding.h5",
        "tf-2.3.4/masked_relu.h5",
        "tf-2.9.3/each_step_mask.h5",
        "tf-2.9.3/multi_head_mask.h5",
        "keras-3.3.3/multiply_two_masks.keras",
        "keras-3.9.2/multi_head_dropout.keras",
        "keras-3.9.2/transposed_padded_inside.keras",
        "keras-3.15.1/attention_to_masked.keras",
        "keras-3.15.1/bidirectional_mask.keras",
        "keras-3.15.1/masked_steps_mask.keras",
    ],
)
def test_a_layer_keeps_the_meaning_that_it_was_saved_with(saved, name):
    assert_converts(*saved(name))


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        ("tf-1.14.0/bilinear.h5", "upsampling", "bilinear"),
        ("tf-1.14.0/nearest.h5", "upsampling", "nearest"),
        ("tf-1.14.0/fixed_batch_embedding.h5", "time-distributed-mask", "used"),
        ("tf-1.13.2/fixed_batch_embedding.h5", "time-distributed-mask", "ignored"),
    ],
)
def test_what_a_file_does_not_tell_needs_an_assumption(saved, name, key, value):
    source, results = saved(name)
    with pytest.raises(modelport.UnsupportedError, match=f"--assume {key}={value}"):
        modelport.load(source)
    assert_converts(source, results, assume={key: value})


def test_a_reference_in_another_interpreter_gets_the_assumption(saved):
    assert_converts(*saved("tf-1.14.0/bilinear.h5"), assume={"upsampling": "bilinear"}, reference_python=sys.executable)


def test_a_softmax_of_keras_2_4_may_have_read_its_mask(keras2, save):
    layers = [keras2.Input((3, 3), name="x"), keras2.layers.Masking(), keras2.layers.Softmax()]
    source, x = backdate(save(keras2.Sequential(layers)), "2.4.0"), noise(1, 3, 3) * np.float32([[1], [1], [0]])
    with pytest.raises(modelport.UnsupportedError, match="--assume softmax-mask=used"):
        modelport.load(source)
    for value, weights in [("ignored", np.exp(x)), ("used", np.exp(x) * np.float32([1, 1, 0]))]:
        results = {"x": x, "arr_0": weights / weights.sum(-1, keepdims=True)}
        assert_converts(source, results, assume={"softmax-mask": value}, inputs={"x": [1, 3, 3]})


def test_an_unknown_assumption_is_refused(saved):
    with pytest.raises(modelport.InputError, match="does not apply to a Keras source"):
        modelport.load(saved("tf-1.15.5/bilinear.h5")[0], assume={"crop": "origin"})


@pytest.mark.parametrize(
    ("name", "message"),
    [("keras-2.2.4/masked_stack.h5", "a layer for each cell")],
)
def test_what_cannot_be_restored_is_refused(saved, name, message):
    with pytest.raises(modelport.UnsupportedError, match=message):
        modelport.load(saved(name)[0])


@pytest.mark.parametrize(
    ("package", "name"), [("keras2", "keras-2.0.8/flatten.h5"), ("keras3", "keras-3.3.3/flatten.keras")]
)
def test_the_settings_of_keras_neither_count_nor_change(request, saved, package, name):
    """These are what keras.json sets."""
    keras = request.getfixturevalue(package)
    backend, policies = keras.backend, keras.mixed_precision
    backend.set_image_data_format("channels_first")
    backend.set_floatx("float16")
    policies.set_global_policy("mixed_float16")
    try:
        assert_converts(*saved(name))
        settings = backend.image_data_format(), backend.floatx(), policies.global_policy().name
        assert settings == ("channels_first", "float16", "mixed_float16")
    finally:
        backend.set_image_data_format("channels_last")
        backend.set_floatx("float32")
        policies.set_global_policy("float32")
