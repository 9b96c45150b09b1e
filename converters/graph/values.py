"""Making values, and asking about them. A question that has no answer raises, so that a lowering need not check."""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any, TypeAlias, cast

import numpy as np
import onnx_ir as ir

from ..core.arrays import Array, LazyArray
from ..core.errors import ShapeError, UnsupportedError
from ..core.signature import Dim, Dims

Value: TypeAlias = ir.Value
Node: TypeAlias = ir.Node
Ints: TypeAlias = Sequence[int]
Floats: TypeAlias = Sequence[float]

GIVE_SHAPES = "give the input's shape with --inputs 'NAME[..]'"


class _Shape(ir.Shape):
    """Also holds its sizes as plain ints and names, which are quick to hash and compare."""

    def __init__(self, plain: Dims) -> None:
        super().__init__(plain, frozen=True)
        self.plain = plain


class _Constant(ir.LazyTensor):
    def __init__(self, array: LazyArray) -> None:
        super().__init__(lambda: ir.Tensor(array.numpy()), element_type(array.dtype), _shape(array.shape))
        self.array = array


_shape = lru_cache(maxsize=4096)(_Shape)
_tensor_type = cache(ir.TensorType)
numpy_type = cache(ir.DataType.numpy)


@cache
def element_type(kind: np.dtype[Any]) -> ir.DataType:
    try:
        return ir.DataType.from_numpy(kind)
    except TypeError as error:
        raise UnsupportedError(f"ONNX has no type for {kind}") from error


def new_value(kind: ir.DataType, sizes: Dims | None, name: str | None = None) -> Value:
    return ir.Value(name=name, type=_tensor_type(kind), shape=None if sizes is None else _shape(sizes))


def new_constant(array: LazyArray, name: str | None = None) -> Value:
    value = new_value(element_type(array.dtype), array.shape, name)
    value.const_value = _Constant(array)
    return value


def known_dims(value: Value) -> Dims | None:
    """None if not even the rank is known."""
    shape = value.shape
    return None if shape is None else cast(_Shape, shape).plain


def dims(value: Value) -> Dims:
    if (sizes := known_dims(value)) is None:
        raise UnsupportedError(f"the rank of its input is unknown; {GIVE_SHAPES}")
    return sizes


def rank(value: Value) -> int:
    return len(dims(value))


def is_static(sizes: Sequence[Dim | None] | None) -> bool:
    return sizes is not None and all(type(size) is int for size in sizes)


def from_front(axis: int, count: int) -> int:
    """The axis of a tensor of `count` axes, counted from the front."""
    if not -count <= axis < count:
        raise ShapeError(f"there is no axis {axis} among {count}")
    return axis % count


def static_dim(value: Value, axis: int) -> int:
    if not isinstance(size := dims(value)[from_front(axis, rank(value))], int):
        raise UnsupportedError(f"axis {axis} of its input must have a fixed size; {GIVE_SHAPES}")
    return size


def static_shape(value: Value) -> tuple[int, ...]:
    return tuple(static_dim(value, axis) for axis in range(rank(value)))


def dtype(value: Value) -> np.dtype[Any]:
    return numpy_type(value.dtype)


def is_constant(value: Value | None) -> bool:
    return value is not None and value.const_value is not None


def lazy(value: Value) -> LazyArray:
    if value.const_value is None:
        raise UnsupportedError("an operand that must be constant is computed at run time")
    return cast(_Constant, value.const_value).array


def constant(value: Value) -> Array:
    return lazy(value).numpy()


def ints(value: Value) -> tuple[int, ...]:
    """A constant's elements, flat."""
    return tuple(map(int, constant(value).ravel().tolist()))


def operands(node: Node) -> tuple[Value, ...]:
    """The inputs of a node, typed for the usual case. An optional input left out before a later one is still None."""
    return cast(tuple[Value, ...], node.inputs)


def attributes(node: Node) -> dict[str, Any]:
    return {name: attribute.value for name, attribute in node.attributes.items()}


def producer(value: Value, *op_types: str) -> Node | None:
    node = value.producer()
    return node if node is not None and node.op_type in op_types else None


def sole_producer(value: Value, *op_types: str) -> Node | None:
    """The node that makes `value`, unless it is of another type or `value` has a second reader."""
    node = producer(value, *op_types)
    return node if node is not None and len(value.uses()) == 1 else None
