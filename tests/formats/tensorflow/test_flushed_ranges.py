import numpy as np
import pytest

from modelport import convert
from tests.support.graphs import assert_close, noise, run_onnx

tf = pytest.importorskip("tensorflow")


def test_zeros_that_tensorflow_dequantizes_to_nan_stay_zeros(tmp_path):
    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, [None, 4], "x")
        steps = tf.constant(np.zeros(4, np.uint8), tf.quint8)
        tf.add(x, tf.quantization.dequantize(steps, 0.0, np.finfo(np.float32).tiny, "MIN_FIRST", name="beta"), "y")
    (source := tmp_path / "frozen.pb").write_bytes(graph.as_graph_def().SerializeToString())
    report = convert(source, path := tmp_path / "model.onnx")
    assert report.parity.passed and any("'beta'" in note for note in report.notes)
    assert_close(run_onnx(path, {"x": noise(2, 4)})["y"], noise(2, 4))
