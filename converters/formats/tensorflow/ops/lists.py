"""TensorFlow 1's TensorArrays and TensorFlow 2's TensorLists.

A TensorArray has a handle, and a flow that each write renews. Here the flow is the list, and the handle is not used.
"""

from dataclasses import replace

from ....core.errors import UnsupportedError
from ....graph import Builder, Ints, Value, dims, ints, is_constant, operands, producer, rank
from ....graph.tensor_lists import TensorList, padded_rows, row_count, same_number
from .operands import INT32, INT64, Type, joined, scalar, size_of, vector
from .registry import lowers

_HINTS = {"clear_after_read", "identical_element_shapes", "tensor_array_name"}
_TYPES = {"dtype", "element_dtype", "shape_type"}


def _blank(op: Builder, size: Value, element_type: Type | None, shape: Value | None, grows: bool = False) -> TensorList:
    if element_type is None or element_type.kind == "c":
        raise UnsupportedError("its elements are no real numbers")
    sizes = op.contents(shape) if shape is not None and rank(shape) == 1 else None
    is_known = shape is not None and sizes is not None and None not in sizes and -1 not in sizes
    known = vector(op, shape) if shape is not None and is_known else None
    return TensorList(element_type, op.cast(scalar(op, size), INT64), element_shape=known, grows=grows)


def _is_range(op: Builder, indices: Value, count: Value) -> bool:
    """True if `indices` are known to be 0, 1 and so on, up to `count`."""
    if is_constant(indices):
        return op.contents(count) == [*dims(indices)] and ints(indices) == tuple(range(len(ints(indices))))
    if (node := producer(indices, "Range")) is None:
        return False
    start, limit, step = operands(node)
    return op.contents(start) == [0] and op.contents(step) == [1] and same_number(op, limit, count)


@lowers("TensorArrayV3", ignores=_HINTS)
def array(
    op: Builder, size: Value, *, dtype: Type | None, element_shape: Ints | None = None, dynamic_size: bool = False
) -> list[TensorList]:
    shape = None if element_shape is None else op.constant(element_shape, INT64)
    return [_blank(op, size, dtype, shape, dynamic_size)] * 2


@lowers("TensorListReserve", ignores={"shape_type"})
def reserve(op: Builder, element_shape: Value, size: Value, *, element_dtype: Type | None) -> TensorList:
    return _blank(op, size, element_dtype, element_shape)


@lowers("EmptyTensorList", ignores={"shape_type"})
def empty(op: Builder, element_shape: Value, most: Value, *, element_dtype: Type | None) -> TensorList:
    return _blank(op, op.constant(0), element_dtype, element_shape, grows=True)


@lowers("TensorListPushBack", ignores=_TYPES, structured=True)
def push_back(op: Builder, items: TensorList, x: Value) -> TensorList:
    return set_item(op, items, length(op, items), x, resize_if_index_out_of_bounds=True)


@lowers("TensorListFromTensor", ignores=_TYPES)
def from_tensor(op: Builder, x: Value, element_shape: Value) -> TensorList:
    return TensorList.of(op, x)


@lowers("TensorArrayReadV3", ignores=_TYPES, structured=True)
def array_read(op: Builder, handle: TensorList, index: Value, flow: TensorList) -> Value:
    return flow.read(op, scalar(op, index))


@lowers("TensorListGetItem", ignores=_TYPES, structured=True)
def get_item(op: Builder, items: TensorList, index: Value, element_shape: Value) -> Value:
    return items.read(op, scalar(op, index))


@lowers("TensorArrayWriteV3", structured=True)
def array_write(op: Builder, handle: TensorList, index: Value, x: Value, flow: TensorList) -> TensorList:
    return set_item(op, flow, index, x)


@lowers("TensorListSetItem", ignores=_TYPES, structured=True)
def set_item(
    op: Builder, items: TensorList, index: Value, x: Value, *, resize_if_index_out_of_bounds: bool = False
) -> TensorList:
    if not isinstance(x, Value):
        raise UnsupportedError("its elements are no real numbers")
    return replace(items, grows=items.grows or resize_if_index_out_of_bounds).written(op, scalar(op, index), x)


@lowers("TensorArrayScatterV3", structured=True)
def array_scatter(op: Builder, handle: TensorList, indices: Value, x: Value, flow: TensorList) -> TensorList:
    return scatter_into(op, flow, x, indices)


@lowers("TensorListScatterIntoExistingList", ignores=_TYPES, structured=True)
def scatter_into(op: Builder, items: TensorList, x: Value, indices: Value) -> TensorList:
    count = row_count(op, x)
    if items.is_blank and _is_range(op, indices, count):
        x = padded_rows(op, x, items.size) if is_constant(items.size) and not items.grows else x
        return replace(items, stacked=x, size=op.Max(items.size, count) if items.grows else items.size, reads=[])
    indices = op.cast(indices, INT64)
    size = op.Max(items.size, op.Add(op.ReduceMax(indices, keepdims=0), 1)) if items.grows else items.size
    rows = replace(items, size=size, element_shape=op.Shape(x, start=1)).stack(op)
    return TensorList.of(op, op.ScatterND(rows, op.Unsqueeze(indices, [1]), x), grows=items.grows)


@lowers("TensorArraySizeV3", structured=True)
def array_size(op: Builder, handle: TensorList, flow: TensorList) -> Value:
    return length(op, flow)


@lowers("TensorListLength", structured=True)
def length(op: Builder, items: TensorList) -> Value:
    items.reads.append(None)  # it may grow from round to round
    return op.cast(items.size, INT32)


@lowers("TensorArrayGatherV3", ignores={*_TYPES, "element_shape"}, structured=True)
def array_gather(op: Builder, handle: TensorList, indices: Value, flow: TensorList) -> Value:
    return gather(op, flow, indices)


@lowers("TensorListGather", ignores=_TYPES, structured=True)
def gather(op: Builder, items: TensorList, indices: Value, element_shape: Value | None = None) -> Value:
    return items.stack(op) if _is_range(op, indices, items.size) else op.Gather(items.stack(op), indices)


@lowers("TensorListStack", ignores={*_TYPES, "num_elements"}, structured=True)
def stack(op: Builder, items: TensorList, element_shape: Value) -> Value:
    return items.stack(op)


@lowers("TensorArrayConcatV3", ignores={*_TYPES, "element_shape_except0"}, structured=True)
def array_concat(op: Builder, handle: TensorList, flow: TensorList) -> Value:
    return concat(op, flow)


@lowers("TensorListConcatV2", ignores=_TYPES, structured=True)
def concat(op: Builder, items: TensorList, *hints: Value) -> Value:
    if elements := items.elements():
        items.reads.append(None)
        return op.Concat(*elements, axis=0)
    if items.joined is not None and not items.writes:
        return items.joined
    if items.may_be_ragged:
        raise UnsupportedError("it joins the results of a loop, whose shapes may differ")
    rows = items.stack(op)
    count = op.Mul(*(joined(op, [size_of(op, rows, axis)]) for axis in (0, 1)))
    return op.Reshape(rows, op.Concat(count, op.Shape(rows, start=2), axis=0), allowzero=1)
