import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from modelport.core.arrays import LazyArray
from modelport.core.tables import table
from modelport.weights.gates import gate_order, permute_gates
from tests.support.graphs import noise


def reorder_gates(array, cell, source, target="onnx", axis=0):
    return permute_gates(array, gate_order(cell, source), gate_order(cell, target), axis)


@pytest.mark.parametrize(
    ("framework", "stored"),
    [
        ("keras", "i0 i1 f0 f1 g0 g1 o0 o1"),
        ("tensorflow", "i0 i1 g0 g1 f0 f1 o0 o1"),
        ("chainer", "g0 i0 f0 o0 g1 i1 f1 o1"),
    ],
)
def test_lstm_gates_reach_the_order_of_onnx(framework, stored):
    reordered = reorder_gates(LazyArray.of([stored.split()]), "lstm", framework, axis=1)
    assert " ".join(reordered.numpy()[0]) == "i0 i1 o0 o1 f0 f1 g0 g1"


@given(st.sampled_from(["lstm", "gru"]), st.data())
def test_there_and_back_changes_nothing(cell, data):
    source, target = (data.draw(st.sampled_from(list(table("gates")[cell]))) for _ in range(2))
    there = reorder_gates(LazyArray.of(noise(24, 2)), cell, source, target)
    np.testing.assert_array_equal(reorder_gates(there, cell, target, source).numpy(), noise(24, 2))


def test_an_axis_that_does_not_hold_the_gates_is_refused():
    with pytest.raises(ValueError, match="does not hold 3 gates"):
        reorder_gates(LazyArray.of(noise(8)), "gru", "pytorch")
