"""TensorFlow's strides and paddings as ONNX windows."""

from typing import Any

from ....core.errors import InputError, ProblemKind, UnsupportedError
from ....graph import Builder, Ints, Value, Window, dims
from .operands import INEXACT, Size, calculate, padded, size_of, zipped


def spatial(values: Ints, layout: str, what: str) -> list[int]:
    """Returns the spatial entries of an attribute that has one for each axis of `layout`."""
    entries = zipped(f"{what} and its layout", values, layout)
    if any(value != 1 for value, letter in entries if letter in "NC"):
        raise UnsupportedError(f"its {what} span the batch or the channels; {INEXACT}", kind=ProblemKind.INEXACT)
    return [value for value, letter in entries if letter not in "NC"]


def tf_window(kernel: Ints, layout: str, strides: Ints, padding: str, dilations: Ints, explicit: Ints) -> Window:
    """Returns the window that an op's attributes describe. SAME is left for `same_padding`."""
    if padding not in ("SAME", "VALID", "EXPLICIT"):
        raise InputError(f"there is no padding {padding!r}")
    if padding == "EXPLICIT" and len(explicit) != 2 * len(layout):
        raise InputError(f"it needs {2 * len(layout)} explicit_paddings, not {len(explicit)}")
    axes = [axis for axis, letter in enumerate(layout) if letter not in "NC"]
    pads = [explicit[2 * axis + side] for side in (0, 1) for axis in axes] if padding == "EXPLICIT" else None
    steps = spatial(strides, layout, "strides")
    return Window.make(kernel, steps, spatial(dilations, layout, "dilations") if dilations else None, pads)


def same_padding(op: Builder, x: Value, window: Window, fill: Any = None) -> tuple[Value, Window]:
    """Returns the input and the window that give SAME on channels-first `x`.

    On open sizes that is ONNX's auto_pad, but not with holes in the kernel or gaps between windows: runtimes refuse
    the one and shift the other. There the padding is computed, and `x` is padded with `fill`.
    """
    same = window.same(dims(x)[2:])
    gaps = any(extent < stride for extent, stride in zip(window.extents, window.strides, strict=True))
    if not same.auto_pad or not (gaps or max(window.dilations) > 1):
        return x, same
    axes = enumerate(zip(window.extents, window.strides, strict=True), 2)
    sides = [same_sides(op, size_of(op, x, axis), extent, stride) for axis, (extent, stride) in axes]
    return padded(op, x, [(0, 0), (0, 0), *sides], fill), window


def same_sides(op: Builder, size: Size, extent: int, stride: int) -> tuple[Size, Size]:
    """Returns SAME's padding at the start and the end of one axis.

    The last window starts `(size - 1) % stride` cells from the end. An odd cell of padding goes to the end.
    """
    covered = calculate(op, "Mod", calculate(op, "Sub", size, 1), stride) if stride > 1 else 0
    total = calculate(op, "Max", calculate(op, "Sub", extent - 1, covered), 0)
    before = calculate(op, "Div", total, 2)
    return before, calculate(op, "Sub", total, before)
