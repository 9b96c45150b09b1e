"""docs/tensorflow.md says what is so."""

from pathlib import Path

import tensorflow as tf

from scripts.list_tensorflow_ops import section
from tests.support.docs import commands, page
from tests.support.graphs import noise
from tests.support.tensorflow import session, v1

TEXT = page("tensorflow.md")


def test_the_table_of_ops_is_current():
    assert TEXT.endswith(section())


def test_the_commands_run(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with tf.Graph().as_default() as graph, session(graph) as running:
        x = v1.placeholder(tf.float32, [None, 160, 160, 3], "input")
        features = tf.nn.conv2d(x, v1.Variable(noise(3, 3, 3, 4)), 8, "SAME")
        y = tf.cond(v1.placeholder(tf.bool, [], "phase_train"), lambda: tf.nn.dropout(features, 0.5), lambda: features)
        tf.reduce_mean(y, [1, 2], name="embeddings")
        running.run(v1.global_variables_initializer())
        v1.train.Saver().save(running, "./model.ckpt")
        frozen = v1.graph_util.convert_variables_to_constants(running, graph.as_graph_def(), ["embeddings"])
        Path("frozen.pb").write_bytes(frozen.SerializeToString())
        v1.saved_model.simple_save(running, "saved_model", {"image": x}, {"features": features})
    assert [cli(*command).code for command in commands("tensorflow.md")] == [0] * 4
    assert f"```text\n{cli('convert', 'frozen.pb', '-o', 'model.onnx').err}```" in TEXT
