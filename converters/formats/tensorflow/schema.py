"""TensorFlow's messages, and the plain Python values in them."""

import math
from collections.abc import Iterator, KeysView, Mapping
from functools import cache, lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from ...core.arrays import Array, LazyArray, derive
from ...core.errors import InputError, UnsupportedError
from ...core.files import MappedFile
from ...core.limits import MAX_IMPLIED_BYTES, check_tensor
from ...core.protobuf.parsing import payload
from ...core.protobuf.schemas import Message, load_schema
from ...core.tables import table

MESSAGES = load_schema(Path(__file__).with_name("schema.binpb"))
PAYLOADS = ("Tensor.tensor_content", "Tensor.float_val", "Tensor.double_val")
KINDS: dict[str, frozenset[str]] = {kind: frozenset(ops) for kind, ops in table("tensorflow")["kinds"].items()}
"""Families of ops, such as placeholders or variables."""

_TYPES = {int(number): row for number, row in table("tensorflow")["types"].items()}
_REDUNDANT = frozenset(table("tensorflow")["redundant_attributes"])
_STRING, _REFERENCE = 7, 100


@cache
def element_type(number: int) -> np.dtype[Any] | None:
    """Returns the dtype of a DataType, or None for one that is no number, such as a resource handle."""
    if (row := _TYPES.get(number % _REFERENCE)) is None:
        return None
    if row["numpy"] == "bfloat16":
        import_module("ml_dtypes")  # it teaches NumPy that name
    return np.dtype(str(row["numpy"]))


def shape_of(shape: Message) -> tuple[int, ...] | None:
    """Returns the sizes of a TensorShapeProto, or None if its rank is unknown."""
    return None if shape.unknown_rank else tuple([dim.size for dim in shape.dim])


def tensor_of(tensor: Message, file: MappedFile | None) -> LazyArray:
    """Returns the value of a TensorProto, without reading it yet."""
    dtype, shape = element_type(tensor.dtype), shape_of(tensor.tensor_shape) or ()
    if dtype is None:
        raise UnsupportedError("its element type is not supported")
    check_tensor("a constant", shape, dtype.itemsize)
    if (raw := payload(file, tensor, "tensor_content", dtype)).size:
        return raw.reshape(shape)
    row = _TYPES[tensor.dtype % _REFERENCE]
    if "bits" in row:
        listed = LazyArray.of(np.array(getattr(tensor, row["field"]), row["bits"]).view(dtype))
    else:
        listed = payload(file, tensor, row["field"], dtype)
    if listed.size >= math.prod(shape):
        return listed.reshape(shape)
    check_tensor("a filled constant", shape, dtype.itemsize, MAX_IMPLIED_BYTES)
    return derive(lambda values: _filled(values, math.prod(shape)), listed, shape=shape)


def _filled(values: Array, count: int) -> Array:
    """A short list repeats its last value, and an empty one means zeros."""
    if len(values) <= 1:
        return np.broadcast_to(values if len(values) else np.zeros(1, values.dtype), count)
    return np.pad(values, (0, count - len(values)), "edge")


class Attributes(Mapping[str, Any]):
    """A node's attributes, each decoded when it is asked for.

    Those that cannot change a result, such as `T` or `_output_shapes`, can be looked up but are not listed.
    """

    __slots__ = ("_file", "_keys", "_node")

    def __init__(self, node: Message, file: MappedFile | None) -> None:
        self._node, self._file = node, file
        self._keys: KeysView[str] | None = None

    def __getitem__(self, name: str) -> Any:
        if (attribute := self._node.attr.get(name)) is None:
            raise KeyError(name)
        field = attribute.WhichOneof("value")
        if field == "list":
            fields = attribute.list.ListFields()
            return tuple([self._decoded(field.name, item) for field, items in fields for item in items])
        return self._decoded(field, getattr(attribute, field)) if field else ()

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __len__(self) -> int:
        return len(self.keys())

    def keys(self) -> KeysView[str]:
        if self._keys is None:
            self._keys = _listed(frozenset(self._node.attr))
        return self._keys

    def strings(self, name: str) -> list[str]:
        """The elements of a string tensor."""
        tensor = self._node.attr[name].tensor
        if tensor.dtype != _STRING:
            raise InputError(f"{self._node.name!r} holds no text")
        listed = [text.decode(errors="replace") for text in tensor.string_val] or [""]
        shape = shape_of(tensor.tensor_shape) or ()
        check_tensor("a constant", shape, 1024, MAX_IMPLIED_BYTES)
        return listed + listed[-1:] * (math.prod(shape) - len(listed))

    def _decoded(self, field: str, value: Any) -> Any:
        match field:
            case "s":
                return value.decode(errors="replace")
            case "type":
                return element_type(value)
            case "shape":
                return shape_of(value)
            case "func":
                return value.name
            case "tensor":
                return None if element_type(value.dtype) is None else tensor_of(value, self._file)
            case "placeholder":
                raise UnsupportedError("it takes an attribute from the call of its function")
        return value


@lru_cache(maxsize=1024)
def _listed(names: frozenset[str]) -> KeysView[str]:
    return dict.fromkeys(sorted(name for name in names - _REDUNDANT if not name.startswith("_"))).keys()
