"""Making values, and asking about them. A question that has no answer raises, so that a lowering need not check."""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any, TypeAlias, cast

import numpy as np
import onnx_ir as ir

from ..core.arrays import Array, LazyArray
from ..core.errors import ProblemKind, ShapeError, UnsupportedError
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
def element_type(dtype: np.dtype[Any]) -> ir.DataType:
    """Returns the ONNX type for a NumPy type."""
    try:
        return ir.DataType.from_numpy(dtype)
    except TypeError as error:
        raise UnsupportedError(f"ONNX has no type for {dtype}") from error


def new_value(dtype: ir.DataType, sizes: Dims | None, name: str | None = None) -> Value:
    """Returns a value that belongs to no node yet."""
    return ir.Value(name=name, type=_tensor_type(dtype), shape=None if sizes is None else _shape(sizes))


def new_constant(array: LazyArray, name: str | None = None) -> Value:
    """Returns a constant whose array is computed only when it is read."""
    value = new_value(element_type(array.dtype), array.shape, name)
    value.const_value = _Constant(array)
    return value


def known_dims(value: Value) -> Dims | None:
    """Returns the shape, or None if not even the rank is known."""
    shape = value.shape
    return None if shape is None else cast(_Shape, shape).plain


def dims(value: Value) -> Dims:
    """Returns the shape: an int for each fixed size, and a name for each open one."""
    if (sizes := known_dims(value)) is None:
        raise UnsupportedError(f"the rank of its input is unknown; {GIVE_SHAPES}", kind=ProblemKind.NEEDS_SHAPE)
    return sizes


def rank(value: Value) -> int:
    """Returns the number of axes."""
    return len(dims(value))


def is_static(sizes: Sequence[Dim | None] | None) -> bool:
    """True if the rank and every size are fixed."""
    return sizes is not None and all(type(size) is int for size in sizes)


def from_front(axis: int, count: int) -> int:
    """Returns an axis of a tensor of `count` axes, counted from the front."""
    if not -count <= axis < count:
        raise ShapeError(f"there is no axis {axis} among {count}")
    return axis % count


def static_dim(value: Value, axis: int) -> int:
    """Returns the size of an axis, which must be fixed."""
    if not isinstance(size := dims(value)[from_front(axis, rank(value))], int):
        raise UnsupportedError(
            f"axis {axis} of its input must have a fixed size; {GIVE_SHAPES}", kind=ProblemKind.NEEDS_SHAPE
        )
    return size


def static_shape(value: Value) -> tuple[int, ...]:
    """Returns the shape, all of which must be fixed."""
    return tuple(static_dim(value, axis) for axis in range(rank(value)))


def dtype(value: Value) -> np.dtype[Any]:
    """Returns the NumPy type of the elements."""
    return numpy_type(value.dtype)


def is_constant(value: Value | None) -> bool:
    """True if the elements are known before the model runs."""
    return value is not None and value.const_value is not None


def lazy(value: Value) -> LazyArray:
    """Returns a constant's array, without computing it."""
    if value.const_value is None:
        raise UnsupportedError("an operand that must be constant is computed at run time")
    return cast(_Constant, value.const_value).array


def constant(value: Value) -> Array:
    """Computes and returns a constant's array."""
    return lazy(value).numpy()


def ints(value: Value) -> tuple[int, ...]:
    """Returns a constant's elements, flat."""
    return tuple(map(int, constant(value).ravel().tolist()))


def operands(node: Node) -> tuple[Value, ...]:
    """Returns a node's inputs, typed as values. An optional input left out before a later one is still None."""
    return cast(tuple[Value, ...], node.inputs)


def attributes(node: Node) -> dict[str, Any]:
    """Returns a node's attributes as plain Python values."""
    return {name: attribute.value for name, attribute in node.attributes.items()}


def producer(value: Value, *op_types: str) -> Node | None:
    """Returns the node that makes `value`, if it is of one of these types."""
    node = value.producer()
    return node if node is not None and node.op_type in op_types else None


def sole_producer(value: Value, *op_types: str) -> Node | None:
    """Returns the node that makes `value`, unless it is of another type or `value` has a second reader."""
    node = producer(value, *op_types)
    uses = value.uses()
    # A reader inside a loop is as good as many.
    return node if node is not None and len(uses) == 1 and next(iter(uses)).node.graph is node.graph else None
