"""A TensorFlow Lite tensor: its type, its quantization and its stored numbers, which may be packed or sparse."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import Array, LazyArray, derive
from ...core.errors import UnsupportedError
from ...core.files import MappedFile
from ...core.limits import MAX_IMPLIED_BYTES, check_tensor
from ...core.tables import table
from .flatbuffer import Table

_NARROW = {"int4": ("int8", 4), "uint4": ("uint8", 4), "int2": ("int8", 2)}
"""For a type of which a byte holds several: the type that it is read as, and its bits."""
_NO_NUMBERS = ("string", "resource", "variant", "bfloat16", "unknown")
_BY_BLOCKS = 2  # in the union of a quantization's details
_INDEX_CODES = {1: "i", 2: "H", 3: "B"}


class Quantization(NamedTuple):
    """real = (stored - zero_point) * scale. Both are scalars, or vectors along `axis`."""

    scale: Array
    zero_point: Array
    axis: int = 0
    block: int = 0
    """If not 0, each scale is for so many neighbours in a row of a matrix."""

    def real(self, stored: LazyArray) -> LazyArray:
        """Returns the numbers that a constant stands for."""
        if self.block:
            return self._replace(block=0).real(stored.reshape([self.scale.size, self.block])).reshape(stored.shape)
        shape = (-1,) + (1,) * (len(stored.shape) - 1 - self.axis) if self.scale.ndim else ()
        scale, zero_point = self.scale.reshape(shape), self.zero_point.reshape(shape)
        return derive(lambda array: (array.astype(np.float32) - zero_point) * scale, stored, dtype=np.float32)


@dataclass(frozen=True, slots=True)
class Tensor:
    name: str
    """Unlike the name in the file, it is unique and never empty."""
    index: int
    dtype: np.dtype[Any] | None
    """None for what holds no numbers, such as a string."""
    shape: tuple[int, ...]
    signature: tuple[int, ...]
    """The shape, with -1 for each size that may change."""
    quantization: Quantization | None = None
    data: LazyArray | None = None
    is_variable: bool = False
    """True for the state of a recurrent layer. Its data is zero, as it is before the first run."""


def enum_value(enum: str, code: int) -> str:
    """Returns the name of a code in one of the schema's enums."""
    names: list[str] = table("tflite")["enums"][enum]
    return names[code] if 0 <= code < len(names) else "unknown"


def numpy_type(code: int) -> np.dtype[Any] | None:
    """Returns the dtype that holds a tensor type."""
    name = enum_value("type", code)
    return None if name in _NO_NUMBERS else np.dtype(_NARROW.get(name, (name,))[0])


def read_tensor(fields: Table, name: str, index: int, file: MappedFile, buffer: tuple[int, int]) -> Tensor:
    """Returns the tensor of a table. `buffer` is where its bytes start in the file, and how many they are."""
    code, shape = fields.scalar(1, "b"), fields.numbers(0, "i")
    dtype, signature = numpy_type(code), fields.numbers(7, "i")
    check_tensor(f"the tensor {name!r}", [max(size, 0) for size in shape], 1)
    tensor = Tensor(name, index, dtype, shape, signature if len(signature) == len(shape) else shape)
    if fields.scalar(10, "I"):
        raise UnsupportedError(f"the weights of {name!r} are in another file. Export the model as one file.")
    if dtype is None:
        return tensor
    if dtype.kind in "iu" and (parameters := fields.table(4)):
        tensor = replace(tensor, quantization=_quantization(parameters, tensor))
    if fields.scalar(5, "?"):
        check_tensor(f"the state {name!r}", shape, dtype.itemsize, MAX_IMPLIED_BYTES)
        zero = tensor.quantization.zero_point.flat[0] if tensor.quantization else 0
        return replace(tensor, data=LazyArray.of(np.broadcast_to(np.array(zero, dtype), shape)), is_variable=True)
    (start, size), sparsity = buffer, fields.table(6)
    if not size and sparsity is None and 0 not in shape:
        return tensor
    stored = file.array(start, size // dtype.itemsize, dtype)
    if narrow := _NARROW.get(enum_value("type", code)):
        stored = _unpacked(stored, narrow[1], math.prod(shape))
    if sparsity is not None:
        stored = _densified(stored, sparsity, tensor)
    if stored.size > (count := math.prod(shape)) >= 0:  # some converters pad a buffer
        stored = derive(lambda array: array[:count], stored, shape=[count])
    return replace(tensor, data=stored.reshape(shape))


def _quantization(fields: Table, tensor: Tensor) -> Quantization | None:
    if fields.scalar(4, "B") not in (0, _BY_BLOCKS):
        raise UnsupportedError(f"{tensor.name!r} is quantized in a custom way, which is not supported.")
    scale, zero_point = np.array(fields.numbers(2, "f"), np.float32), np.array(fields.numbers(3, "q") or [0])
    if not scale.size or (scale.size == 1 and not scale[0]):
        return None
    axis = fields.scalar(6, "i") if len(tensor.shape) > 1 else 0  # a depthwise bias may name its kernel's axis
    fits = scale.size == 1 or (axis >= 0 and tensor.shape[axis : axis + 1] == scale.shape)
    if not fits or zero_point.size not in (1, scale.size) or not np.isfinite(scale).all():
        raise ValueError(f"the scales of {tensor.name!r} do not fit it")
    narrowed = zero_point.astype(tensor.dtype)
    if (narrowed != zero_point).any():
        raise ValueError(f"the zero point of {tensor.name!r} is no {tensor.dtype}")
    if scale.size == 1:
        return Quantization(scale.reshape(()), narrowed.reshape(()))
    return Quantization(scale, np.broadcast_to(narrowed, scale.shape), axis)


def with_block_scales(fields: Table, tensor: Tensor, tensors: Mapping[int, Tensor]) -> Tensor:
    """Returns a tensor with its quantization, if that is by blocks. Its scales are then another of the `tensors`."""
    parameters = fields.table(4)
    details = parameters.table(5) if parameters and parameters.scalar(4, "B") == _BY_BLOCKS else None
    if details is None:
        return tensor
    scales, block = tensors.get(details.scalar(0, "i")), details.scalar(2, "i")
    is_plain = details.scalar(1, "i") <= 0 and max(details.fields(), default=0) <= 2
    if not is_plain or tensor.data is None or len(tensor.shape) != 2 or tensor.dtype != np.int8:
        raise UnsupportedError(f"{tensor.name!r} is quantized by blocks, but not as signed rows without zero points.")
    if (
        not (scales and scales.data)
        or block < 1
        or tensor.shape[1] % block
        or scales.data.size * block != tensor.data.size
    ):
        raise ValueError(f"the scales of {tensor.name!r} do not fit it")
    scale = scales.data.numpy().astype(np.float32).ravel()
    return replace(tensor, quantization=Quantization(scale, np.zeros(scale.shape, np.int8), 0, block))


def _unpacked(stored: LazyArray, bits: int, count: int) -> LazyArray:
    """The lowest bits of a byte come first."""

    def unpack(packed: Array) -> Array:
        highest = packed[:, None] << np.arange(8 - bits, -1, -bits, dtype=packed.dtype)
        return np.ravel(highest >> (8 - bits))[:count]

    return derive(unpack, stored, shape=[min(count, stored.size * 8 // bits)])


def _densified(values: LazyArray, sparsity: Table, tensor: Tensor) -> LazyArray:
    """The axes, and then the axes inside a block, are stored in some order, each whole or as compressed rows."""
    check_tensor(f"the sparse tensor {tensor.name!r}", tensor.shape, 8, MAX_IMPLIED_BYTES)
    order, blocked, levels = sparsity.numbers(0, "i"), sparsity.numbers(1, "i"), sparsity.tables(2)
    rank, damage = len(tensor.shape), f"the indices of the sparse tensor {tensor.name!r} do not fit it"
    if sorted(order) != list(range(rank + len(blocked))) or len(levels) != len(order):
        raise ValueError(damage)
    sizes = [*tensor.shape, *(levels[order.index(rank + block)].scalar(1, "i") for block in range(len(blocked)))]
    strides = [math.prod(tensor.shape[axis + 1 :]) for axis in range(rank)]
    for axis, size in zip(blocked, sizes[rank:], strict=True):
        if not 0 <= axis < rank or size < 1 or sizes[axis] % size:
            raise ValueError(damage)
        strides.append(strides[axis])
        sizes[axis], strides[axis] = sizes[axis] // size, strides[axis] * size
    places = _places(levels, [sizes[axis] for axis in order], [strides[axis] for axis in order])
    if places is None or places.size != values.size:
        raise ValueError(damage)

    def densify(stored: Array) -> Array:
        dense = np.zeros(math.prod(tensor.shape), stored.dtype)
        dense[places] = stored
        return dense

    return derive(densify, values, shape=[math.prod(tensor.shape)])


def _places(levels: Sequence[Table], sizes: Sequence[int], strides: Sequence[int]) -> Array | None:
    """Returns where each stored value lies in the flat dense tensor, or None if the indices contradict the sizes."""
    places: Array = np.zeros(1, np.int64)
    for level, size, stride in zip(levels, sizes, strides, strict=True):
        if not level.scalar(0, "b"):
            places = (places[:, None] + np.arange(size) * stride).ravel()
            continue
        segments, indices = _index_vector(level, 2), _index_vector(level, 4)
        counts = np.diff(segments)
        if counts.size != places.size or counts.sum() != indices.size or ((counts < 0) | (counts > size)).any():
            return None
        if ((indices < 0) | (indices >= size)).any():
            return None
        places = np.repeat(places, counts) + indices * stride
    return places


def _index_vector(level: Table, field: int) -> Array:
    code, vector = _INDEX_CODES.get(level.scalar(field, "B")), level.table(field + 1)
    return np.array(vector.numbers(0, code) if vector and code else (), np.int64)
