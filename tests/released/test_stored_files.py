"""What users stored with a release opens whole, and the names that it made public stay.

The folder of a release holds files that it wrote, and the inputs from which it wrote them. Never write them again.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

import modelport
from tests.released.public_names import public_names
from tests.support.weights import assert_same

RELEASE = Path(__file__).with_name("0.1.0")


@pytest.fixture(autouse=True)
def stored_files(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASE, tmp_path / "files"))


def initializers(path):
    return {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in onnx.load(path).graph.initializer}


def test_public_names_stay():
    released, current = json.loads(Path("names.json").read_text()), public_names(RELEASE)
    assert [(group, name) for group in current for name in released[group] if name not in current[group]] == []


def test_a_record_passes_its_model_and_fails_another():
    assert modelport.verify("net.onnx", expect="record.npz")
    assert not modelport.verify("flipped.onnx", expect="record.npz")


@pytest.mark.parametrize("case", ["", "case1/", "case2/", "case3/"])
def test_each_case_of_a_record_counts(case):
    arrays = dict(np.load("record.npz"))
    arrays[f"{case}out/y"] += 0.25
    np.savez("changed.npz", **arrays)
    assert not modelport.verify("net.onnx", expect="changed.npz")


def test_a_config_runs_each_entry_with_its_options():
    report = modelport.check(jobs=1)
    assert {outcome.name: outcome.result for outcome in report.outcomes} == dict.fromkeys(
        ["camera", "build/transplanted.caffemodel", "net.onnx"], "passed"
    )
    assert onnx.load("build/camera.onnx").opset_import[0].version == 13
    assert modelport.verify("net.onnx", "build/camera.onnx", swap_rb=True, mean=[1, 2, 3])


def test_a_map_with_every_key_rebuilds_the_net():
    assert modelport.transplant("checkpoint.npz", "flipped.onnx", "out.onnx", map="map.toml", expect="record.npz")
    assert modelport.verify("net.onnx", "out.onnx")


@pytest.mark.parametrize("suffix", [".npz", ".safetensors"])
@pytest.mark.parametrize(
    ("stem", "depthwise", "matrix", "gates"),
    [("weights", "(CM)1HW", "ROI", "iofg"), ("tensorflow", "HWCM", "RIO", "ifgo")],
)
def test_exported_weights_keep_their_numbers_and_labels(stem, suffix, depthwise, matrix, gates):
    weights, original = modelport.load_weights(stem + suffix), initializers("recurrent.onnx")
    assert {name: (one.role, one.layout, one.layer, one.gates, one.channels) for name, one in weights.items()} == {
        "d": ("depthwise", depthwise, "depthwise", None, 2),
        "bias": ("bias", None, "depthwise", None, None),
        "W": ("lstm_input", matrix, "lstm", gates, None),
        "R": ("lstm_recurrent", matrix, "lstm", gates, None),
        "B": ("lstm_bias", "R(BO)", "lstm", gates, None),
    }
    assert weights.framework == "onnx"
    assert_same(weights, original if stem == "weights" else dict(np.load("tensorflow.npz")))
    assert np.array_equal(weights["d"].to_layout("(CM)1HW"), original["d"])
    assert modelport.verify("recurrent.onnx", stem + suffix)


def test_a_written_prototxt_is_ours_to_replace_until_it_is_edited():
    assert modelport.verify("net.onnx", ["written.prototxt", "written.caffemodel"])
    text = Path("written.prototxt").read_text()
    assert modelport.convert("flipped.onnx", "written.caffemodel")
    Path("written.prototxt").write_text(text + "# mine\n")
    with pytest.raises(modelport.InputError, match="was edited"):
        modelport.convert("net.onnx", "written.caffemodel")
