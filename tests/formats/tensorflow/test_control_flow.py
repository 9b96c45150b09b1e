"""Loops and branches give what TensorFlow gives, in the form of either of its versions."""

from functools import partial, reduce

import numpy as np
import pytest
import tensorflow as tf

from modelport.core.errors import InputError, UnsupportedError
from tests.support.graphs import noise, run_onnx
from tests.support.tensorflow import assert_same, check, load, run_tensorflow, trace, v1

pytestmark = pytest.mark.usefixtures("control_flow_version")

X = noise(3, 4)
SIZES = pytest.mark.parametrize("open_axes", [(), (0, 1)], ids=["fixed", "open"])


def random_program(seed):
    """Returns nested loops, branches and maps over a matrix, which keep its shape."""

    def program(x, outer, depth, path):
        rng = np.random.default_rng([seed, *path])
        kind, k = rng.integers(8 if depth else 2) if path else rng.integers(2, 8), float(rng.uniform(0.5, 1.5))

        def inner(y, index=0, around=outer):
            return program(y, around, depth - 1, (*path, index + 1))

        if kind == 0:
            return tf.tanh(x * k + 0.3)
        if kind == 1:
            return tf.sin(x) - k * tf.reduce_mean(outer)
        if kind == 2:
            return tf.cond(tf.reduce_sum(x) > k - 1, lambda: inner(x), lambda: inner(-x, 1, x))
        if kind == 3:
            rounds = [0, 2, tf.shape(x)[0], tf.cast(tf.argmax(x[0]), tf.int32)][rng.integers(4)]
            return tf.while_loop(lambda i, y: i < rounds, lambda i, y: (i + 1, inner(y) + tf.cast(i, y.dtype)), (0, x))[
                1
            ]
        if kind == 4:
            start = (tf.reduce_max(tf.abs(x)) + 1, x)
            return tf.while_loop(lambda n, y: n > 0.6, lambda n, y: (n / 2, inner(y)), start)[1]
        if kind == 5:
            return tf.map_fn(lambda row: inner(row[None])[0], x)
        if kind == 6:
            return tf.scan(lambda total, row: inner((total + row)[None])[0], x, reverse=bool(rng.integers(2)))
        first, second = tf.cond(tf.shape(x)[0] > 2, lambda: (y := inner(x), y * k), lambda: (x, tf.ones_like(x)))
        return inner(first, 1) + second

    return lambda x: program(x, x, 3, ())


@pytest.mark.parametrize("seed", range(12))
def test_random_programs(seed):
    graph, outputs = trace(random_program(seed), [X], open_axes=[0] if seed % 3 else [])
    model = load(graph, outputs=outputs)
    for x in (X, -X, X[:1] * 3)[: 3 if seed % 3 else 2]:
        assert_same(run_onnx(model, {"x0": x}), run_tensorflow(graph, {"x0": x}, outputs), 1e-4)


def filled(x, index, count=None, **settings):
    """Writes twice row i to `index(i)` of a new array."""
    rows = tf.shape(x)[0]
    array = tf.TensorArray(x.dtype, **{"size": rows, **settings})
    step = lambda i, array: (i + 1, array.write(index(i), 2 * x[i]))  # noqa: E731
    return tf.while_loop(lambda i, _: i < (rows if count is None else count), step, (0, array))[1]


def reading_back(x):
    array = tf.TensorArray(x.dtype, tf.shape(x)[0], clear_after_read=False).write(0, x[0])
    step = lambda i, array: (i + 1, array.write(i, array.read(i - 1) * x[i]))  # noqa: E731
    return tf.while_loop(lambda i, _: i < tf.shape(x)[0], step, (1, array))[1].stack()


def writing_in_a_branch(x):
    def step(i, array):
        return i + 1, tf.cond(x[i, 0] > 0, lambda: array.write(i, x[i]), lambda: array.write(i, -x[i]))

    return tf.while_loop(lambda i, _: i < tf.shape(x)[0], step, (0, tf.TensorArray(x.dtype, tf.shape(x)[0])))[1].stack()


def keeping_some(x):
    def step(i, array):
        def inner():
            return tf.cond(x[i, 1] > -9, lambda: array.write(array.size(), x * x[i]), lambda: array)

        return i + 1, tf.cond(x[i, 0] > x[0, 0], lambda: array, inner)

    array = tf.TensorArray(x.dtype, 0, dynamic_size=True)
    return tf.while_loop(lambda i, _: i < tf.shape(x)[0], step, (0, array))[1].stack()


def reading_the_last_row(x):
    def step(i, rows):
        return i + 1, tf.concat([rows, [x[i] * tf.cond(i > 0, lambda: rows[-1], lambda: x[0])]], 0)

    shapes = (tf.TensorShape([]), tf.TensorShape([None, 4]))
    return tf.while_loop(lambda i, _: i < tf.shape(x)[0], step, (0, tf.zeros([0, 4])), shapes)[1]


def pushing(x):
    def step(i, items):
        return i + 1, tf.raw_ops.TensorListPushBack(input_handle=items, tensor=x[i] * 2)

    items = tf.raw_ops.EmptyTensorList(element_shape=[-1], max_num_elements=-1, element_dtype=x.dtype)
    items = tf.while_loop(lambda i, _: i < tf.shape(x)[0], step, (0, items))[1]
    return tf.raw_ops.TensorListStack(input_handle=items, element_shape=[-1], element_dtype=x.dtype)


def growing(x):
    step = lambda i, y: (i + 1, tf.concat([y, x[:i]], 0))  # noqa: E731
    return tf.while_loop(
        lambda i, _: i < tf.shape(x)[0], step, (0, x), (tf.TensorShape([]), tf.TensorShape([None, None]))
    )


def ragged(x):
    def step(i, array):
        return i + 1, array.write(i, tf.boolean_mask(x, x[:, i] > 0))

    array = tf.TensorArray(x.dtype, tf.shape(x)[0], infer_shape=False, element_shape=[None, 4])
    return tf.while_loop(lambda i, _: i < tf.shape(x)[0], step, (0, array))[1].concat()


PROGRAMS = {
    "backwards": lambda x: filled(x, lambda i: tf.shape(x)[0] - 1 - i).stack(),
    "stops_early": lambda x: filled(x, lambda i: i, tf.shape(x)[0] - 1, element_shape=[4]).stack(),
    "grows": lambda x: [(array := filled(x, lambda i: i, size=0, dynamic_size=True)).stack(), array.size()],
    "gathered": lambda x: filled(x, lambda i: i).gather([2, 0]),
    "joined": lambda x: filled(x[:, None], lambda i: i).concat(),
    "scattered": lambda x: tf.TensorArray(x.dtype, 3).scatter([2, 0, 1], x).stack(),
    "reading_back": reading_back,
    "writing_in_a_branch": writing_in_a_branch,
    "keeping_some": keeping_some,
    "pushing": pushing,
    "reading_the_last_row": reading_the_last_row,
    "no_rounds": lambda x: [
        filled(x, index, tf.shape(x)[0] - 3, size=size, element_shape=[4]).stack()
        for index, size in ((lambda i: i, 2), (lambda i: 0, 1))
    ],
    "past_what_was_filled": lambda x: (
        tf.TensorArray(x.dtype, 5, element_shape=[4]).scatter([0, 1, 2], x[:3] + X).read(4)
    ),
    "growing": growing,
    "ragged": ragged,
    "fold": lambda x: [tf.foldl(tf.subtract, x), tf.foldr(tf.subtract, x)],
    "several_results": lambda x: tf.map_fn(
        lambda row: (row[0] > 0, tf.argmax(row)), x, fn_output_signature=(tf.bool, tf.int64)
    ),
    "bounded": lambda x: tf.while_loop(
        lambda y: tf.reduce_max(y) < 1e6, lambda y: [y * y + 2], [x], maximum_iterations=2
    ),
    "constant_branches": lambda x: tf.cond(x[0, 0] > 0, lambda: tf.constant([1, 2]), lambda: tf.constant([3])),
    "case": lambda x: tf.case([(x[0, 0] > 9, lambda: x), (x[0, 1] < 9, lambda: x + 1)], lambda: x + 2),
    "switch_case": lambda x: [
        tf.switch_case(tf.cast(tf.argmax(x[0]), tf.int32) * k, [lambda: x, lambda: -x, lambda: x * x])
        for k in (-1, 0, 1, 5)
    ],
    "guarded": lambda x: tf.cond(x[0, 0] > 9, lambda: tf.gather(x, tf.cast(x[0, 0], tf.int32) + 99), lambda: x[0]),
}


@SIZES
@pytest.mark.parametrize("name", PROGRAMS)
def test_programs(name, open_axes):
    check(PROGRAMS[name], X, open_axes=open_axes)


@SIZES
def test_only_a_loop_over_a_fixed_batch_is_unrolled(open_axes):
    model = check(lambda x: tf.map_fn(tf.nn.softmax, x), X, open_axes=open_axes)
    assert model.op_counts()["Loop"] == bool(open_axes)
    assert not any(body.op_counts()["ScatterND"] for body in model.bodies())


@pytest.mark.parametrize(
    ("function", "loops"),
    [
        (lambda x: tf.scan(tf.subtract, x, reverse=True), 0),
        (lambda x: tf.foldr(tf.subtract, x), 0),
        (lambda x: tf.while_loop(lambda i, y: i <= 8, lambda i, y: (i * 2, tf.sin(y)), (1, x)), 0),
        (lambda x: tf.while_loop(lambda i, y: i > 0, lambda i, y: (i - 1, tf.sin(y)), (128, x)), 0),
        (lambda x: tf.while_loop(lambda i, y: i > 0, lambda i, y: (i - 1, tf.sin(y)), (129, x)), 1),
        (lambda x: tf.while_loop(lambda i, y: i > 0, lambda i, y: (i - 1, tf.sin(y)), (0, x))[1], 1),
    ],
)
def test_a_short_loop_is_unrolled_however_it_counts(function, loops):
    assert check(function, X).op_counts()["Loop"] == loops


def test_nodes_in_branches_count_against_unrolling():
    def step(i, y):
        return i + 1, tf.cond(y[0, 0] > 0, lambda: reduce(lambda z, _: tf.sin(z), range(200), y), lambda: -y)

    assert check(lambda x: tf.while_loop(lambda i, _: i < 120, step, (0, x)), X).op_counts()["Loop"] == 1


def test_the_rounds_of_an_unrolled_loop_share_their_weights():
    def network(image):
        return tf.nn.conv2d(image[None], noise(3, 3, 8, 8), 1, "SAME") * noise(8)

    model = check(lambda x: tf.map_fn(network, x), noise(3, 4, 4, 8))
    kernels = [node.inputs[1] for node in model.graph if node.op_type == "Conv"]
    assert (len(kernels), len(set(kernels))) == (3, 1)


def test_a_state_that_changes_only_once_another_has_grown():
    def network(x, rounds):
        def step(i, y, z):
            return i + 1, tf.concat([y, x], 0), tf.cond(tf.shape(y)[0] > 4, lambda: z + 1, lambda: z)

        shapes = (tf.TensorShape([]), tf.TensorShape([None, 4]), x.shape)
        return tf.while_loop(lambda i, *_: i < rounds, step, (0, x, x), shapes)[2]

    check(network, X, np.array(3, np.int32))


def test_soft_suppression_by_a_factor_that_underflows():
    boxes = np.float32([[0, 0, 1, 1], [0, 0, 1, 0.9], [0, 0, 0.9, 0.9], [2, 2, 3, 3], [0, 0, 0.5, 1]])
    suppress = partial(tf.image.non_max_suppression_with_scores, max_output_size=5, soft_nms_sigma=0.001)
    check(suppress, boxes, np.float32([0.9, 0.8, 0.7, 0.6, 0.5]))


def test_suppression_without_a_threshold_keeps_negative_scores_only_if_finite():
    boxes = np.float32([[0, 0, 1, 1], [0, 0, 1, 0.9], [2, 2, 3, 3], [4, 4, 5, 5], [6, 6, 7, 7]])
    check(partial(tf.image.non_max_suppression, max_output_size=5), boxes, np.float32([np.nan, -2, -np.inf, 0, 3]))


def test_soft_suppression_is_refused_where_tensorflows_disagree():
    """TensorFlow 2.4 selects boxes 0 and 2 alone."""

    def suppress(boxes):
        threshold = tf.constant(0.5, name="threshold")
        return tf.image.non_max_suppression_with_scores(boxes, [0.9, 0.8, 0.6], 5, threshold, soft_nms_sigma=0.5)

    feeds = {"x0": np.float32([[0, 0, 1, 1], [0, 0, 1, 0.9], [2, 2, 3, 3]])}
    graph, outputs = trace(suppress, feeds.values())
    (old := graph.as_graph_def()).versions.producer = 561
    with pytest.raises(UnsupportedError, match="applies the IoU threshold"):
        load(old, outputs=outputs)
    model = load(old, outputs=outputs, set={"threshold": 1})
    assert_same(run_onnx(model, feeds), run_tensorflow(graph, feeds, outputs))


def test_transposes_cancel_inside_a_loop():
    def network(image):
        return tf.nn.conv2d(
            tf.nn.relu(tf.nn.conv2d(image[None], noise(3, 3, 2, 2), 1, "SAME")), noise(3, 3, 2, 2), 1, "SAME"
        )

    (body,) = check(lambda x: tf.map_fn(network, x), noise(2, 5, 5, 2), open_axes=[0]).bodies()
    assert body.op_counts()["Transpose"] == 2


def test_all_that_is_unsupported_in_a_loop_is_listed():
    graph, outputs = trace(lambda x: tf.map_fn(tf.math.digamma, tf.math.lgamma(x)), [X])
    with pytest.raises(UnsupportedError) as refusal:
        load(graph, outputs=outputs)
    assert {problem.op for problem in refusal.value.problems} == {"Digamma", "Lgamma"}


def test_loops_may_not_nest_without_end():
    def nest(x, depth=9):
        return tf.while_loop(lambda y: y < 1, lambda y: [nest(y, depth - 1)], [x])[0] if depth else x + 1

    with pytest.raises(InputError, match="nest more than 8 deep"):
        load(trace(nest, [X[0, 0]])[0], outputs=["y0"])


def test_beam_search_is_refused_with_the_cut_before_it():
    def decode(x):
        (text,), _ = v1.nn.ctc_beam_search_decoder(tf.tanh(x, "logits"), [3, 3])
        return tf.sparse.to_dense(text)

    with pytest.raises(UnsupportedError, match=r"(?s)CTCBeamSearchDecoder.*--outputs logits$"):
        load(trace(decode, [noise(3, 2, 4)])[0], outputs=["y0"])


def test_a_table_of_integers():
    keys = np.random.default_rng(0).permutation(40)[:11] * 10**10 - 10**11
    with tf.Graph().as_default() as graph:
        table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, np.arange(11)), -7)
        tf.identity(table.lookup(v1.placeholder(tf.int64, [None], "x")) + table.size(), "y")
        initializer = v1.tables_initializer()
    x = np.concatenate([keys, keys + 1, keys - 1])
    with v1.Session(graph=graph) as session:
        session.run(initializer)
        assert_same(run_onnx(load(graph), {"x": x}), {"y": session.run("y:0", {"x:0": x})})


@pytest.mark.parametrize("name", ["several_results", "backwards", "fold"])
def test_what_a_loop_leaves_unread_is_no_output(name):
    graph, outputs = trace(PROGRAMS[name], [X], open_axes=[0])
    assert list(load(graph).outputs) == outputs


def test_a_loop_that_decodes_is_refused_with_the_cut_behind_it():
    with tf.Graph().as_default() as graph:
        files = v1.placeholder(tf.string, [None])
        images = tf.map_fn(lambda file: tf.io.decode_png(file, 3), files, fn_output_signature=tf.uint8)
        tf.negative(tf.cast(images, tf.float32), "y")
    with pytest.raises(UnsupportedError, match=rf"--inputs '{images.op.name}\[SIZES\]'$"):
        load(graph)
    pixels = np.arange(24, dtype=np.uint8).reshape(2, 2, 2, 3)
    model = load(graph, inputs=f"{images.op.name}[-1,2,2,3]")
    assert_same(run_onnx(model, {images.op.name: pixels}), {"y": -pixels.astype(np.float32)})


def test_no_loop_starts_from_a_stored_empty_tensor():
    """OpenVINO would take it for a scalar."""
    model = check(ragged, X, open_axes=[0])
    (loop,) = (node for node in model.graph if node.op_type == "Loop")
    empty = [start for start in loop.inputs[2:] if 0 in tuple(start.shape)]
    assert [start.producer().op_type for start in empty] == ["ConstantOfShape"]
