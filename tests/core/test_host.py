"""As a library, modelport leaves its host alone. In a process of its own it may take shortcuts."""

import os
import subprocess
import sys

import pytest

from modelport.core.worker.calls import Subprocess

# TensorFlow sets variables and modules itself, so each change is traced to the code that makes it.
HOST = """
import logging, os, sys

changes = []

def watch(owner, name):
    def watched(*arguments):
        frame = sys._getframe(1)
        while frame.f_globals["__name__"] in ("os", "collections.abc"):
            frame = frame.f_back
        if frame.f_globals["__name__"].startswith("modelport"):
            changes.append((name, arguments))
        return original(*arguments)

    original = getattr(owner, name)
    setattr(owner, name, watched)

watch(os, "putenv"), watch(os, "unsetenv"), watch(os, "dup2"), watch(logging.Logger, "setLevel")
import modelport

assert modelport.convert(sys.argv[1], sys.argv[2]).parity.passed
assert not changes, changes
assert sys.modules["onnx_ir._core"].sympy is sys.modules["sympy"]
assert not [name for name, module in sys.modules.items() if type(module).__module__.startswith("modelport")]
"""


@pytest.fixture
def keras_file(tmp_path):
    keras = pytest.importorskip("keras")
    keras.Sequential([keras.Input((3,)), keras.layers.Dense(2)]).save(tmp_path / "model.keras")
    return tmp_path / "model.keras"


def test_the_api_changes_no_module_stream_variable_or_logger(keras_file):
    environment = {key: value for key, value in os.environ.items() if not key.startswith(("TF_", "KERAS_"))}
    command = [sys.executable, "-c", HOST, keras_file, keras_file.with_suffix(".onnx")]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


def test_keras_is_not_patched_while_a_file_loads(keras_file, monkeypatch):
    import keras

    import modelport

    def load_model(*arguments, **keywords):
        seen.append(dict(vars(keras.layers.Layer)))
        return original(*arguments, **keywords)

    before, seen, original = dict(vars(keras.layers.Layer)), [], keras.models.load_model
    monkeypatch.setattr(keras.models, "load_model", load_model)
    modelport.load(keras_file)
    assert seen == [before]


def test_a_worker_defers_sympy_until_it_is_used():
    worker = Subprocess()
    worker.call("builtins:exec", "import sys, modelport.graph; assert 'sympy' not in sys.modules")
    assert worker.call("builtins:eval", "(__import__('onnx_ir').SymbolicDim('n') + 1).evaluate({'n': 2})") == 3
    worker.close()
