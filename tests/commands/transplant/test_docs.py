"""Runs the examples of docs/weights.md and docs/transplant.md."""

from pathlib import Path

import numpy as np
import pytest

from tests.support.docs import blocks, commands
from tests.support.graphs import noise
from tests.support.prototxts import chain, conv, dense
from tests.support.weights import save_onnx


@pytest.mark.parametrize("page", ["weights.md", "transplant.md"])
def test_examples(page, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    kernel, matrix = noise(2, 3, 2, 2), noise(4, 8)
    text = """(float[1,3,3,3] x) => (float[1,4] y) {
        h = Conv(x, "conv.weight")
        flat = Flatten(h)
        y = Gemm<transB = 1>(flat, "fc.weight")
    }"""
    save_onnx("model.onnx", text, {"conv.weight": kernel, "fc.weight": matrix})
    chain(
        Path("net.prototxt"), (1, 3, 3, 3), conv("conv", 2, 2, "bias_term: false"), dense("fc", 4, "bias_term: false")
    )
    channels_last = matrix.reshape(4, 2, 2, 2).transpose(0, 2, 3, 1).reshape(4, 8)
    np.savez("checkpoint.npz", **{"features.0.weight": kernel, "head.weight": channels_last, "aux.weight": noise(2)})

    Path("map.toml").write_text("".join(blocks(page, "toml")))
    for arguments in commands(page):
        outcome = cli(*arguments)
        assert outcome.code == 0, outcome
    (example,) = blocks(page, "python")
    exec(example, {})
