"""Brings the forks' other spellings of a field to the one that the schema has."""

import ast
import re
from collections import Counter
from typing import Any

from .text import Field

UNNAMED = "unnamed_blob"
"""Stands for a blob named "", which Caffe allows and ONNX does not."""

_VIDEO_TYPES = {"NdConvolution": "Convolution", "NdPooling": "Pooling"}
_VIDEO_FIELDS = {"kernel_shape": "kernel_size", "stride_shape": "stride", "pad_shape": "pad"}
_KEY = re.compile(r"""['"]?\b([A-Za-z_]\w*)['"]?\s*:""")


def respelled(layer: list[Field]) -> list[Field]:
    """Returns a layer's fields as the schema spells them."""
    result = []
    for field in layer:
        if field.name in ("bottom", "top") and field.value == "":
            field = field._replace(value=UNNAMED)
        elif field.name == "type" and str(field.value) in _VIDEO_TYPES:
            field = field._replace(value=_VIDEO_TYPES[str(field.value)])
        elif field.name in _BLOCKS and isinstance(field.value, list):
            field = field._replace(value=_BLOCKS[field.name](_unpacked(field.value)))
        result.append(field)
    return result


def _unpacked(block: list[Field]) -> list[Field]:
    """video-caffe writes `kernel_shape { dim: 3 dim: 3 }` for `kernel_size: 3 kernel_size: 3`."""
    result = []
    for field in block:
        if field.name in _VIDEO_FIELDS and isinstance(field.value, list):
            result += [
                dim._replace(name=_VIDEO_FIELDS[field.name]) if dim.name == "dim" else dim for dim in field.value
            ]
        else:
            result.append(field)
    return result


def _convolution(block: list[Field]) -> list[Field]:
    """The first DeepLab calls a dilation `hole`."""
    holes = sorted((field for field in block if field.name in ("hole", "hole_h", "hole_w")), key=lambda f: f.name)
    if [field.name for field in holes] not in (["hole"], ["hole_h", "hole_w"]):
        return block
    if any(field.name == "dilation" for field in block):
        return block
    return [field for field in block if field not in holes] + [field._replace(name="dilation") for field in holes]


def _pooling(block: list[Field]) -> list[Field]:
    """Video forks give a value for each axis, where BVLC's fields hold only one."""
    counts = Counter(field.name for field in block)
    listed = {name for name in ("kernel_size", "stride", "pad") if counts[name] > 1}
    return [field._replace(name=f"{field.name}_per_axis") if field.name in listed else field for field in block]


_BLOCKS = {"convolution_param": _convolution, "pooling_param": _pooling}


def python_settings(param_str: str) -> dict[str, Any]:
    """Returns the numbers and lists of a Python layer's `param_str`, which is YAML in one of a few plain forms.

    Raises ValueError for any other text.
    """
    before, *pairs = _KEY.split(param_str.replace("!!python/tuple", "").strip().removeprefix("{").removesuffix("}"))
    try:
        values = [ast.literal_eval(text.strip().removesuffix(",")) for text in pairs[1::2]]
        numbers = [number for value in values for number in (value if isinstance(value, list | tuple) else [value])]
        if not before.strip() and all(isinstance(number, int | float) for number in numbers):
            return dict(zip(pairs[::2], values, strict=True))
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        pass
    raise ValueError(f"its param_str {param_str[:80]!r} must give each name a number or a list of numbers")
