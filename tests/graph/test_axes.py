"""What is said of each operator's axes holds when ONNX Runtime runs it."""

from itertools import permutations

import numpy as np
import pytest

from modelport.graph import operands
from modelport.graph.axes import apply_untransposed, axis_labels, data_inputs, result_perm, source_axes
from modelport.graph.axes.arguments import AXIS_ARGUMENTS
from modelport.graph.axes.op_types import AXES_IN_PLACE, ELEMENTWISE, REDUCTIONS
from modelport.graph.inference import schema
from modelport.weights.layouts import inverse
from tests.support.graphs import assert_close, build, noise, run_onnx

X = noise(3, 4, 5)
ANY_LAYOUT = {
    "ArgMax": lambda op, x: op.ArgMax(x, keepdims=0),
    "ArgMin": lambda op, x: op.ArgMin(x, axis=-1),
    "Clip": lambda op, x: op.Clip(x, None, 0.5),
    "Concat": lambda op, x: op.Concat(x, x, axis=1),
    "CumSum": lambda op, x: op.CumSum(x, -2),
    "Gather": lambda op, x: op.Gather(x, [2, 0]),
    "Gather of one": lambda op, x: op.Gather(x, 1, axis=1),
    "Hardmax": lambda op, x: op.Hardmax(x),
    "LogSoftmax": lambda op, x: op.LogSoftmax(x, axis=1),
    "LpNormalization": lambda op, x: op.LpNormalization(x),
    "Pad": lambda op, x: op.Pad(x, [0, 1, 2, 0, 0, 1]),
    "Pad of listed axes": lambda op, x: op.Pad(x, [1, 0, 2, 1], None, [-1, 1]),
    "ReduceMax": lambda op, x: op.ReduceMax(x, [2, 0], keepdims=0),
    "ReduceSum": lambda op, x: op.ReduceSum(x, [-2]),
    "Slice": lambda op, x: op.Slice(x, [0, 1], [9, 3]),
    "Slice of listed axes": lambda op, x: op.Slice(x, [1, 0], [5, 3], [2, 1], [2, 1]),
    "Softmax": lambda op, x: op.Softmax(x),
    "Split": lambda op, x: op.several("Split", 2, x, [1, 2])[0],
    "Tile": lambda op, x: op.Tile(x, [1, 2, 3]),
    "TopK": lambda op, x: op.several("TopK", 2, x, [2])[0],
}


def first_node(function):
    return build(function, x=X.shape).graph[0]


def run(function, x):
    return next(iter(run_onnx(build(function, x=x.shape), {"x": x}).values()))


def test_every_description_is_of_a_real_operator_and_is_tested():
    for op_type in {*AXES_IN_PLACE, *AXIS_ARGUMENTS}:
        assert schema(op_type)
    assert AXIS_ARGUMENTS.keys() - ELEMENTWISE - REDUCTIONS <= ANY_LAYOUT.keys()


@pytest.mark.parametrize("function", ANY_LAYOUT.values(), ids=ANY_LAYOUT)
def test_an_operator_gives_the_same_on_untransposed_data(function):
    node, expected = first_node(function), run(function, X)
    for perm in permutations(range(3)):

        def untransposed(op, x, perm=perm):
            data = [x if value is operands(node)[0] else value for value in data_inputs(node)]
            return apply_untransposed(op, node, data, perm)[0]

        actual = run(untransposed, np.ascontiguousarray(X.transpose(inverse(perm))))
        assert_close(actual.transpose(result_perm(node, perm)), expected)


@pytest.mark.parametrize("function", ANY_LAYOUT.values(), ids=ANY_LAYOUT)
def test_reversing_a_carried_axis_reverses_the_result(function):
    labels, expected = axis_labels(first_node(function)), run(function, X)
    carried = [(axis, label) for axis, label in enumerate(labels.inputs[0]) if label is not None]
    assert carried
    for axis, label in carried:
        assert_close(run(function, np.flip(X, axis).copy()), np.flip(expected, labels.outputs[0].index(label)))


def test_nothing_is_claimed_of_an_unknown_operator():
    node = first_node(lambda op, x: op.GatherND(x, np.zeros((2, 1), np.int64)))
    assert (axis_labels(node), source_axes(node), result_perm(node, (2, 0, 1))) == (None, None, None)
