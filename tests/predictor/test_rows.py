"""Independence is claimed only where running the examples apart gives what running them together does."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from modelport.graph import dims, rank
from modelport.predictor.rows import find_batch_axes
from tests.support.graphs import assert_close, build, noise, run_onnx


def count(op, x):
    return op.Shape(x, end=1)


def lstm(op, x, *state):
    return op.several("LSTM", 2, x, noise(1, 8, 6), noise(1, 8, 2), None, None, *state, hidden_size=2)


def swapped(op, x):
    return op.Transpose(x, perm=[1, 0, 2])


def numbers(op, x):
    return op.Reshape(op.Range(np.int64(0), op.Squeeze(count(op, x)), np.int64(1)), [-1, 1])


def expanded(op, x):
    shape = op.Concat(count(op, x), [-1, 6], axis=0)
    return op.Add(x, op.Expand(noise(1, 4, 6), op.Where(op.Equal(shape, -1), np.int64([1, 1, 1]), shape)))


INDEPENDENT = {
    "expanded with a -1": expanded,
    "convolution": lambda op, x: op.GlobalAveragePool(op.Conv(x, noise(2, 4, 3))),
    "dense": lambda op, x: op.Softmax(op.Gemm(op.Flatten(x), noise(24, 3), noise(3))),
    "dense on columns": lambda op, x: op.Transpose(op.Gemm(noise(3, 24), op.Transpose(op.Flatten(x)))),
    "merged with time and back": lambda op, x: op.Reshape(op.MatMul(op.Reshape(x, [-1, 6]), noise(6, 2)), [-1, 4, 2]),
    "reshaped by its count": lambda op, x: op.Reshape(x, op.Concat(count(op, x), [2, -1], axis=0)),
    "attention": lambda op, x: op.MatMul(op.Softmax(op.Einsum(x, x, equation="...if,...jf->...ij")), x),
    "batch-first LSTM": lambda op, x: lstm(op, swapped(op, x)),
    "LSTM with a zero state": lambda op, x: lstm(
        op, swapped(op, x), op.Expand(np.float32(0), op.Concat([1], count(op, x), [2], axis=0))
    ),
    "class token": lambda op, x: op.Concat(op.Tile(noise(1, 1, 6), op.Concat(count(op, x), [1, 1], axis=0)), x, axis=1),
    "last step": lambda op, x: op.Squeeze(op.Slice(x, [0, -1], [2**31, 2**31]), [1]),
    "embedding": lambda op, x: op.Gather(noise(6, 3), op.ArgMax(x, axis=2, keepdims=0)),
    "resized": lambda op, x: op.Resize(x, None, None, op.Concat(count(op, x), [4, 12], axis=0)),
    "layer norm": lambda op, x: op.LayerNormalization(x, noise(6)),
}
MIXING = {
    "its own number": lambda op, x: op.Add(op.Flatten(x), op.cast(numbers(op, x), np.float32)),
    "a table by its number": lambda op, x: op.Gather(noise(9, 2), numbers(op, x)),
    "another's row": lambda op, x: op.GatherND(x, op.Concat(*[op.Div(numbers(op, x), 2)] * 2, axis=1)),
    "a column by its number": lambda op, x: op.GatherND(x, op.Concat(*[numbers(op, x)] * 2, axis=1)),
    "time-major LSTM": lambda op, x: lstm(op, x),
    "batch statistics": lambda op, x: op.Sub(x, op.ReduceMean(x, [0])),
    "softmax over the batch": lambda op, x: op.Softmax(x, axis=0),
    "detection rows": lambda op, x: op.Reshape(x, [1, 1, -1, 6]),
    "rows of several to an example": lambda op, x: op.Reshape(x, [-1, 6]),
    "selection": lambda op, x: op.Transpose(op.NonZero(op.Relu(x))),
    "each with each": lambda op, x: op.Gemm(op.Flatten(x), op.Flatten(x), transB=1),
    "reversed": lambda op, x: op.Slice(x, [-1], [-(2**31)], [0], [-1]),
    "shifted": lambda op, x: op.Slice(op.Pad(x, [1, 0, 0, 0, 0, 0]), [0], [-1]),
    "running sum": lambda op, x: op.CumSum(x, 0),
    "shuffled by reshapes": lambda op, x: op.Reshape(swapped(op, x), [-1, 4, 6]),
    "pooling indices": lambda op, x: op.several("MaxPool", 2, x, kernel_shape=[2]),
    "no rule": lambda op, x: op.Trilu(op.Flatten(x)),
}


def assert_runs_apart(model, found, batch):
    """Other examples beside it, and another place in the batch, change nothing."""
    x = noise(batch, 4, 6)
    together = run_onnx(model, {"x": x})
    others = x[-1:] if found.batch is None else np.concatenate([x[-1:], noise(batch, 4, 6, seed=1)[1:]])
    for (name, apart), axis in zip(run_onnx(model, {"x": others}).items(), found.axes, strict=True):
        assert (together[name].shape[axis], apart.shape[axis]) == (batch, len(others))
        assert_close(apart.take(0, axis), together[name].take(-1, axis), 1e-4)


@pytest.mark.parametrize("batch", ["n", 1, 3])
@pytest.mark.parametrize("name", INDEPENDENT)
def test_independent_examples_are_recognized(name, batch):
    model = build(INDEPENDENT[name], x=[batch, 4, 6])
    found = find_batch_axes(model)
    assert not isinstance(found, str), found
    assert found.batch == (None if batch == "n" else batch)
    assert_runs_apart(model, found, found.batch or 3)


@pytest.mark.parametrize("batch", ["n", 2])
@pytest.mark.parametrize("name", MIXING)
def test_mixed_examples_are_never_split(name, batch):
    assert isinstance(find_batch_axes(build(MIXING[name], x=[batch, 4, 6])), str)


@pytest.mark.parametrize("name", ["time-major LSTM", "batch statistics", "selection", "rows of several to an example"])
def test_a_batch_of_one_is_no_excuse(name):
    assert isinstance(find_batch_axes(build(MIXING[name], x=[1, 4, 6])), str)


def test_a_squeeze_of_every_axis_spares_a_fixed_batch():
    model = build(lambda op, x: op.Squeeze(op.GlobalAveragePool(x)), x=[3, 4, 6])
    assert_runs_apart(model, find_batch_axes(model), 3)


def test_the_number_of_examples_must_not_enter_the_numbers():
    model = build(lambda op, x: op.Div(x, op.cast(count(op, x), np.float32)), x=["n", 4])
    assert find_batch_axes(model) == "'layer' (Cast) may mix the examples"


def test_other_sizes_may():
    model = build(lambda op, x: op.Div(x, op.cast(op.Gather(op.Shape(x), 1), np.float32)), x=["n", "t"])
    assert find_batch_axes(model).axes == (0,)


def test_a_constant_must_be_the_same_for_each_example():
    assert find_batch_axes(build(lambda op, x: op.Add(x, np.ones((3, 1), np.float32)), x=[3, 4])).batch == 3
    assert isinstance(find_batch_axes(build(lambda op, x: op.Add(x, noise(3, 1)), x=[3, 4])), str)


def test_an_input_without_the_batch_axis_is_shared():
    assert find_batch_axes(build(lambda op, x, k: op.Mul(x, k), x=["n", 4], k=[4])).inputs == ("x",)


def _axis(x, k):
    return k % rank(x)


STEPS = [
    lambda op, x, k: op.Transpose(x, perm=np.random.default_rng(k).permutation(rank(x)).tolist()),
    lambda op, x, k: op.Reshape(
        x, [[-1, 2], [2, -1], [0, -1], [-1, 4, 6], [-1, 24], [4, -1, 6], [0, 0, -1], [-1, 12]][k]
    ),
    lambda op, x, k: op.Flatten(x, axis=_axis(x, k)),
    lambda op, x, k: op.Softmax(x, axis=_axis(x, k)),
    lambda op, x, k: op.Sub(x, op.ReduceMax(x, [_axis(x, k)], keepdims=k % 2)),
    lambda op, x, k: op.Unsqueeze(x, [_axis(x, k)]),
    lambda op, x, k: op.Concat(x, op.Neg(x), axis=_axis(x, k)),
    lambda op, x, k: op.Gather(x, [1, 0], axis=_axis(x, k)),
    lambda op, x, k: op.Slice(x, [1], [99], [_axis(x, k)]),
    lambda op, x, k: op.Add(x, noise(*(size if isinstance(size, int) else 1 for size in dims(x)[_axis(x, k) :]))),
    lambda op, x, k: op.Reshape(
        x, op.Concat(*[op.Shape(x, start=k % 2, end=k % 2 + 1), [-1]][:: 1 - k // 4 * 2], axis=0)
    ),
]


@settings(max_examples=400)
@given(st.sampled_from(["n", 2, 4]), st.lists(st.tuples(st.sampled_from(STEPS), st.integers(0, 7)), max_size=4))
def test_no_chain_of_operators_is_wrongly_found_independent(batch, steps):
    def chain(op, x):
        for step, k in steps:
            x = step(op, x, k)
        return op.Tanh(x)

    size = 4 if batch == "n" else batch
    try:
        model = build(chain, x=[batch, 4, 6])
        run_onnx(model, {"x": noise(size, 4, 6)})
    except Exception:  # the sizes do not fit this chain
        return
    if not isinstance(found := find_batch_axes(model), str):
        assert_runs_apart(model, found, size)


@pytest.mark.parametrize(("stride", "limit", "is_split"), [(1, 1, True), (2, 1, False), (1, 2, False)])
def test_a_flattened_table_is_split_only_if_each_reads_its_own_row(stride, limit, is_split):
    def net(op, x):
        sizes = op.Shape(x)
        columns = op.Range(np.int64(0), op.Gather(sizes, limit), np.int64(1))
        table = op.Flatten(op.ReduceMax(x, [2], keepdims=0), axis=2)
        return op.Gather(table, op.Add(op.Mul(numbers(op, x), op.Gather(sizes, stride)), columns))

    model = build(net, x=["n", "tokens", 6])
    found = find_batch_axes(model)
    assert isinstance(found, str) != is_split
    if is_split:
        assert_runs_apart(model, found, 3)


def test_each_example_may_read_its_own_row_by_its_number():
    def net(op, x):
        best = op.ArgMax(op.ReduceMax(x, [2], keepdims=0), axis=1)
        return op.GatherND(x, op.Concat(numbers(op, x), best, axis=1))

    model = build(net, x=["n", 4, 6])
    assert_runs_apart(model, find_batch_axes(model), 3)


@pytest.mark.parametrize(
    ("indices", "is_split"), [([[0, 2], [1, 2]], True), ([[1, 2], [0, 2]], False), ([[0, 2], [1, 3]], False)]
)
@pytest.mark.parametrize("is_flat", [False, True])
def test_the_numbers_of_a_fixed_batch_are_constants(indices, is_split, is_flat):
    def net(op, x):
        return (
            op.Gather(op.Flatten(x, axis=2), np.dot(indices, [4, 1])) if is_flat else op.GatherND(x, np.int64(indices))
        )

    model = build(net, x=[2, 4, 6])
    found = find_batch_axes(model)
    assert isinstance(found, str) != is_split
    if is_split:
        assert_runs_apart(model, found, 2)
