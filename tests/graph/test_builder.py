import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from modelport import InputError
from modelport.graph import Builder, Model, constant, dims, dtype
from tests.support.graphs import assert_close, build, noise, run_onnx


@pytest.fixture
def op():
    return Builder(Model())


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda op, x: op.Conv(x, noise(8, 4, 3, 3)), "3 input channels where 4"),
        (lambda op, x: op.Conv(x, noise(8, 3, 3, 3), noise(7)), "7 biases where 8"),
        (lambda op, x: op.Conv(x, noise(8, 3, 9, 9)), "too small"),
        (lambda op, x: op.MaxPool(x, kernel_shape=[2, 2], strides=[0, 1]), "positive strides"),
        (lambda op, x: op.MaxPool(x, kernel_shape=[9, 9], strides=[9, 9]), "too small"),
        (lambda op, x: op.Gemm(op.Flatten(x), noise(91, 4)), "Gemm of"),
        (lambda op, x: op.Reshape(x, [7, 7]), "Reshape of"),
        (lambda op, x: op.Add(x, noise(4)), "Add of"),
        (lambda op, x: op.Add(x, op.constant([1])), "Add of"),
        (lambda op, x: op.Relu(x, alpha=1.0), "no attribute 'alpha'"),
        (lambda op, x: op.Convo(x), "Did you mean 'Conv'"),
    ],
)
def test_a_mistake_fails_where_it_is_made(op, mistake, words):
    with pytest.raises(InputError, match=words):
        mistake(op, op.input("x", np.float32, (2, 3, 5, 6)))


def test_python_numbers_take_the_type_of_their_neighbours(op):
    assert dtype(op.Mul(op.input("x", np.float16, (2,)), 2)) == np.float16
    assert dtype(op.Add(1, op.input("n", np.int32, (2,)))) == np.int32


def height(op, x):
    return op.Gather(op.Shape(x), [2])


@pytest.mark.parametrize(
    ("function", "wanted"),
    [
        (
            lambda op, x: op.Reshape(x, op.Concat(op.Gather(op.Shape(x), [0]), [-1], height(op, x), axis=0)),
            ("n", 18, "h"),
        ),
        (lambda op, x: op.Reshape(op.Reshape(op.ReduceMax(x, [2]), [-1, 2]), [-1, 18]), ("n", 18)),
        (lambda op, x: op.Resize(x, None, [1, 1, 2, 3]), ("n", 3, "h*2", 18)),
        (lambda op, x: op.Tile(x, op.Concat([1, 2, 1], height(op, x), axis=0)), ("n", 6, "h", "h*6")),
        (lambda op, x: op.Expand(noise(3, 1, 1), op.Shape(x)), ("n", 3, "h", 6)),
        (lambda op, x: op.Slice(x, [1], height(op, x), [3]), ("n", 3, "h", None)),
        (lambda op, x: op.Pad(x, op.Concat([0] * 7, height(op, x), axis=0)), ("n", 3, "h", None)),
    ],
)
def test_sizes_survive_shape_arithmetic(function, wanted):
    model = build(function, x=("n", 3, "h", 6))
    assert tuple(None if str(size).startswith("?") else size for size in dims(model.outputs["y"])) == wanted
    real = run_onnx(model, {"x": noise(2, 3, 5, 6)})["y"].shape
    sizes = {"n": 2, "h": 5, "h*2": 10, "h*6": 30}
    assert all(size is None or sizes.get(size, size) == found for size, found in zip(wanted, real, strict=True))


def folded_and_run(function, x):
    """What the builder makes of constants, and what ONNX Runtime makes of the same numbers as an input."""
    op = Builder(Model())
    op.output("y", function(op, op.input("x", x.dtype, x.shape)))
    return constant(function(op, op.constant(x))), run_onnx(op.model, {"x": x})["y"]


ARGUMENTS = {
    **{name: ([], {}) for name in ("Abs", "Ceil", "Exp", "Floor", "Log", "Neg", "Reciprocal", "Sqrt", "Erf")},
    **{
        name: ([[3, -2, 1]], {})
        for name in ("Add", "Sub", "Mul", "Div", "Max", "Min", "Pow", "Equal", "Greater", "Less")
    },
    **{name: ([2.5], {}) for name in ("GreaterOrEqual", "LessOrEqual", "Clip")},
    **{name: ([[-1]], {"keepdims": 0}) for name in ("ReduceMax", "ReduceProd", "ReduceSum")},
    "Cast": ([], {"to": 6}),
    "Concat": ([[[1, 2, 3]]], {"axis": 0}),
    "Expand": ([[2, 1, 1]], {}),
    "Gather": ([[-1, 0]], {"axis": 1}),
    "Mod": ([-2], {"fmod": 1}),
    "Tile": ([[2, 3]], {}),
}


@pytest.mark.parametrize("op_type", ARGUMENTS)
def test_folding_agrees_with_onnx_runtime(op_type):
    operands, attributes = ARGUMENTS[op_type]
    x = np.float32([[0.5, 2.5, 1], [3, 7.25, 4]])
    folded, run = folded_and_run(lambda op, x: op.apply(op_type, x, *operands, **attributes), x)
    assert folded.dtype == run.dtype
    assert_close(folded.astype(float), run.astype(float))


@pytest.mark.parametrize("op_type", ["Div", "Mod"])
def test_integer_division_folds_as_it_runs(op_type):
    folded, run = folded_and_run(lambda op, x: op.apply(op_type, x, [[2], [-2]]), np.int32([7, -7, 6, -1]))
    assert folded.tolist() == run.tolist()


@settings(max_examples=100)
@given(st.integers(-8, 8), st.integers(-8, 8), st.sampled_from([-2, -1, 1, 3]))
def test_slices_fold_as_they_run(start, end, step):
    folded, run = folded_and_run(lambda op, x: op.Slice(x, [start], [end], [0], [step]), noise(5))
    assert folded.tolist() == run.tolist()


def test_a_long_chain_of_constants_needs_no_deep_recursion(op):
    value = op.constant(np.zeros(5000, np.float32))
    for _ in range(2000):
        value = op.Add(value, 1)
    assert (constant(value) == 2000).all()


@pytest.mark.parametrize(
    "function",
    [
        lambda op, x: op.Clip(x, None, 2),
        lambda op, x: op.Pow(op.Log(op.Exp(op.Abs(op.Ceil(x)))), np.int64(2)),
        lambda op, x: op.cast(op.And(op.Not(op.Less(x, 1)), op.GreaterOrEqual(x, 2)), np.float32),
        lambda op, x: op.ReduceMax(x),
    ],
)
@pytest.mark.parametrize("x", [np.float32(2.5), np.float32([0.5, 2.5])], ids=["scalar", "vector"])
def test_the_reference_evaluator_folds_scalars_and_omitted_inputs(function, x):
    assert_close(*folded_and_run(function, np.asarray(x)))
