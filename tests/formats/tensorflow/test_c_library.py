"""A process of ours runs stored graphs through TensorFlow's C library, and gets what the Python package gets."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

from tests.support.graphs import assert_close, noise

v1 = tf.compat.v1

IN_OUR_PROCESS = """
import pickle, sys
from modelport.core.host import claim_process
claim_process()
from modelport.core.options import ReadOptions
from modelport.formats.access import open_runner
from modelport.formats.registry import identify

outcomes = {}
for name, (path, feeds, fetch) in pickle.load(sys.stdin.buffer).items():
    try:
        runner = open_runner(identify(path), ReadOptions())
        result = runner.run(feeds, fetch)
    except Exception as error:
        result = f"{type(error).__name__}: {error}"
    outcomes[name] = result, runner.description, "tensorflow" in sys.modules
pickle.dump(outcomes, sys.stdout.buffer)
"""
X, WEIGHT = noise(3, 100), noise(100, 100, seed=1)
RESULTS = ["y", "top:1", "any", "half", "none"]


def model():
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, [None, 100], "x")
        y = tf.matmul(x, WEIGHT, name="y")
        tf.math.top_k(y, 2, name="top")
        tf.reduce_any(y > 0, name="any")
        tf.cast(y, tf.float16, name="half")
        tf.identity(y[:0], name="none")
        tf.strings.as_string(tf.shape(y), name="text")
    return graph.as_graph_def()


def writing(path):
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, [None, 100], "x")
        with tf.control_dependencies([tf.io.write_file(str(path), "written")]):
            tf.identity(x, name="y")
    return graph.as_graph_def()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("library")


@pytest.fixture(scope="module")
def outcomes(folder):
    """By name, in one process and in this order: the result, the description, and whether the package is imported."""
    (frozen := folder / "frozen.pb").write_bytes(model().SerializeToString())
    (unsafe := folder / "unsafe.pb").write_bytes(writing(folder / "trace").SerializeToString())
    with tf.Graph().as_default(), v1.Session() as session:
        tf.matmul(v1.placeholder(tf.float32, [None, 100], "x"), v1.Variable(WEIGHT), name="y")
        session.run(v1.global_variables_initializer())
        v1.train.Saver().save(session, str(folder / "model.ckpt"))
    requests = {
        "frozen": (frozen, {"x": np.asfortranarray(X, np.float64)}, RESULTS),
        "misfit": (frozen, {"x": X.T}, ["y"]),
        "checkpoint": (folder / "model.ckpt.meta", {"x": X}, ["y"]),
        "unsafe": (unsafe, {"x": X}, ["y"]),
        "text": (frozen, {"x": X}, ["text"]),
    }
    done = subprocess.run([sys.executable, "-c", IN_OUR_PROCESS], input=pickle.dumps(requests), capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    return pickle.loads(done.stdout)


def test_the_library_gives_the_packages_results(outcomes):
    results, description, has_package = outcomes["frozen"]
    assert (description, has_package) == (f"TensorFlow {tf.__version__}", False)
    with v1.Session(graph=tf.Graph()) as session:
        tf.import_graph_def(model(), name="")
        expected = session.run([name if ":" in name else f"{name}:0" for name in RESULTS], {"x:0": X})
    for name, value in zip(RESULTS, expected, strict=True):
        np.testing.assert_array_equal(results[name], value, strict=True)


def test_inputs_that_do_not_fit_are_rejected(outcomes):
    message, _, has_package = outcomes["misfit"]
    assert message.startswith("RejectedInputs") and not has_package


def test_variables_are_restored(outcomes):
    results, _, has_package = outcomes["checkpoint"]
    assert_close(results["y"], X @ WEIGHT)
    assert not has_package


def test_side_effects_are_refused(outcomes, folder):
    assert "WriteFile" in outcomes["unsafe"][0] and "could touch files" in outcomes["unsafe"][0]
    assert not (folder / "trace").exists()


def test_the_package_takes_over_what_the_library_cannot_do(outcomes):
    results, _, has_package = outcomes["text"]
    assert results["text"].tolist() == [b"3", b"100"] and has_package
