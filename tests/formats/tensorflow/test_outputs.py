"""The results of a checkpoint that still holds its training."""

import pytest
import tensorflow as tf

import modelport
from tests.support.graphs import noise
from tests.support.tensorflow import session, v1


def dense(x, width=3, name=None):
    return tf.matmul(x, v1.Variable(noise(x.shape[1], width)), name=name)


def save_trained(folder, loss_of, minimize=None):
    """Returns the checkpoint of `loss_of(x, labels)`."""
    with tf.Graph().as_default() as graph, session(graph) as running:
        loss = loss_of(v1.placeholder(tf.float32, [None, 5], "x"), v1.placeholder(tf.float32, [None, 3], "labels"))
        (minimize or v1.train.GradientDescentOptimizer(1).minimize)(loss)
        running.run(v1.global_variables_initializer())
        return v1.train.Saver().save(running, str(folder / "model"))


def fetched_results(x, labels):
    logits = dense(x)
    tf.argmax(logits, 1, name="class"), tf.nn.softmax(logits, name="prob")
    return v1.losses.softmax_cross_entropy(labels, logits)


def with_accuracy_and_averages(x, labels):
    prob = tf.nn.softmax(dense(x), name="prob")
    tf.equal(tf.argmax(prob, 1), tf.argmax(labels, 1))
    loss = -tf.reduce_sum(labels * tf.math.log(tf.clip_by_value(prob / tf.reduce_sum(prob, 1, True), 1e-9, 1)))
    with tf.control_dependencies([tf.train.ExponentialMovingAverage(0.9).apply([loss])]):
        return tf.identity(loss)


def two_heads(x, labels):
    tf.reduce_max(x)
    trunk = dense(x)
    return tf.reduce_sum(sum(tf.square(dense(trunk, name=name) - labels) for name in ("box", "points")))


def with_a_copy_for_testing(x, labels):
    trunk, kernel = dense(x), v1.Variable(noise(3, 3))
    tf.matmul(trunk, kernel, name="test")
    return tf.reduce_sum(tf.square(tf.nn.dropout(trunk, 0.5) @ kernel - labels))


def with_edit_distance(x, labels):
    logits, truth = tf.expand_dims(dense(x), 1, "logits"), tf.sparse.from_dense(tf.cast(labels, tf.int32))
    (decoded,), _ = tf.nn.ctc_beam_search_decoder(logits, [2])
    tf.edit_distance(tf.cast(decoded, tf.int32), truth)
    return v1.nn.ctc_loss(truth, logits, [2])


def squeezed(x, labels):
    return tf.reduce_sum(tf.squeeze(dense(x, 1, "value")) * labels[:, 0])


@pytest.mark.parametrize(
    ("loss_of", "outputs"),
    [
        (fetched_results, ["class", "prob"]),
        (with_accuracy_and_averages, ["prob"]),
        (two_heads, ["box", "points"]),
        (with_a_copy_for_testing, ["test"]),
        (with_edit_distance, ["logits"]),
        (squeezed, ["value"]),
    ],
)
def test_the_results_of_one_network_are_found(tmp_path, loss_of, outputs):
    model = modelport.load(save_trained(tmp_path, loss_of))
    assert (list(model.inputs), list(model.outputs)) == (["x"], outputs)


def test_an_optimizer_of_plain_assignments(tmp_path):
    def minimize(loss):
        for weight in v1.trainable_variables():
            weight.assign(weight - tf.gradients(loss, weight)[0])

    assert list(modelport.load(save_trained(tmp_path, fetched_results, minimize)).outputs) == ["class", "prob"]


def test_the_results_of_several_networks_are_listed(cli, tmp_path):
    def two_networks(x, labels):
        return tf.reduce_sum(tf.square(dense(x, name="old") - labels) + tf.nn.softmax(dense(x), name="new") * labels)

    prefix = save_trained(tmp_path, two_networks)
    refused = cli("convert", prefix, "-o", tmp_path / "out.onnx")
    assert "whose result may be 'old', 'new'. Name it:" in refused.err
    assert refused.err.endswith("--outputs new\n")
    assert [tensor.name for tensor in modelport.inspect(f"{prefix}.meta").outputs] == ["old", "new"]


def test_a_rate_of_dropout_in_a_variable_can_be_fixed(cli, tmp_path):
    def with_stored_rate(x, labels):
        keep = v1.Variable(0.5, trainable=False, use_resource=False, name="keep")
        return tf.reduce_sum(dense(x / keep * tf.floor(keep + tf.random.uniform([1, 5]))) * labels)

    prefix = save_trained(tmp_path, with_stored_rate)
    assert cli("convert", prefix, "-o", tmp_path / "out.onnx").err.endswith("--set keep=1\n")
    assert cli("convert", prefix, "-o", tmp_path / "out.onnx", "--set", "keep=1").code == 0
