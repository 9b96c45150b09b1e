"""What training leaves in a graph: flags, dropout, queues, assertions and updates."""

import shlex

import numpy as np
import pytest
import tensorflow as tf

import modelport
from modelport.formats.tensorflow.advice import NeedsChoice
from tests.support.graphs import noise, run_onnx
from tests.support.tensorflow import assert_same, check, load, loop, run_tensorflow, save, session, trace, v1

X = noise(3, 4, 5, 2)


def flag(default=None, name="training"):
    return v1.placeholder(tf.bool, name=name) if default is None else v1.placeholder_with_default(default, [], name)


def batch_statistics(x):
    return v1.nn.fused_batch_norm(x, [1.0, 2.0], [0.5, 0.0])[0]


def moments(x):
    return tf.nn.batch_normalization(x, *tf.nn.moments(x, [0, 1, 2]), None, None, 1e-3)


def suggested(cli, graph, folder):
    """The options of the command that a refusal prints, once that command is seen to work."""
    refused = cli("convert", save(graph, folder), "-o", folder / "out.onnx", "--no-verify")
    assert refused.code == 2
    _, _, source, _, _, *options = shlex.split(refused.err.splitlines()[-1])
    assert cli("convert", source, "-o", folder / "out.onnx", "--no-verify", *options).code == 0
    return " ".join(options)


@pytest.mark.parametrize("value", [False, True])
def test_a_pinned_flag_leaves_one_branch(cond, value):
    def network(x):
        training = flag()
        return cond(training, lambda: cond(training, lambda: tf.tanh(x), lambda: tf.math.lgamma(x)), lambda: -x)

    graph, _ = trace(network, [X])
    model = load(graph, set={"training": value})
    assert model.op_counts() == {"Tanh" if value else "Neg": 1}
    assert_same(run_onnx(model, {"x0": X}), run_tensorflow(graph, {"x0": X, "training": value}, ["y0"]))


def test_branches_that_read_nothing(cond):
    assert check(lambda x: x * cond(flag(False), lambda: 2.0, lambda: 3.0), X).op_counts() == {"Mul": 1}


def test_a_branch_on_a_fixed_size(cond):
    assert check(lambda x: cond(tf.shape(x)[3] > 1, lambda: -x, lambda: x), X, open_axes=[0]).op_counts() == {"Neg": 1}


@pytest.mark.parametrize("default", [False, True])
def test_a_harmless_default_is_kept(cond, default):
    assert list(check(lambda x: cond(flag(default), lambda: x * 2, lambda: x - 1), X).inputs) == ["x0"]


@pytest.mark.parametrize("training", [batch_statistics, moments, lambda x: tf.nn.dropout(x, 0.5)])
@pytest.mark.parametrize("default", [None, True])
def test_a_flag_that_may_select_training_must_be_pinned(cli, tmp_path, cond, training, default):
    graph, _ = trace(lambda x: cond(flag(default), lambda: training(x), lambda: x + 1), [X])
    assert suggested(cli, graph, tmp_path) == "--set training=false"


def test_a_flag_that_means_inference(cli, tmp_path, cond):
    graph, _ = trace(lambda x: cond(flag(name="is_test"), lambda: -x, lambda: batch_statistics(x)), [X])
    assert suggested(cli, graph, tmp_path) == "--set is_test=true"


def floor_dropout(x, keep):
    return x / keep * tf.floor(keep + tf.random.uniform(tf.shape(x)))


DROPOUTS = {
    "floor": (floor_dropout, 1),
    "keep_prob": (lambda x, keep: v1.nn.dropout(x, keep_prob=keep), 1),
    "rate": (lambda x, rate: tf.nn.dropout(x, rate, noise_shape=[tf.shape(x)[0], 1, 1, 2]), 0),
    "cast": (lambda x, rate: x * tf.cast(tf.random.stateless_uniform(tf.shape(x), [1, 2]) >= rate, tf.float32), 0),
}


@pytest.mark.parametrize("spelling", DROPOUTS)
def test_dropout_goes_once_nothing_is_dropped(spelling):
    dropout, value = DROPOUTS[spelling]
    graph, _ = trace(lambda x: -dropout(x, v1.placeholder(tf.float32, name="p")), [X], open_axes=[0])
    assert not load(graph, set={"p": value}).notes
    model = load(graph)
    assert model.notes == [f"'p' is fixed to {value}, which turns dropout off."]
    assert model.op_counts() == {"Neg": 1}
    assert_same(run_onnx(model, {"x0": X}), run_tensorflow(graph, {"x0": X, "p": value}, ["y0"]))
    with pytest.raises(NeedsChoice, match="dropout is on"):
        load(graph, set={"p": 0.5})


def test_the_rate_stays_an_input_if_the_noise_is_fed():
    def network(x):
        keep = v1.placeholder(tf.float32, [], "keep")
        return x / keep * tf.floor(keep + tf.raw_ops.RandomUniform(shape=X.shape, dtype=tf.float32, name="noise"))

    graph, _ = trace(network, [X])
    feeds = {"x0": X, "noise": np.abs(X) % 1, "keep": np.array(0.5, np.float32)}
    assert_same(run_onnx(load(graph, inputs="noise[3,4,5,2]"), feeds), run_tensorflow(graph, feeds, ["y0"]))


def test_an_input_that_is_sampled_from_is_no_rate():
    graph, _ = trace(lambda x, chance: x * tf.floor(chance + tf.random.uniform(X.shape)), [X, X])
    with pytest.raises(NeedsChoice):
        load(graph)


@pytest.mark.parametrize("control_flow_version", [1], indirect=True)
@pytest.mark.parametrize("dropout", [floor_dropout, tf.nn.dropout])
@pytest.mark.parametrize("off", [False, True])
def test_a_flag_that_only_switches_dropout_is_fixed(cond, dropout, off):
    def network(x):
        branches = [lambda: dropout(x, 0.5), lambda: tf.identity(x)]
        return -cond(flag(name="mode"), *branches[:: -1 if off else 1])

    graph, _ = trace(network, [X])
    model = load(graph)
    assert model.notes == [f"'mode' is fixed to {str(off).lower()}, which turns dropout off."]
    assert_same(run_onnx(model, {"x0": X}), run_tensorflow(graph, {"x0": X, "mode": off}, ["y0"]))


@pytest.mark.parametrize("control_flow_version", [1], indirect=True)
def test_a_flag_that_switches_more_than_dropout_is_not(cli, tmp_path, cond):
    def network(x):
        dropped = cond(training := flag(), lambda: floor_dropout(x, 0.5), lambda: x)
        return cond(training, lambda: moments(dropped), lambda: dropped)

    assert suggested(cli, trace(network, [X])[0], tmp_path) == "--set training=false"


def test_a_lookup_before_a_cut_is_not_waited_for(tmp_path):
    def network(x):
        table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], [1.0]), 0.0)
        found = table.lookup(v1.placeholder(tf.string, [2]))
        with tf.control_dependencies([found]):
            return x * tf.negative(found, "cut")

    source = save(trace(network, [X])[0], tmp_path)
    assert modelport.convert(source, tmp_path / "out.onnx", inputs="cut[2]").parity.passed


@pytest.mark.parametrize("cut", ["word/LookupTableFindV2", "dense"])
def test_a_model_of_text_starts_behind_its_lookups(cli, tmp_path, cut):
    def network(x):
        table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a", "b"], [1.0, 2.0]), 0.0)
        words = v1.placeholder(tf.string, [2])
        if cut != "dense":
            return x * table.lookup(words, "word")
        places = tf.where(tf.not_equal(words, ""))
        return x * v1.sparse_to_dense(places, [2], table.lookup(tf.gather_nd(words, places)), name=cut)

    graph, _ = trace(network, [X])
    assert suggested(cli, graph.as_graph_def(add_shapes=True), tmp_path) == f"--inputs {cut}"


def test_a_default_that_drops_is_overridden():
    graph, _ = trace(lambda x: floor_dropout(x, v1.placeholder_with_default(0.5, [], "keep")), [X])
    assert_same(run_onnx(load(graph), {"x0": X}), {"y0": X})


def test_a_rate_that_inference_also_reads_stays_an_input(cond):
    def network(x):
        keep = v1.placeholder(tf.float32, [], "keep")
        return cond(flag(False), lambda: floor_dropout(x, keep), lambda: x * keep)

    assert list(load(trace(network, [X])[0]).inputs) == ["x0", "keep"]


def test_a_constant_rate_is_offered_only_if_it_also_sets_the_scale(cli, tmp_path):
    graph, _ = trace(lambda x: floor_dropout(x, tf.constant(0.5, name="keep")), [X])
    assert suggested(cli, graph, tmp_path) == "--set keep=1"
    with pytest.raises(NeedsChoice, match=r"Export the model for inference$"):
        load(trace(lambda x: tf.nn.dropout(x, 0.5), [X])[0])


def test_a_mask_of_another_range_is_no_dropout():
    graph, _ = trace(lambda x: x * tf.floor(1 + tf.random.uniform(X.shape, 0, 2)), [X])
    with pytest.raises(NeedsChoice, match="its result is random"):
        load(graph)


def test_assertions_and_summaries_go(cond):
    def network(x):
        v1.summary.scalar("mean", x[0, 0, 0, 0])
        with tf.control_dependencies([tf.debugging.assert_less(x, 99.0)]):
            return -x

    assert check(network, X).op_counts() == {"Neg": 1}


def test_a_queue_is_cut_at_its_last_copy():
    with tf.Graph().as_default() as graph:
        queue = tf.queue.FIFOQueue(9, [tf.float32, tf.int32], [X.shape[1:], ()])
        queue.enqueue([tf.io.parse_tensor(v1.placeholder(tf.string), tf.float32) * 2, 1])
        images, labels = queue.dequeue_many(v1.placeholder(tf.int32, name="batch_size"))
        tf.identity(labels, "labels")
        tf.negative(tf.identity(tf.identity(images), "input"), "y")
    model = load(graph)
    assert [spec.dims for spec in model.signature.inputs] == [("input_dim0", 4, 5, 2)]
    assert_same(run_onnx(model, {"input": X}), {"y": -X})


def test_an_iterator_is_an_input():
    with tf.Graph().as_default() as graph:
        ids, images = v1.data.make_one_shot_iterator(tf.data.Dataset.from_tensors(([1, 0], X))).get_next()
        tf.gather(images, ids, name="y")
    feeds = {"IteratorGetNext": np.array([2, 2], np.int32), "IteratorGetNext:1": X}
    assert_same(run_onnx(load(graph), feeds), {"y": X[[2, 2]]})


class Counter(tf.Module):
    def __init__(self):
        self.total = tf.Variable(1.0)

    @tf.function(input_signature=[tf.TensorSpec(X.shape)])
    def counts_aside(self, x):
        self.total.assign_add(tf.reduce_sum(x))
        return -x

    @tf.function(input_signature=[tf.TensorSpec(X.shape)])
    def depends_on_count(self, x):
        y = x * self.total
        self.total.assign(tf.math.lgamma(tf.reduce_sum(y)))
        return y


def test_an_update_is_refused_only_if_a_result_depends_on_it(tmp_path):
    module = Counter()
    tf.saved_model.save(module, str(tmp_path), {"aside": module.counts_aside, "state": module.depends_on_count})
    assert modelport.load(tmp_path, signature="aside").op_counts() == {"Neg": 1}
    with pytest.raises(NeedsChoice, match="it changes with every run"):
        modelport.load(tmp_path, signature="state")


def test_state_can_be_passed_by_the_caller(cli, tmp_path):
    total = tf.Variable(X)

    @tf.function(input_signature=[tf.TensorSpec(X.shape, name="x")])
    def serve(x):
        new = total * 2 + x
        total.assign(new)
        return -new

    module = tf.Module()
    module.total = total
    tf.saved_model.save(module, str(tmp_path / "model"), serve)
    refused = cli("convert", tmp_path / "model", "-o", tmp_path / "out.onnx")
    *_, state, _, outputs = shlex.split(refused.err.splitlines()[-1])
    model = modelport.load(tmp_path / "model", inputs=state, outputs=outputs)
    result, following = outputs.split(",")
    assert_same(run_onnx(model, {"x": X, state: X[::-1]}), {result: -(X[::-1] * 2 + X), following: X[::-1] * 2 + X})


def test_reference_variables_pass_through_branches(tmp_path):
    with tf.Graph().as_default() as graph, session(graph) as running:
        weight = v1.Variable(noise(2), use_resource=False)
        sides = tf.raw_ops.RefSwitch(data=tf.raw_ops.RefIdentity(input=weight._ref()), pred=flag(True))
        y = tf.multiply(v1.placeholder(tf.float32, X.shape, "x"), tf.raw_ops.RefMerge(inputs=sides)[0], "y")
        running.run(v1.global_variables_initializer())
        wanted, prefix = running.run(y, {"x:0": X}), v1.train.Saver().save(running, str(tmp_path / "model"))
    assert_same(run_onnx(modelport.load(prefix), {"x": X}), {"y": wanted})


def test_a_loop_in_a_dead_branch_is_no_obstacle(cond):
    assert check(lambda x: cond(flag(False), lambda: loop(x, 2.0), lambda: -x), X).op_counts() == {"Neg": 1}


def test_state_inside_a_loop_is_refused(tmp_path):
    module = Counter()

    @tf.function(input_signature=[tf.TensorSpec(X.shape)])
    def serve(x):
        return tf.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, module.depends_on_count(y)), (0, x))[1]

    tf.saved_model.save(module, str(tmp_path), serve)
    with pytest.raises(NeedsChoice, match="it changes with every run"):
        modelport.load(tmp_path)


def test_state_is_not_left_to_the_fallback(tmp_path):
    module = Counter()
    serve = tf.function(lambda x: loop(module.depends_on_count(x), 2.0))
    tf.saved_model.save(module, str(tmp_path), serve.get_concrete_function(tf.TensorSpec(X.shape)))
    with pytest.raises(NeedsChoice, match="it changes with every run"):
        modelport.load(tmp_path)


def test_a_default_that_means_inference_is_not_questioned(cli, tmp_path, cond):
    def network(x):
        x = cond(flag(False), lambda: batch_statistics(x), lambda: -x)
        return floor_dropout(x, keep := v1.placeholder(tf.float32, name="keep")) + keep

    assert suggested(cli, trace(network, [X])[0], tmp_path) == "--set keep=1"


def test_a_constant_inside_a_loop_can_be_fixed(cli, tmp_path):
    def step(i, y):
        return i + 1, floor_dropout(y * 2, tf.constant(0.5, name="keep"))

    v1.disable_control_flow_v2()
    try:
        graph, _ = trace(lambda x: tf.while_loop(lambda i, _: i < 3, step, (0, loop(x, 2.0)), name="rounds")[1], [X])
    finally:
        v1.enable_control_flow_v2()
    assert cli("convert", save(graph, tmp_path), "-o", tmp_path / "out.onnx", "--set", "rounds/keep=1").code == 0
