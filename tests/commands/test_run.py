import csv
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


def test_labels_counted_from_one_are_refused():
    with pytest.raises(modelport.InputError, match="class 3, but the model scores only 3"):
        modelport.run("net.onnx", "y.npy", data=X[:3], labels=[1, 2, 3])


def test_one_probability_gives_an_accuracy_and_one_logit_does_not(folder):
    labels = (X @ W)[:, 0] > 0
    saved(folder / "logit.onnx", lambda op, x: op.MatMul(x, W[:, :1]), x=["n", 4])
    saved(folder / "both.onnx", lambda op, x: [y := op.MatMul(x, W[:, :1]), op.Sigmoid(y)], x=["n", 4])
    assert modelport.run("both.onnx", "y.npz", data=X, labels=labels, batch_size=1).facts["accuracy"] == {"y1": 1}
    with pytest.raises(modelport.InputError, match="logit"):
        modelport.run("logit.onnx", "y.npy", data=X, labels=labels)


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


def rows_of(path):
    return list(csv.reader(path.read_text(encoding="utf-8-sig").splitlines()))


@pytest.fixture
def photos(folder):
    (folder / "photos").mkdir()
    for name, colour, size in [("b.png", (10, 20, 30), (8, 6)), ("=a.png", (200, 100, 0), (4, 4))]:
        Image.new("RGB", size, colour).save(folder / "photos" / name)
    return {"data": "photos", "pixel_range": "0..255"}


def test_a_csv_names_files_and_classes_and_holds_no_formula(folder, photos):
    saved(folder / "mean.onnx", lambda op, x: op.GlobalAveragePool(x), x=["n", 3, "h", "w"])
    (folder / "names.txt").write_text("@red\ngrün\nblue\n", encoding="utf-8")
    modelport.run("mean.onnx", "y.CSV", top_k=2, class_names="names.txt", **photos)
    assert rows_of(folder / "y.CSV") == [
        ["file", "class_1", "name_1", "score_1", "class_2", "name_2", "score_2"],
        ["'=a.png", "0", "'@red", "200.0", "1", "grün", "100.0"],
        ["b.png", "2", "blue", "30.0", "1", "grün", "20.0"],
    ]
    (folder / "names.txt").write_text("background\nred\ngreen\nblue\n")
    with pytest.raises(modelport.InputError, match="4 names, but the model scores 3"):
        modelport.run("mean.onnx", "y.csv", class_names="names.txt", **photos)


def test_for_a_csv_pictures_go_singly_through_a_model_that_cannot_be_split(folder, photos):
    saved(folder / "peak.onnx", lambda op, x: op.ReduceMax(x, [0, 2, 3]), x=["n", 3, 4, 4])
    modelport.run("peak.onnx", "y.csv", top_k=1, **photos)
    assert rows_of(folder / "y.csv")[1:] == [["'=a.png", "0", "200.0"], ["b.png", "2", "30.0"]]


def test_a_csv_of_all_values(folder):
    modelport.run("two.onnx", "y.csv", data=X, batch_size=3)
    header, *rows = rows_of(folder / "y.csv")
    assert header == ["example", "y_0", "y_1", "y_2", "y1_0", "y1_1", "y1_2", "y1_3"]
    assert_close(np.float32(rows), np.float32(np.column_stack([range(10), X @ W, X])))


@pytest.mark.parametrize("batch_size", [None, 1])
@pytest.mark.parametrize("net", [lambda op, x: op.Relu(x), lambda op, x: op.ReduceMax(x, [0])], ids=["split", "whole"])
def test_pictures_keep_their_own_sizes(folder, photos, net, batch_size):
    saved(folder / "open.onnx", net, x=["n", 3, "h", "w"])
    modelport.run("open.onnx", "y.npz", batch_size=batch_size, **photos)
    found = dict(np.load("y.npz"))
    assert found.pop("files").tolist() == ["=a.png", "b.png"]
    assert {name: (y.shape, y.max()) for name, y in found.items()} == {
        "y/=a.png": ((1, 3, 4, 4), 200),
        "y/b.png": ((1, 3, 6, 8), 30),
    }


@pytest.mark.parametrize(("size", "crop"), [([4, 4], None), (["h", "w"], 4)])
def test_the_short_side_is_resized_and_the_centre_cropped(folder, size, crop):
    picture = Image.fromarray(np.random.default_rng(0).integers(0, 256, (12, 21, 3), np.uint8))
    picture.save("a.png")
    saved(folder / "same.onnx", lambda op, x: op.Relu(x), x=["n", *size, 3])
    options = {"data": "a.png", "pixel_range": "0..255", "center_crop": crop}
    modelport.run("same.onnx", "y.npy", resize=6, **options)
    assert_close(np.load("y.npy")[0], np.float32(picture.resize((10, 6), Image.Resampling.BILINEAR))[1:5, 3:7], 0)
    with pytest.raises(modelport.InputError, match="--resize 4 or more"):
        modelport.run("same.onnx", "y.npy", resize=3, **options)
