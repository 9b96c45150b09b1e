"""The table of layer functions, what each is called with, and the checks that they share."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ....core.arrays import Array
from ....core.op_table import OpTable
from ....core.protobuf.schemas import Message
from ..schema import Layer, StoredBlob
from .dialect import Dialect

LAYERS = OpTable[Callable[..., Any]]()
"""`function(call, *bottoms)` gives a top or a list of them. It raises ValueError where Caffe would abort."""
computes = LAYERS  # as a decorator

_TRAIN = 0


@dataclass
class Call:
    """What a layer's function gets beside its bottoms: its parameters, its weights and the fork's dialect."""

    source: Layer
    stored: dict[int, StoredBlob]
    dialect: Dialect
    aligning_offsets: Array | None = None
    """Of a Crop without crop_param, if any offsets align its bottoms."""

    @property
    def layer(self) -> Message:
        return self.source.message

    @property
    def is_training(self) -> bool:
        """True if the layer itself asks for the TRAIN phase."""
        return bool(self.layer.HasField("phase") and self.layer.phase == _TRAIN)

    def blobs(self, *shapes: Sequence[int] | None, by_count: bool = False) -> list[Any]:
        """Returns all the layer's blobs, which must have these shapes. None stands for one that it goes without."""
        needed = [tuple(shape) for shape in shapes if shape is not None]
        found = set(self.stored)
        if all(blob.is_given for blob in self.stored.values()):  # the caffemodel lacks the layer
            found.update(index for index in range(len(needed)) if self.source.filler(index))
        check(found == set(range(len(needed))), f"it needs {len(needed)} blobs, not {len(self.stored)}")
        arrays = (self._blob(index, shape, by_count) for index, shape in enumerate(needed))
        return [None if shape is None else next(arrays) for shape in shapes]

    def _blob(self, index: int, shape: tuple[int, ...], by_count: bool) -> Array:
        if index not in self.stored:
            return self._filled(self.source.filler(index) or {}, shape)
        values, legacy, is_given = self.stored[index]
        if is_given:
            squeezed = np.empty(shape, np.float32).squeeze()
            squeezed[...] = values.numpy().squeeze()
            return squeezed.reshape(shape)
        if by_count or any(param.share_mode == param.PERMISSIVE for param in self.layer.param[index : index + 1]):
            fits = values.size == math.prod(shape)
        else:
            fits = values.shape == (1,) * (4 - len(shape)) * legacy + shape
        check(fits, f"its blob {index} is {list(values.shape)} where {list(shape)} is needed")
        return np.asarray(values.numpy(), np.float32).reshape(shape)

    def _filled(self, filler: dict[str, Any], shape: tuple[int, ...]) -> Array:
        if filler["type"] == "constant":
            return np.full(shape, filler["value"], np.float32)
        check(filler["type"] == "bilinear" and len(shape) == 4, "its weights are not stored, and its filler is random")
        factor = (shape[3] + 1) // 2
        centres = {"off-centre": 1 - (1 + factor % 2) / (2 * factor), "centred": (shape[3] - 1) / (2 * factor)}
        centre = centres[self.dialect.reading("bilinear", "centred" if shape[3] % 4 in (0, 1) else None)]
        _, _, row, column = np.indices(shape) / factor
        return np.asarray((1 - abs(row - centre)) * (1 - abs(column - centre)), np.float32)


def check(condition: object, message: str) -> None:
    """Raises ValueError unless the condition holds, as Caffe's CHECK aborts."""
    if not condition:
        raise ValueError(message)


def axis_of(x: Array, axis: int) -> int:
    """Returns an axis of `x` as a non-negative index."""
    check(-x.ndim <= axis < x.ndim, f"{list(x.shape)} has no axis {axis}")
    return axis + x.ndim if axis < 0 else axis


def same_shape(*blobs: Array) -> None:
    """Raises ValueError unless all the blobs have one shape."""
    check(len({blob.shape for blob in blobs}) == 1, f"the shapes {[list(blob.shape) for blob in blobs]} differ")


def along(operand: Array, x: Array, axis: int = 1) -> Array:
    """Returns `operand`, lined up with the axes of `x` from `axis` on."""
    return operand.reshape(operand.shape + (1,) * (x.ndim - axis - operand.ndim))


def choice(block: Message, field: str) -> str:
    """Returns the name of an enum field's value."""
    return str(block.DESCRIPTOR.fields_by_name[field].enum_type.values_by_number[getattr(block, field)].name)
