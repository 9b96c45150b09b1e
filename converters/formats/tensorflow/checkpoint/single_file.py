"""V1 checkpoints: one table, whose first value lists the variables and whose others each hold a slice."""

import math
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ....core.arrays import Array
from ....core.errors import reading
from ....core.limits import check_tensor
from ....core.protobuf.wire import DELIMITED, read_fields
from .. import schema
from .contents import MESSAGES, Checkpoint, dims_of
from .slices import Extents, Piece, assemble, extents_of, sizes_of, slice_key
from .table import Table

_SAVED_SLICE, _TENSOR = 2, 3
_PACKED_FIELDS = {"float32": 5, "float64": 6}


def read_tables(paths: list[Path]) -> Checkpoint:
    """Reads the shards of a V1 checkpoint, over which the slices of one variable may be spread."""
    checkpoint = Checkpoint(paths)
    pieces: dict[tuple[str, tuple[int, ...], np.dtype[Any]], list[Piece]] = {}
    for table in map(Table, paths):
        for variable in MESSAGES["SavedTensors"].FromString(table.header()).meta.tensor:
            name, shape, dtype = variable.name, dims_of(variable.shape), schema.element_type(variable.dtype)
            if dtype is None:
                checkpoint.unreadable[name] = variable.dtype
                continue
            check_tensor(f"{table.file.path}: {name!r}", shape, dtype.itemsize)
            pieces.setdefault((name, shape, dtype), []).extend(
                (extents, partial(_slice, table, name, shape, variable.dtype, extents))
                for extents in map(extents_of, variable.slices)
            )
    for (name, shape, dtype), parts in pieces.items():
        checkpoint.add(name, assemble(name, shape, dtype, parts))
    return checkpoint


def _slice(table: Table, name: str, shape: tuple[int, ...], type_number: int, extents: Extents) -> Array:
    count = math.prod(sizes_of(shape, extents))
    dtype = np.dtype(schema.element_type(type_number))
    with reading(table.file.path, f"TensorFlow checkpoint, at {name!r}"):
        if (value := table.get(slice_key(name, extents))) is None:
            raise ValueError("a slice is missing")
        tensor = _field(_field(value, _SAVED_SLICE), _TENSOR)
        if dtype.name in _PACKED_FIELDS:  # viewed in place, where the protobuf runtime would copy them twice
            return np.frombuffer(_field(tensor, _PACKED_FIELDS[dtype.name]), dtype).reshape(count)
        message = schema.MESSAGES["Tensor"].FromString(tensor)
        message.dtype = type_number
        message.ClearField("tensor_shape")
        message.tensor_shape.dim.add(size=count)
        return schema.tensor_of(message, None).numpy()


def _field(message: Any, field_number: int) -> Any:
    for number, wire_type, start, end in read_fields(message, 0, len(message)):
        if (number, wire_type) == (field_number, DELIMITED):
            return message[start:end]
    return b""
