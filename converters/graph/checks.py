"""Mistakes that ONNX's shape inference lets through, or crashes on."""

import math
from array import array
from collections.abc import Mapping, Sequence
from typing import Any

from ..core.limits import MAX_RANK, MAX_TENSOR_BYTES
from ..core.signature import Dim
from .windows import Window

Sizes = Sequence[Dim | None]

_POSITIVE = ("strides", "dilations", "kernel_shape", "group", "blocksize", "num_outputs", "size", "hidden_size")
_WINDOWED = ("Conv", "ConvTranspose", "MaxPool", "AveragePool")
_CHOICES: dict[str, dict[str, tuple[str, ...]]] = {
    "Pad": {"mode": ("constant", "reflect", "edge", "wrap")},
    "Resize": {
        "mode": ("nearest", "linear", "cubic"),
        "nearest_mode": ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
        "coordinate_transformation_mode": (
            *("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"),
            *("tf_half_pixel_for_nn", "tf_crop_and_resize"),
        ),
    },
}


def check_attributes(op_type: str, attributes: Mapping[str, Any]) -> None:
    """Raises ValueError for an unknown mode, or a count that is not positive."""
    for name, choices in _CHOICES.get(op_type, {}).items():
        if name in attributes and attributes[name] not in choices:
            raise ValueError(f"there is no {name} {attributes[name]!r}")
    for name, value in attributes.items():
        if name in _POSITIVE and min(value if isinstance(value, tuple) else (value,), default=1) < 1:
            raise ValueError(f"it needs positive {name}, not {value}")


def check_resize(scales: bytes, sizes: bytes) -> None:
    """Raises ValueError unless scales and sizes are positive. Each is empty unless it is constant."""
    if not all(0 < number < math.inf for number in (*array("f", scales), *array("q", sizes))):
        raise ValueError("it needs positive scales or sizes")


def check_shapes(
    op_type: str, inputs: Sequence[Sizes | None], attributes: Mapping[str, Any], result: Sizes | None
) -> None:
    """Raises ValueError if the inputs do not fit each other, or the result is empty or over the limits."""
    if result is None:
        return
    if len(result) > MAX_RANK:
        raise ValueError(f"its result has {len(result)} axes; the limit is {MAX_RANK}")
    if math.prod(size for size in result if isinstance(size, int)) > MAX_TENSOR_BYTES:
        raise ValueError(f"its result would be {list(result)}, over the limit of {MAX_TENSOR_BYTES >> 30} GiB")
    smallest = [0, 0] + [int(op_type in _WINDOWED)] * len(result)
    if any(isinstance(size, int) and size < least for size, least in zip(result, smallest, strict=False)):
        raise ValueError(f"the input is too small: the result would be {list(result)}")
    x, second, third = [*inputs, None, None, None][:3]
    if x is None:
        return
    if op_type in _WINDOWED and op_type != "ConvTranspose":
        _check_window_fits(x[2:], attributes)
    if op_type in ("Conv", "ConvTranspose") and (kernel := second):
        groups = attributes.get("group", 1)
        _agree("input channels", x[1], _count([kernel[1], groups]) if op_type == "Conv" else kernel[0])
        _agree("biases", third and third[0], result[1])
        if isinstance(kernel[0], int) and kernel[0] % groups:
            raise ValueError(f"{kernel[0]} channels do not divide into {groups} groups")
    elif op_type == "Gemm" and (matrix := second):
        _agree("input columns", x[0 if attributes.get("transA") else 1], matrix[1 if attributes.get("transB") else 0])
    elif op_type == "Reshape":
        _agree("elements", _count(x), _count(result))


def _check_window_fits(sizes: Sizes, attributes: Mapping[str, Any]) -> None:
    """Raises ValueError if no window fits. With a stride, inference would round their number up to one."""
    if "auto_pad" in attributes or attributes.get("ceil_mode") or "kernel_shape" not in attributes:
        return
    window = Window.make(attributes["kernel_shape"], None, attributes.get("dilations"), attributes.get("pads"))
    for size, before, after, extent in zip(sizes, window.before, window.after, window.extents, strict=True):
        if isinstance(size, int) and before + size + after < extent:
            raise ValueError(f"the input is too small for a window of {list(window.kernel)}")


def _count(sizes: Sizes) -> int | None:
    fixed = [size for size in sizes if isinstance(size, int)]
    return math.prod(fixed) if len(fixed) == len(sizes) else None


def _agree(what: str, actual: object, expected: object) -> None:
    if isinstance(actual, int) and isinstance(expected, int) and actual != expected:
        raise ValueError(f"there are {actual} {what} where {expected} are needed")
