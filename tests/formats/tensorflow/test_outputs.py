"""The results of a checkpoint that still holds its training."""

import pytest
import tensorflow as tf

import modelport
from tests.support.graphs import noise
from tests.support.tensorflow import session, v1


def dense(x, width=3, name=None, trainable=True):
    return tf.matmul(x, v1.Variable(noise(x.shape[1], width), trainable), name=name)


def error(prediction, labels):
    return tf.reduce_mean(tf.square(prediction - labels))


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


def with_an_offset(x, labels):
    trunk = dense(x)
    return error(tf.add(tf.sigmoid(dense(trunk)), noise(3), "centre"), labels) + error(dense(trunk, 3, "size"), labels)


def with_a_penalty_and_a_statistic(x, labels):
    value = dense(hidden := tf.nn.relu(dense(x)), name="value")
    v1.summary.scalar("activity", tf.reduce_mean(hidden))
    return error(value, labels) + 0.1 * tf.reduce_sum(tf.abs(value[1:] - value[:-1]))


def a_total_itself(x, labels):
    return error(tf.reduce_sum(dense(x), name="total"), labels)


def with_a_layer_in_the_scope_of_the_loss(x, labels):
    hidden = dense(x)
    with tf.name_scope("cross_entropy"):
        return v1.losses.softmax_cross_entropy(labels, dense(hidden, name="logits"))


def with_a_loss_of_another_name(x, labels):
    return tf.nn.sigmoid_cross_entropy_with_logits(labels, dense(x, name="logits"), "cost")


def with_a_binary_loss_by_hand(x, labels):
    clipped = tf.clip_by_value(tf.sigmoid(dense(x), "prob"), 1e-7, 1 - 1e-7)
    return labels * tf.math.log(clipped) + (1 - labels) * tf.math.log(1 - clipped)


def with_an_accuracy_for_each_epoch(x, labels):
    logits = dense(x, name="logits")
    for _ in range(20):
        tf.equal(tf.argmax(logits, 1), tf.argmax(labels, 1))
    return v1.losses.softmax_cross_entropy(labels, logits)


@pytest.mark.parametrize(
    ("loss_of", "outputs"),
    [
        (fetched_results, ["class", "prob"]),
        (with_accuracy_and_averages, ["prob"]),
        (two_heads, ["box", "points"]),
        (with_a_copy_for_testing, ["test"]),
        (with_edit_distance, ["logits"]),
        (squeezed, ["value"]),
        (with_an_offset, ["centre", "size"]),
        (with_a_penalty_and_a_statistic, ["value"]),
        (a_total_itself, ["total"]),
        (with_a_layer_in_the_scope_of_the_loss, ["cross_entropy/logits"]),
        (with_a_loss_of_another_name, ["logits"]),
        (with_a_binary_loss_by_hand, ["prob"]),
        (with_an_accuracy_for_each_epoch, ["logits"]),
    ],
)
def test_the_results_of_one_network_are_found(tmp_path, loss_of, outputs):
    model = modelport.load(save_trained(tmp_path, loss_of))
    assert (list(model.inputs), list(model.outputs)) == (["x"], outputs)


def test_an_input_of_a_frozen_layer_is_no_label(tmp_path):
    def loss_of(x, labels):
        side = dense(v1.placeholder(tf.float32, [None, 4], "side"), trainable=False)
        return error(tf.add(dense(x), side, "sum"), labels)

    model = modelport.load(save_trained(tmp_path, loss_of))
    assert (list(model.inputs), list(model.outputs)) == (["x", "side"], ["sum"])


def test_a_prediction_behind_dropout_is_not_left_out(tmp_path):
    def loss_of(x, labels):
        tf.nn.l2_normalize(trunk := dense(x), 1, name="embedding")
        return error(dense(tf.nn.dropout(trunk, 0.5)), labels)

    with pytest.raises(modelport.UnsupportedError, match="dropout is on"):
        modelport.load(save_trained(tmp_path, loss_of))


@pytest.mark.parametrize("has_factor", [False, True])
def test_without_labels_the_last_layer_is_proposed(cli, tmp_path, has_factor):
    def loss_of(x, _):
        decoded = tf.sigmoid(dense(dense(x), 5), "decoded")
        loss = error(decoded, x)
        return loss + v1.placeholder(tf.float32) * tf.reduce_sum(decoded) if has_factor else loss

    prefix = save_trained(tmp_path, loss_of)
    assert cli("convert", prefix, "-o", tmp_path / "out.onnx").err.endswith("--outputs decoded\n")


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
