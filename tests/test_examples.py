"""The example scripts run as their docstrings show, and the example models are trained."""

import runpy
import shlex
import sys

import numpy as np
import pytest

import modelport
from tests.support.graphs import run_onnx
from tests.support.models import CAFFE, EXAMPLES, FROZEN


@pytest.fixture
def run_example(tmp_path, monkeypatch):
    (tmp_path / "models").symlink_to(EXAMPLES)
    monkeypatch.chdir(tmp_path)

    def run(name):
        script = EXAMPLES.parent / name
        usage = next(line for line in script.read_text().splitlines() if line.strip().startswith("python "))
        monkeypatch.setattr(sys, "argv", shlex.split(usage)[1:])
        runpy.run_path(str(script))

    return run


def test_tensorflow_to_caffe(run_example):
    run_example("tensorflow_to_caffe.py")
    assert modelport.verify(FROZEN, ["shapes.prototxt", "shapes.caffemodel"])


def test_caffe_feature_extractor(run_example):
    run_example("caffe_feature_extractor.py")
    assert [(tensor.name, tensor.shape) for tensor in modelport.inspect("features.onnx").outputs] == [
        ("pool2", [-1, 16, 4, 4])
    ]


def test_kernels_for_pytorch(run_example):
    run_example("kernels_for_pytorch.py")
    assert sorted(kernel.shape for kernel in np.load("kernels.npz").values()) == [(8, 3, 3, 3), (16, 8, 1, 1)]


@pytest.mark.parametrize("source", [CAFFE, FROZEN], ids=["caffe", "tensorflow"])
def test_the_converted_examples_know_their_shapes(tmp_path, source):
    modelport.convert(source, tmp_path / "m.onnx", channels_first=True, verify=False)
    scores = run_onnx(tmp_path / "m.onnx", {"image": np.float32(np.load(EXAMPLES / "pictures.npy"))})["probabilities"]
    assert (scores.argmax(1) == np.load(EXAMPLES / "labels.npy")).mean() > 0.9


@pytest.mark.parametrize(
    ("files", "options", "original"),
    [
        (["shapes.cfg", "shapes.weights"], {"scale": 1 / 255}, CAFFE),
        (["predict_net.pb", "init_net.pb"], {"inputs": "image[-1,3,20,20]"}, CAFFE),
        (["shapes.keras"], {}, [FROZEN]),
        (["shapes.tflite"], {}, [FROZEN]),
        (["saved_model"], {}, [FROZEN]),
        (["shapes.ckpt"], {"set": "phase_train=false"}, [FROZEN]),
    ],
)
def test_the_other_formats_hold_the_same_nets(files, options, original):
    pictures = np.float32(np.load(EXAMPLES / "pictures.npy"))
    pictures = pictures if original is CAFFE else pictures.transpose(0, 2, 3, 1)
    actual = modelport.Predictor(*(EXAMPLES / file for file in files), **options).predict(pictures)
    np.testing.assert_allclose(actual, modelport.Predictor(*original).predict(pictures), atol=1e-4)
