"""What --inputs, --outputs and --set make of a format's own inputs and outputs."""

import numpy as np
import pytest

from modelport.core.errors import InputError
from modelport.core.options import ReadOptions
from modelport.graph.selection import TensorType, find_in, fixed_input, select

FLOAT, INT = np.dtype(np.float32), np.dtype(np.int64)
TYPES = {"x": TensorType(FLOAT, (-1, 3)), "k": TensorType(INT, (2,)), "h": TensorType(FLOAT), "y": TensorType()}
find = find_in(TYPES)


def signature(infer=None, **options):
    selection = select(ReadOptions(**options), find)
    inputs = [*selection.inputs, find("x"), find("k")]
    return selection.signature(inputs, selection.outputs or [find("y")], TYPES.__getitem__, infer)


def dims(signature):
    return [(spec.name, spec.dims) for spec in signature.inputs]


def test_the_users_shapes_replace_the_declared_ones():
    assert dims(signature()) == [("x", ("x_dim0", 3)), ("k", (2,))]
    assert dims(signature(inputs={"k:0": (-1,), "h": None})) == [("k", ("k_dim0",)), ("h", None), ("x", ("x_dim0", 3))]


def test_only_inputs_without_a_shape_are_inferred():
    asked = []
    found = signature(lambda spec: asked.append(spec.name) or (FLOAT, (5,)), inputs={"x": (1, 3)})
    assert (dims(found), asked) == ([("x", (1, 3)), ("k", (5,))], ["k"])


def test_a_fixed_input_is_no_input():
    found = signature(set={"k": 7}, outputs=("h", "h:0"))
    assert [spec.name for spec in (*found.inputs, *found.outputs)] == ["x", "h"]
    np.testing.assert_array_equal(found.fixed_inputs["k"], np.array([7, 7], INT), strict=True)


@pytest.mark.parametrize(
    ("value", "dtype", "shape", "expected"),
    [
        ([1, 2], FLOAT, (1, 2), [[1, 2]]),
        ([3], FLOAT, (2,), [3, 3]),
        ([-1], INT, (2,), [-1]),
        (3, FLOAT, (-1, 2), 3),
    ],
)
def test_a_value_takes_the_static_shape_that_it_fits(value, dtype, shape, expected):
    np.testing.assert_array_equal(fixed_input("x", value, dtype, shape), np.array(expected, dtype), strict=True)


@pytest.mark.parametrize(
    ("options", "message"), [({"outputs": ("z",)}, "no tensor is named 'z'"), ({"set": {"k": 0.5}}, "no such value")]
)
def test_what_the_model_does_not_have_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        signature(**options)
