"""Loops and branches, against the Python that they stand for."""

import numpy as np
import pytest

from modelport.graph import Builder, Model
from modelport.graph.control_flow import branch, while_loop
from modelport.passes import simplify
from tests.support.graphs import run_onnx

X = np.float32([[1, 2, 3], [4, 5, 6]])


def built(function):
    op = Builder(Model())
    op.output("y", function(op, op.input("x", np.float32, (2, 3)), op.input("n", np.int64, ())))
    op.model.remove_unread()
    simplify(op.model)
    return op.model


def doubled(op, x, limit):
    def step(op, states):
        return [op.Add(states[0], 1), op.Concat(states[1], states[1], axis=0), states[2]]

    return while_loop(op, lambda op, states: op.Less(states[0], states[2]), step, [op.constant(0), x, limit])[1]


@pytest.mark.parametrize("rounds", [-1, 0, 1, 3])
def test_a_state_may_change_its_shape(rounds):
    actual = run_onnx(built(doubled), {"x": X, "n": np.array(rounds)})["y"]
    np.testing.assert_array_equal(actual, np.tile(X, (2 ** max(rounds, 0), 1)))


def test_a_fixed_number_of_rounds_is_unrolled():
    assert built(lambda op, x, n: doubled(op, x, op.constant(3))).op_counts() == {"Concat": 3}


def test_passes_work_inside_a_branch():
    def choose(op, x, n):
        return branch(op, op.Less(n, 0), lambda op: [op.Transpose(op.Neg(op.Transpose(x)))], lambda op: [x])[0]

    model = built(choose)
    assert [body.op_counts() for body in model.bodies()] == [{"Neg": 1}, {}]
    for n in (-1, 1):
        np.testing.assert_array_equal(run_onnx(model, {"x": X, "n": np.array(n)})["y"], n * X)
