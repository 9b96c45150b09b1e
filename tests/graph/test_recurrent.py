import numpy as np
import pytest

from modelport.core.errors import ShapeError
from modelport.graph import Builder, Model, constant
from modelport.graph.recurrent import CellWeights, lstm_step, pack_weights


@pytest.mark.parametrize(
    "bias, expected",
    [([], [0, 0, 0, 0, 0, 0]), ([1, 2, 3], [2, 1, 3, 0, 0, 0]), ([[1, 2, 3], [4, 5, 6]], [2, 1, 3, 5, 4, 6])],
)
def test_weights_are_packed_in_onnx_order_with_two_biases(bias, expected):
    op, column = Builder(Model()), np.array([[1], [2], [3]])
    forward = CellWeights(*(op.constant(part, "float32") for part in (column, 10 * column, bias)), "rzg")
    w, r, b = map(constant, pack_weights(op, "gru", [forward, forward._replace(gates="zrg")]))
    assert w.tolist() == [[[2], [1], [3]], [[1], [2], [3]]]
    assert r.tolist() == (10 * w).tolist()
    assert b.shape == (2, 6) and b[0].tolist() == expected


def test_a_step_refuses_sums_that_are_not_four_gates():
    op = Builder(Model())
    with pytest.raises(ShapeError, match="4 gates"):
        lstm_step(op, op.input("sums", "float32", (1, 7)), "iofg", op.input("cell", "float32", (1, 2)))
