"""TensorFlow's messages, and the plain Python values in them."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Array, LazyArray, derive
from ..errors import UnsupportedError
from ..files import MappedFile
from ..limits import MAX_IMPLIED_BYTES, check_tensor
from ..protobuf.parsing import payload
from ..protobuf.schemas import Message, load_schema
from ..tables import table

MESSAGES = load_schema(Path(__file__).with_name("schema.binpb"))
PAYLOADS = ("Tensor.tensor_content", "Tensor.float_val", "Tensor.double_val")

_TYPES = {int(number): row for number, row in table("tensorflow")["types"].items()}


def element_type(number: int) -> np.dtype[Any] | None:
    """None for a type that is no number, such as a resource handle."""
    return np.dtype(_TYPES[number]["numpy"]) if number in _TYPES else None


def shape_of(shape: Message) -> tuple[int, ...] | None:
    return None if shape.unknown_rank else tuple([dim.size for dim in shape.dim])


def tensor_of(tensor: Message, file: MappedFile | None) -> LazyArray:
    kind, shape = element_type(tensor.dtype), shape_of(tensor.tensor_shape) or ()
    if kind is None:
        raise UnsupportedError("its element type is not supported")
    check_tensor("a constant", shape, kind.itemsize)
    if (raw := payload(file, tensor, "tensor_content", kind)).size:
        return raw.reshape(shape)
    field = _TYPES[tensor.dtype]["field"]
    if field == "half_val":
        listed = LazyArray.of(np.array(tensor.half_val, np.uint16).view(kind))
    else:
        listed = payload(file, tensor, field, kind)
    if listed.size >= math.prod(shape):
        return listed.reshape(shape)
    check_tensor("a filled constant", shape, kind.itemsize, MAX_IMPLIED_BYTES)
    return derive(lambda values: _filled(values, math.prod(shape)), listed, shape=shape)


def _filled(values: Array, count: int) -> Array:
    """A short list repeats its last value, and an empty one means zeros."""
    if len(values) <= 1:
        return np.broadcast_to(values if len(values) else np.zeros(1, values.dtype), count)
    return np.pad(values, (0, count - len(values)), "edge")


def attribute_of(attribute: Message, file: MappedFile | None) -> Any:
    kind = attribute.WhichOneof("value")
    if kind == "list":
        return tuple(_decoded(field.name, item, file) for field, items in attribute.list.ListFields() for item in items)
    return kind and _decoded(kind, getattr(attribute, kind), file)


def _decoded(kind: str, value: Any, file: MappedFile | None) -> Any:
    match kind:
        case "s":
            return value.decode(errors="replace")
        case "type":
            return element_type(value)
        case "shape":
            return shape_of(value)
        case "tensor":
            return tensor_of(value, file) if value.dtype in _TYPES else None
    return value
