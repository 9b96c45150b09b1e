"""A short seeded run of the fuzzer over each parser: a damaged file converts, or is refused by name."""

import pickle
import shutil
from collections import Counter
from pathlib import Path

import h5py
import numpy as np
import pytest

import modelport
from scripts.fuzz import Case, outcome, outcomes
from tests.formats.caffe2.nets import Net, save_minidb
from tests.support.graphs import noise
from tests.support.models import CAFFE, FROZEN, save_convnet

TORCH = Path(__file__).parent / "checkpoints/fixtures"
WEIGHTS = {"w": noise(2, 3, 1, 1), "b": noise(2)}


def copied(*files):
    return lambda folder: [shutil.copy(file, folder) for file in files]


def caffe2(folder):
    return Net().given(**WEIGHTS).add("Conv", "data w b", "conv", kernel=1).add("Relu", "conv", "conv").save(folder)


def saved_model(folder):
    import tensorflow as tf

    module = tf.Module()
    module.w = tf.Variable(noise(3, 2))
    serve = tf.function(lambda x: tf.nn.relu(x @ module.w), [tf.TensorSpec([None, 3])], autograph=False)
    tf.saved_model.save(module, str(folder / "model"), serve)


def hdf5(folder):
    with h5py.File(folder / "weights.h5", "w") as file:
        file.update({f"conv/{name}": value for name, value in WEIGHTS.items()})


GRAPHS = {
    "caffe": copied(*CAFFE),
    "caffe2": caffe2,
    "frozen graph": copied(FROZEN),
    "saved model": saved_model,
    "onnx": lambda folder: save_convnet(folder / "net.onnx"),
}
CHECKPOINTS = {
    "minidb": lambda folder: save_minidb(folder / "weights.minidb", WEIGHTS),
    "pytorch zip": copied(TORCH / "zip.pt"),
    "pytorch legacy": copied(TORCH / "legacy.pt"),
    "pickle": lambda folder: (folder / "weights.pkl").write_bytes(pickle.dumps({"blobs": WEIGHTS}, 2)),
    "npy": lambda folder: np.save(folder / "weights.npy", {"conv": WEIGHTS}),
    "npz": lambda folder: np.savez_compressed(folder / "weights.npz", **WEIGHTS),
    "hdf5": hdf5,
    "safetensors": lambda folder: modelport.convert(CAFFE, folder / "weights.safetensors"),
}


@pytest.mark.parametrize("name", GRAPHS | CHECKPOINTS)
def test_damage_is_converted_or_refused(tmp_path, monkeypatch, name):
    monkeypatch.setenv("MODELPORT_TRACEBACK", "1")
    (folder := tmp_path / "intact").mkdir()
    (GRAPHS | CHECKPOINTS)[name](folder)
    sources = sorted(path.name for path in folder.iterdir())
    files = sorted(path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    output = "out.onnx" if name in GRAPHS else "out.safetensors"
    engine = ["--engine", "native"] if name in ("frozen graph", "saved model") else []
    case = Case(folder, ["convert", *sources, "-o", output, "--no-verify", *engine], files)
    results = Counter(outcomes(case, list(map(str, range(60)))))
    assert results.keys() - {"converted"} == {"refused"}, results
    if name in GRAPHS:
        results = Counter(outcomes(case._replace(by_field=True), list(map(str, range(60)))))
        assert results.keys() == {"converted", "refused"}, results
    monkeypatch.chdir(folder)
    assert outcome(case) == "converted"


def test_a_fault_of_ours_is_no_clean_refusal(tmp_path, monkeypatch):
    monkeypatch.setenv("MODELPORT_TRACEBACK", "1")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr("modelport.graph.lowering.upstream")
    assert outcome(Case(tmp_path, ["convert", str(FROZEN), "-o", "out.onnx", "--no-verify"], [])).startswith("exit 4")
