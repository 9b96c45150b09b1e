"""Runs what docs/predictor.md and docs/precision.md show, on the example net."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import modelport
from tests.support.docs import blocks, commands
from tests.support.models import CAFFE


@pytest.fixture
def images(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for file, name in zip(CAFFE, ["deploy.prototxt", "net.caffemodel"], strict=True):
        shutil.copy(file, name)
    images = np.random.default_rng(0).random((6, *modelport.Predictor(CAFFE).inputs[0].dims[1:]), np.float32)
    np.save("images.npy", images)
    Path("labels.txt").write_text("0 1 2 0 1 2")
    Path("photos").mkdir()
    Image.new("RGB", (20, 30), "teal").save("photos/one.png")
    return images


def test_the_predictor_example(images):
    names = {"images": images, "camera": iter(images)}
    exec(*blocks("predictor.md", "python"), names)
    np.testing.assert_allclose([names["one"], names["each"]], names["features"][[0, -1]], atol=1e-5)


@pytest.mark.parametrize("words", commands("predictor.md") + commands("precision.md"), ids=" ".join)
def test_commands(images, cli, words):
    code, _, err = cli(*words)
    assert (code, err) == (0, "")
    assert Path(words[words.index("-o") + 1]).exists()
