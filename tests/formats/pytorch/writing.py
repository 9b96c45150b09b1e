"""Writing a small graph as PyTorch, and running what was written."""

import runpy
import subprocess
import sys

import numpy as np
import pytest

from modelport.formats.pytorch.writer import write
from tests.support.graphs import assert_close, run_onnx

torch = pytest.importorskip("torch")


def load(path):
    """Returns the file's namespace and its model."""
    namespace = runpy.run_path(str(path))
    return namespace, namespace["load"]()


def run(path, feeds):
    namespace, model = load(path)
    with torch.no_grad():
        results = model(*(torch.from_numpy(np.array(feeds[name])) for name in namespace["INPUTS"]))
    results = results if isinstance(results, tuple) else [results]
    return {name: result.numpy() for name, result in zip(namespace["OUTPUTS"], results, strict=True)}


def assert_like_onnx_runtime(model, path, *all_feeds):
    """Writes a neutral model, and returns its source."""
    write(model, path)
    for feeds in all_feeds:
        actual, expected = run(path, feeds), run_onnx(model, feeds)
        assert_close(actual, expected, 2e-5)
        assert {name: y.dtype for name, y in actual.items()} == {name: y.dtype for name, y in expected.items()}
    return path.read_text()


def assert_ruff_accepts(*paths):
    """With its default settings, ruff finds nothing to report or to format."""
    pytest.importorskip("ruff")
    for command in (["check"], ["format", "--diff"]):
        arguments = [sys.executable, "-m", "ruff", *command, "--isolated", "--no-cache", *map(str, paths)]
        done = subprocess.run(arguments, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr
