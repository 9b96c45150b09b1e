import json

import numpy as np
import pytest
from PIL import Image

import modelport
from tests.support.graphs import assert_close, noise
from tests.support.running import saved

W, X = noise(4, 3), noise(10, 4)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)
    saved(tmp_path / "net.onnx", lambda op, x: op.MatMul(x, W), x=[4, 4])
    saved(tmp_path / "two.onnx", lambda op, x: [op.MatMul(x, W), op.Transpose(x)], x=["n", 4])
    saved(tmp_path / "centre.onnx", lambda op, x: op.Sub(x, op.ReduceMean(x, [0])), x=["n", 4])
    return tmp_path


def test_results_rate_and_accuracy(cli):
    labels = (X @ W).argmax(axis=1)
    labels[-3:] = (labels[-3:] + 1) % 3
    np.save("labels.npy", labels)
    code, out, _ = cli("run", "net.onnx", "--data", "x.npy", "--labels", "labels.npy", "-o", "y.npy", "--json")
    facts = json.loads(out)["facts"]
    assert (code, facts["examples"], facts["accuracy"]) == (0, 10, {"y": 0.7})
    assert facts["examples_per_second"] > 0
    assert_close(np.load("y.npy"), X @ W)


def test_each_output_is_joined_along_its_own_batch_axis(folder):
    before = set(folder.iterdir())
    modelport.run("two.onnx", "y.npz", data="x.npy", batch_size=3)
    assert_close(dict(np.load("y.npz")), {"y": X @ W, "y1": X.T})
    assert set(folder.iterdir()) - before == {folder / "y.npz"}


def test_mixed_examples_are_run_whole():
    x = noise(1000, 4)
    report = modelport.run("centre.onnx", "y.npy", data=x)
    assert_close(np.load("y.npy"), x - x.mean(axis=0))
    assert "ReduceMean" in report.notes[0]


def test_a_folder_of_images_in_order_and_preprocessed(folder):
    (folder / "photos").mkdir()
    for name, colour, size in [("b.png", (10, 20, 30), (9, 7)), ("a.png", (200, 100, 0), (5, 5))]:
        Image.new("RGB", size, colour).save(folder / "photos" / name)
    saved(folder / "mean.onnx", lambda op, x: op.Flatten(op.GlobalAveragePool(x)), x=["n", 3, "h", "w"])
    modelport.run("mean.onnx", "y.npy", data="photos", scale=0.5, swap_rb=True)
    assert_close(np.load("y.npy"), [[0, 50, 100], [15, 10, 5]])

    saved(folder / "same.onnx", lambda op, x: op.Relu(x), x=["n", 3, "h", "w"])
    with pytest.raises(modelport.InputError, match="changes with the examples"):
        modelport.run("same.onnx", "z.npy", data="photos", pixel_range="0..255")
    assert not (folder / "z.npy").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("net.onnx -o y.npy", "--data"),
        ("net.onnx --data x.npy -o y.txt", "an .npz"),
        ("two.onnx --data x.npy -o y.npy", "cannot hold 'y', 'y1'"),
        ("net.onnx --data x.npy -o x.npy", "also a source"),
        ("net.onnx --data x.npy -o y.npy --providers AbacusExecutionProvider", "not part of this ONNX Runtime"),
    ],
)
def test_refusals_write_nothing(cli, folder, arguments, message):
    before = {file: file.read_bytes() for file in folder.iterdir()}
    code, _, err = cli("run", *arguments.split())
    assert code == 2 and message in err
    assert {file: file.read_bytes() for file in folder.iterdir()} == before


def test_the_notes_of_the_conversion_are_kept(tmp_path):
    (net := tmp_path / "net.prototxt").write_text("""
        layer { name: "data" type: "MemoryData" top: "data" top: "label" transform_param { mean_value: 104 }
                memory_data_param { batch_size: 1 channels: 1 height: 2 width: 2 } }
        layer { name: "relu" type: "ReLU" bottom: "data" top: "relu" }""")
    notes = modelport.convert(net, tmp_path / "net.onnx").notes
    assert any("mean" in note for note in notes)
    assert modelport.Predictor(net).notes == notes
    assert modelport.run(net, tmp_path / "out.npy", data=np.ones((1, 1, 2, 2))).notes == notes


def test_batches_are_stored_along_the_axis_that_counts_examples(tmp_path):
    saved(tmp_path / "turn.onnx", lambda op, x: op.Transpose(x, perm=(1, 0, 2)), x=["n", 3, 2])
    modelport.run("turn.onnx", "out.npy", data=noise(7, 3, 2), batch_size=3)
    assert_close(np.load("out.npy"), noise(7, 3, 2).transpose(1, 0, 2), 0)
