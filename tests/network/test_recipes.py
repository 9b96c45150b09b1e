"""Runs the code blocks of docs/network.md on weights of our own."""

import h5py
import numpy as np
import pytest
from safetensors.numpy import save_file

import modelport
from tests.network import plain
from tests.support.docs import blocks
from tests.support.graphs import assert_close, noise, run_onnx

LENET, ENCODER, DECODER, GREEDY = blocks("network.md", "python")
PARTS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
TOKENS, LENGTHS = np.random.default_rng(0).integers(3, 23, (4, 6)), np.array([3, 6, 1, 4])


def test_lenet(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shapes = {"conv1": (20, 1, 5, 5), "conv2": (50, 20, 5, 5), "fc1": (128, 800), "fc2": (10, 128)}
    layers = {
        name: (noise(*shape) / np.prod(shape[1:]) ** 0.5 / 3, noise(shape[0]) / 9) for name, shape in shapes.items()
    }
    with h5py.File("model.h5", "w") as file:
        for name, (w, b) in layers.items():
            file[f"predictor/{name}/W"], file[f"predictor/{name}/b"] = w.astype(np.float32), b
    exec(LENET, {})

    x = image = noise(3, 1, 28, 28)
    for name in ("conv1", "conv2"):
        x = plain.patches(plain.conv(x, *layers[name]), 2, 2).max((4, 5))
    x = np.maximum(x.reshape(3, -1) @ layers["fc1"][0].T + layers["fc1"][1], 0)
    prob = plain.softmax(x @ layers["fc2"][0].T + layers["fc2"][1])
    assert_close(run_onnx("lenet.onnx", {"image": image}), {"prob": prob})
    assert_close(
        run_onnx(modelport.load(["lenet.prototxt", "lenet.caffemodel"]), {"image": image[:1]})["prob"], prob[:1]
    )
    assert len(LENET.splitlines()) < 20


def cell_weights(inputs, units, suffix=""):
    shapes = [(4 * units, inputs), (4 * units, units), (4 * units,), (4 * units,)]
    return {
        f"lstm.{part}_l0{suffix}": noise(*shape, seed=len(suffix) + index) / 6
        for index, (part, shape) in enumerate(zip(PARTS, shapes, strict=True))
    }


ENCODER_WEIGHTS = {"embedding.weight": noise(23, 12)} | cell_weights(12, 16) | cell_weights(12, 16, "_reverse")
DECODER_WEIGHTS = {"embedding.weight": noise(23, 10), "out.weight": noise(23, 64), "out.bias": noise(23) / 9}
DECODER_WEIGHTS |= cell_weights(10, 32)


def encoded():
    cells = [[ENCODER_WEIGHTS[f"lstm.{part}_l0{suffix}"] for part in PARTS] for suffix in ("", "_reverse")]
    x = ENCODER_WEIGHTS["embedding.weight"][TOKENS]
    return plain.unrolled(plain.lstm_step, x, LENGTHS, cells, np.zeros((2, 2, 4, 16)))


def decoded(token, h, c, memory):
    w = DECODER_WEIGHTS
    h, c = plain.lstm_step(w["embedding.weight"][token], (h[0], c[0]), *(w[f"lstm.{part}_l0"] for part in PARTS))
    attention = plain.softmax(np.where(np.arange(6) < LENGTHS[:, None], np.einsum("nu,ntu->nt", h, memory), -np.inf))
    scores = np.hstack([h, np.einsum("nt,ntu->nu", attention, memory)]) @ w["out.weight"].T + w["out.bias"]
    results = {"log_prob": np.log(plain.softmax(scores)), "next_token": scores.argmax(1), "attention": attention}
    return results | {"next_h": h[None], "next_c": c[None]}


@pytest.fixture(scope="module")
def seq2seq(tmp_path_factory):
    """The folder with the two models, and what the recipe defined."""
    folder, defined = tmp_path_factory.mktemp("seq2seq"), {}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        save_file(ENCODER_WEIGHTS, "encoder.pt")  # a format is told from the content
        save_file(DECODER_WEIGHTS, "decoder.pt")
        exec(ENCODER + DECODER + GREEDY, defined)
    return folder, defined


def test_encoder(seq2seq):
    actual = run_onnx(seq2seq[0] / "encoder.onnx", {"tokens": TOKENS, "lengths": LENGTHS})
    assert_close(actual, dict(zip(("memory", "h", "c"), encoded(), strict=True)))


def test_decoder(seq2seq):
    feeds = {"token": TOKENS[:, 0], "h": noise(1, 4, 32), "c": noise(1, 4, 32, seed=1), "memory": noise(4, 6, 32)}
    assert_close(run_onnx(seq2seq[0] / "decoder.onnx", feeds | {"lengths": LENGTHS}), decoded(**feeds))


def test_greedy_decoding(seq2seq):
    memory, *states = encoded()
    token, (h, c), wanted = np.ones(4, int), (np.hstack(list(state))[None] for state in states), []
    for _ in range(8):
        step = decoded(token, h, c, memory)
        token, h, c = step["next_token"], step["next_h"], step["next_c"]
        wanted.append(token)
    assert len(np.unique(wanted)) > 4
    np.testing.assert_array_equal(seq2seq[1]["translate"](TOKENS, LENGTHS), np.transpose(wanted))
