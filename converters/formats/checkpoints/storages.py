"""PyTorch's tensors, which are strided views of flat storages."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

from ...core.arrays import Array, LazyArray
from ...core.errors import InputError, UnsupportedError
from ...core.limits import check_tensor
from .pickles import Global, Record, expect, integers

_STORAGE_TYPES = {
    "Double": "float64",
    "Float": "float32",
    "Half": "float16",
    "BFloat16": "bfloat16",
    "Long": "int64",
    "Int": "int32",
    "Short": "int16",
    "Char": "int8",
    "Byte": "uint8",
    "Untyped": "uint8",
    "Bool": "bool",
    "ComplexFloat": "complex64",
    "ComplexDouble": "complex128",
}
_TYPES = {*_STORAGE_TYPES.values(), "uint16", "uint32", "uint64", "float8_e4m3fn", "float8_e5m2"}
_VIEWS = {f"torch._utils._rebuild_tensor{version}" for version in ("", "_v2", "_v3")}
_PARAMETERS = {
    "torch._utils._rebuild_parameter",
    "torch._utils._rebuild_parameter_with_state",
    "torch.autograd.variable.Variable",
    "torch.nn.parameter.Parameter",
}
_SUBCLASSES = {"torch._tensor._rebuild_from_type", "torch._tensor._rebuild_from_type_v2"}


@dataclass
class Storage:
    """The flat memory that tensors are views of."""

    dtype: np.dtype[Any]
    raw: Callable[[], LazyArray]
    """Finds its bytes. The legacy format tells where they are only after the pickle."""

    @staticmethod
    def of(dtype: np.dtype[Any], raw: LazyArray) -> "Storage":
        """Returns a storage whose bytes are known already."""
        return Storage(dtype, lambda: raw)

    def part(self, offset: int, count: int) -> "Storage":
        """Returns a stretch of this storage, as PyTorch allowed before 0.4.1."""
        size, (offset, count) = self.dtype.itemsize, integers((offset, count))
        return Storage(self.dtype, lambda: self.view(offset * size, (count * size,), (1,), np.dtype(np.uint8)))

    def view(self, offset: int, shape: tuple[int, ...], strides: tuple[int, ...], dtype: Any = None) -> LazyArray:
        """Returns a tensor in this storage. The offset and the strides count elements."""
        dtype, raw = self.dtype if dtype is None else dtype, self.raw()
        offset, shape, strides = expect(offset, int), integers(shape), integers(strides)
        check_tensor("a tensor", shape, dtype.itemsize)
        if 0 in shape:
            return LazyArray.of(np.empty(shape, dtype))
        steps = [stride * dtype.itemsize * (size > 1) for size, stride in zip(shape, strides, strict=True)]
        start = offset * dtype.itemsize
        end = start + sum((size - 1) * step for size, step in zip(shape, steps, strict=True)) + dtype.itemsize
        if min([start, *steps]) < 0 or end > raw.size:
            raise InputError(f"a tensor of the shape {list(shape)} reaches outside its storage. The file is damaged.")

        def elements() -> Array:
            return np.ndarray(shape, dtype, raw.numpy(), start, steps)

        return LazyArray(shape, dtype, elements)


def element_type(named: Global) -> np.dtype[Any]:
    """Returns the type of a storage class such as `torch.FloatStorage`, or of a name such as `torch.uint16`."""
    name = expect(named, Global).name.rpartition(".")[2].removesuffix("Storage")
    name = _STORAGE_TYPES.get(name, name)
    if name not in _TYPES:
        raise UnsupportedError(f"tensors of {named.name} are not supported. Save them as plain floats or integers.")
    return np.dtype(getattr(ml_dtypes, name) if name.startswith(("bfloat", "float8")) else name)


def is_tensor(record: Record) -> bool:
    """True if the record is a pickled tensor or parameter."""
    return record.maker_name in _VIEWS or record.maker_name in _PARAMETERS or record.maker_name in _SUBCLASSES


def rebuild_tensor(record: Record) -> Any:
    """Returns the tensor, or the record of the tensor that a parameter wraps."""
    if record.maker_name in _PARAMETERS:
        wrapped, *_ = record.state if isinstance(record.state, tuple) else record.arguments
        return wrapped
    if record.maker_name in _SUBCLASSES:
        maker, _, arguments, *_ = record.arguments
        return Record(maker, expect(arguments, tuple))
    storage, offset, shape, strides, *rest = record.arguments
    if not isinstance(storage, Storage):
        raise UnsupportedError("its tensors were saved with pickle.dump(). Save them with torch.save().")
    extras = rest[2:]  # after requires_grad and the hooks
    dtype = None
    if record.maker_name.endswith("v3"):
        named, *extras = extras
        dtype = element_type(named)
    if any(flag for extra in extras if extra for _, flag in expect(extra, Record).pairs):
        raise UnsupportedError("a tensor is a negated or conjugated view. Save a resolved copy of it.")
    return storage.view(offset, shape, strides, dtype)
