"""NumPy arrays as .npy files and pickles store them."""

import codecs
import math
import re
from typing import Any

import numpy as np
from numpy.lib import format as npy

from ...core.arrays import BLOCK_BYTES, Array, LazyArray, derive
from ...core.errors import UnsupportedError
from ...core.limits import check_tensor
from .pickles import Payload, Record, expect, integers

_MAKER = re.compile(r"numpy\._?core\.(?:multiarray\.(_reconstruct|scalar)|numeric\.(_frombuffer))")


def read_header(stream: Any) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """Reads a .npy header: the shape, whether the order is Fortran's, and the type."""
    major, _ = npy.read_magic(stream)
    return npy.read_array_header_1_0(stream) if major == 1 else npy.read_array_header_2_0(stream)


def is_text(dtype: np.dtype[Any]) -> bool:
    """True for strings, dates and durations, which are no weights."""
    return dtype.kind in "SUMm"


def typed(raw: LazyArray, dtype: np.dtype[Any], shape: tuple[int, ...], is_fortran: bool, start: int = 0) -> LazyArray:
    """Returns the bytes from `start` on, as an array."""
    if dtype.kind not in "biufc":
        raise UnsupportedError(f"an array has the type {dtype}, which holds no plain numbers. Save it as numbers.")
    check_tensor("an array", shape, dtype.itemsize)
    if math.prod(shape) * dtype.itemsize != raw.size - start:
        raise ValueError(f"{raw.size - start:,} bytes do not fill an array of {dtype} {list(shape)}")
    native = dtype.newbyteorder("=")

    def elements() -> Array:
        return (
            raw.numpy()[start:].view(dtype).astype(native, copy=False).reshape(shape, order="F" if is_fortran else "C")
        )

    return LazyArray(shape, native, elements)


def is_ndarray(record: Record) -> bool:
    """True if the record is a pickled NumPy array or scalar."""
    return _MAKER.fullmatch(record.maker_name) is not None


def rebuild_ndarray(record: Record) -> Any:
    """Returns the array; the object or the list of objects that it holds; or None if it holds text."""
    if record.maker_name.endswith("_reconstruct"):
        *_, shape, described, is_fortran, data = expect(record.state, tuple)
    elif record.maker_name.endswith("scalar"):
        (described, data), shape, is_fortran = record.arguments, (), False
    else:
        data, described, shape, order, *_ = record.arguments
        if as_text(order) not in ("C", "F"):
            raise UnsupportedError("an array is pickled with its axes out of order. Save a contiguous copy of it.")
        is_fortran = as_text(order) == "F"
    dtype = _dtype(expect(described, Record))
    if dtype.hasobject:
        if shape == () and record.state is not None:
            (data,) = expect(data, Record).items
        return data
    if is_text(dtype):
        return None
    shape = integers(shape)
    return typed(_bytes(data, math.prod(shape) * dtype.itemsize), dtype, shape, bool(is_fortran))


def as_text(value: str | bytes) -> str:
    """Returns a pickled string as text. As in NumPy and PyTorch, those of Python 2 are read as Latin-1."""
    return value.decode("latin-1") if isinstance(value, bytes) else value


def _dtype(record: Record) -> np.dtype[Any]:
    (code, *_), (_, order, *_) = record.arguments, expect(record.state or (0, "="), tuple)
    code, order = expect(as_text(code), str), expect(as_text(order), str)
    if record.maker_name != "numpy.dtype" or not re.fullmatch(r"[<>|=][A-Za-z]\d*", order + code):
        raise UnsupportedError("an array has a type that is not NumPy's own. Save it as plain numbers.")
    try:
        return np.dtype("O" if code.startswith("O") else order + code)
    except TypeError as error:
        raise ValueError(f"NumPy has no type {code!r}") from error


def _bytes(data: Any, size: int) -> LazyArray:
    """Before protocol 3, Python 3 writes bytes as the text that they spell in Latin-1."""
    if isinstance(data, Record) and data.maker_name in ("_codecs.encode", "__builtin__.bytes"):
        data = data.arguments[0] if data.arguments else b""
    if not isinstance(data, Payload):
        raw = data.encode("latin-1") if isinstance(data, str) else expect(data, bytes)
        return LazyArray.of(np.frombuffer(raw, np.uint8))
    if not data.is_text:
        return data.data
    if not size <= data.data.size <= 2 * size:
        raise ValueError(f"{data.data.size:,} bytes of text do not spell an array of {size:,} bytes")
    return derive(_latin1, data.data, shape=(size,))


def _latin1(utf8: Array) -> Array:
    """A block at a time, so that the text is never all in memory."""
    blocks = (utf8[start : start + BLOCK_BYTES].tobytes() for start in range(0, len(utf8), BLOCK_BYTES))
    decoded = bytearray()
    for text in codecs.iterdecode(blocks, "utf-8"):
        decoded += text.encode("latin-1")
    return np.frombuffer(decoded, np.uint8)
