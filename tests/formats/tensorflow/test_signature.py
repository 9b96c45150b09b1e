"""Finding the inputs and outputs, and cutting a graph."""

import numpy as np
import pytest
import tensorflow as tf
from tf_keras.src.layers.rnn.legacy_cells import GRUCell

from modelport.core.errors import InputError, UnsupportedError
from modelport.formats.tensorflow.declared import shape_from_readers
from modelport.formats.tensorflow.graph import Graph
from modelport.formats.tensorflow.inlining import Inliner
from modelport.formats.tensorflow.outputs import find_outputs
from modelport.formats.tensorflow.schema import MESSAGES
from modelport.formats.tensorflow.variables import bind_variables
from tests.support.graphs import noise, run_onnx
from tests.support.tensorflow import assert_same, load, trace, v1

X = noise(2, 6, 4, 3)


def shapeless(function, **options):
    with tf.Graph().as_default() as graph:
        function(v1.placeholder(tf.float32, name="x"))
    return load(graph, **options)


def flat(graph):
    nodes = Inliner(MESSAGES["GraphDef"].FromString(graph.as_graph_def().SerializeToString()), None, ()).flat_nodes()
    return Graph(bind_variables(nodes, None, {}))


def sizes(model):
    return {spec.name: [n if isinstance(n, int) else -1 for n in spec.dims] for spec in model.signature.inputs}


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (lambda x: tf.nn.conv2d(x / 255 - 1, noise(1, 1, 3, 5), 1, "SAME"), [-1, -1, -1, 3]),
        (lambda x: tf.nn.conv2d(tf.nn.max_pool2d(x, 2, 2, "SAME"), noise(1, 1, 3, 5), 1, "SAME"), [-1, -1, -1, 3]),
        (lambda x: tf.nn.conv2d(x, noise(1, 1, 3, 5), 1, "SAME", "NCHW"), [-1, 3, -1, -1]),
        (lambda x: tf.raw_ops.MatMul(a=x, b=noise(7, 4), transpose_b=True), [-1, 4]),
        (lambda x: tf.transpose(x, [2, 0, 1]), [-1, -1, -1]),
        (lambda x: tf.nn.conv2d(tf.expand_dims(x, 0) - 1, noise(1, 1, 3, 5), 1, "SAME"), [-1, -1, 3]),
    ],
)
def test_a_missing_rank_follows_from_the_readers(function, shape):
    assert sizes(shapeless(function)) == {"x": shape}


@pytest.mark.parametrize(
    "use",
    [
        lambda lengths: tf.reverse_sequence(X, lengths, 1, 0),
        lambda lengths: tf.nn.ctc_greedy_decoder(X[0], lengths)[1],
        lambda lengths: v1.nn.dynamic_rnn(
            GRUCell(2), v1.placeholder(tf.float32, [None, 2, 3]), lengths, dtype=tf.float32
        )[0],
    ],
)
def test_the_lengths_of_sequences_are_a_vector(use):
    with tf.Graph().as_default() as graph:
        use(v1.placeholder(tf.int32, name="lengths"))
    assert shape_from_readers(flat(graph), "lengths") == (-1,)


def test_an_index_is_a_scalar():
    with tf.Graph().as_default() as graph:
        tf.constant(X)[:, 2 * (v1.placeholder(tf.int32, name="start") + 1) :]
    assert shape_from_readers(flat(graph), "start") == ()


def test_what_may_be_broadcast_is_not_guessed():
    with pytest.raises(UnsupportedError, match="the shape of 'x' is unknown"):
        shapeless(lambda x: tf.nn.conv2d(x * v1.placeholder(tf.float32, X.shape), noise(1, 1, 3, 5), 1, "SAME"))


@pytest.mark.parametrize(("other", "shape"), [([2, 4], [-1, 3]), ([None, 4], [])])
def test_an_empty_shape_in_an_old_graph(other, shape):
    """It means unknown, unless another placeholder shows that the writer could spell open sizes."""
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, None if shape else [], "x")
        tf.multiply(v1.placeholder(tf.float32, other), tf.raw_ops.MatMul(a=x, b=noise(3, 4)) if shape else x)
    graph_def = graph.as_graph_def()
    graph_def.ClearField("versions")
    graph_def.node[0].attr["shape"].shape.Clear()
    assert sizes(load(graph_def))["x"] == shape


def network(x, unused):
    first, second = tf.split(tf.nn.relu(x, "relu"), 2, 1, name="halves")
    tf.constant(3.0) * 2
    return tf.cast(tf.greater(first, second, "greater"), tf.int32), -second


GRAPH, _ = trace(network, [X, X], open_axes=[0])


def test_unread_inputs_and_constants_are_no_ports():
    model = load(GRAPH)
    assert (list(model.inputs), list(model.outputs)) == (["x0"], ["y0", "y1"])


def test_the_spare_results_of_a_node_or_a_call_are_no_outputs():
    def function(x):
        first, _ = tf.function(lambda x: (tf.nn.silu(x), tf.math.top_k(x)))(tf.identity_n([x, -x])[0])
        return tf.cond(tf.shape(x)[0] > 1, lambda: first, lambda: x)

    assert list(load(trace(function, [X])[0]).outputs) == ["y0"]


def test_what_follows_from_a_flag_alone_is_no_output():
    def function(x):
        tf.where(v1.placeholder_with_default(False, []), 0.99, 1.0)
        return -x

    assert list(load(trace(function, [X])[0]).outputs) == ["y0"]


def test_a_loss_written_by_hand_leaves_the_prediction():
    with tf.Graph().as_default() as graph:
        x, labels = (v1.placeholder(tf.float32, [None, 3]) for _ in range(2))
        prediction = tf.nn.softmax(x @ v1.Variable(noise(3, 3)), name="prediction")
        v1.train.GradientDescentOptimizer(0.1).minimize(-tf.reduce_sum(labels * tf.math.log(prediction + 1e-9)))
    assert find_outputs(flat(graph), set()) == (["prediction"], True)


def test_a_cut_takes_its_shape_and_type_from_the_graph():
    model = load(GRAPH, inputs="halves:1,greater:0")
    assert sizes(model) == {"halves:1": [-1, 3, 4, 3], "greater": [-1, 3, 4, 3]}
    half = X[:, :3]
    assert_same(run_onnx(model, {"halves:1": half, "greater": half > 0}), {"y0": np.int32(half > 0), "y1": -half})


def test_a_given_shape_overrides_that_of_the_file():
    model = load(GRAPH, inputs="greater[5]")
    assert_same(run_onnx(model, {"greater": np.ones(5, bool)}), {"y0": np.ones(5, np.int32)})


def test_a_pin_fills_its_tensor():
    model = load(trace(tf.add, [X, X[0]])[0], set="x1=2")
    assert_same(run_onnx(model, {"x0": X}), {"y0": X + 2})


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"outputs": "rellu"}, "no tensor is named 'rellu'. Did you mean 'relu'"),
        ({"outputs": "halves:2"}, "'halves' has no result 2"),
        ({"inputs": "x0", "set": "x0=1"}, "both --inputs and --set"),
        ({"inputs": "x0[2,5,4,3]"}, "an axis of 5 does not split into 2"),
    ],
)
def test_bad_options(options, complaint):
    with pytest.raises(InputError, match=complaint):
        load(GRAPH, **options)


def test_a_model_starts_behind_its_decoder():
    with tf.Graph().as_default() as graph:
        sound = tf.audio.decode_wav(v1.placeholder(tf.string, []), name="wav")
        power = tf.raw_ops.AudioSpectrogram(input=sound.audio, window_size=480, stride=160)
        tf.raw_ops.Mfcc(spectrogram=power, sample_rate=sound.sample_rate)
    with pytest.raises(UnsupportedError, match=r"only the WAV files hold.*\n.* model.onnx --set wav:1=16000$"):
        load(graph)
    assert sizes(load(graph, set="wav:1=16000")) == {"wav": [-1, -1]}
    assert load(graph, inputs="wav[1600,1]", set="wav:1=16000").signature.outputs[0].dims == (1, 8, 13)


@pytest.mark.parametrize(
    ("decode", "decoded"),
    [
        (lambda file: tf.audio.decode_wav(file, 1, 24, name="decoded").audio, X.reshape(-1, 1)[:24]),
        (lambda file: tf.io.decode_jpeg(file, 3, name="decoded"), np.arange(72, dtype=np.uint8).reshape(6, 4, 3)),
    ],
)
def test_a_decoder_with_one_result_needs_no_option(decode, decoded):
    with tf.Graph().as_default() as graph:
        tf.negative(tf.cast(decode(v1.placeholder(tf.string, [])), tf.float32), "y")
    model = load(graph)
    assert sizes(model) == {"decoded": [24, 1] if decoded.ndim == 2 else [-1, -1, 3]}
    assert "takes the decoded 'decoded'" in model.notes[0]
    assert_same(run_onnx(model, {"decoded": decoded}), {"y": -decoded.astype(np.float32)})


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (lambda x: tf.concat([x, tf.zeros([4, 2])], 1) @ noise(5, 2), [4, 3]),
        (lambda x: x @ noise(5, 2), [-1, 5]),
        (lambda x: tf.concat([x, tf.zeros([4, 2])], 0), [-1, 2]),
        (lambda x: x + tf.zeros([4, 2]), [-1, -1]),
        (lambda x: tf.cond(x[0, 0] > 0, lambda: tf.concat([x, tf.zeros([4, 2])], 1), lambda: x), [-1, -1]),
    ],
)
def test_a_size_is_fixed_if_the_graph_runs_with_no_other(function, shape):
    graph, _ = trace(function, [X[0, 0]], open_axes=[0, 1])
    assert sizes(load(graph)) == {"x0": shape}
    assert sizes(load(graph, inputs="x0[-1,-1]")) == {"x0": [-1, -1]}
