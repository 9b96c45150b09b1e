"""Pooling, in a form that every opset and runtime reads alike."""

from collections.abc import Sequence
from functools import partial
from itertools import cycle
from operator import ge, sub
from typing import Any

from ...core.errors import UnsupportedError
from ...graph import OPSET, Builder, Ints, Value, Window
from ...graph.values import is_static, known_dims
from .registry import lowers, unchanged


def pool(op_type: str, op: Builder, x: Value, *, result_count: int, **attributes: Any) -> Sequence[Value]:
    """Lowers MaxPool or AveragePool.

    Rounding up becomes padding where that is the same: opsets disagree on a last window that sees no input.
    """
    _check_window(x, **attributes)
    dilations = attributes.pop("dilations", ())
    if max(dilations, default=1) > 1:
        if op_type == "AveragePool":
            raise UnsupportedError(f"opset {OPSET} has no dilated average")
        attributes["dilations"] = dilations
    sizes: Any = (known_dims(x) or ("", "", ""))[2:]
    if attributes.get("ceil_mode") and is_static(sizes) and not attributes.keys() & {"auto_pad", "dilations"}:
        window = Window.make(attributes["kernel_shape"], attributes.get("strides"), pads=attributes.get("pads"))
        whole = window.rounded_up(sizes)
        overhang = list(map(sub, whole.after, window.after))
        counts_padding = attributes.get("count_include_pad") and any(overhang)
        if not counts_padding:
            attributes |= {"ceil_mode": 0, "pads": whole.before + whole.after}
        elif window.rounded_up(sizes, drops_last=False).may_see_only_padding:
            # The padding counts, and the overhang does not.
            x = op.Pad(x, [0, 0, *window.before, 0, 0, *window.after])
            attributes |= {"ceil_mode": 0, "count_include_pad": 0, "pads": [0] * len(sizes) + overhang}
    if "pads" in attributes and any(map(ge, attributes["pads"], cycle(attributes["kernel_shape"]))):
        attributes["pads"] = _reached_pads(sizes, **attributes)
    return unchanged(op_type, op, x, result_count=result_count, **attributes)


for _op_type in ("MaxPool", "AveragePool"):
    lowers(_op_type)(partial(pool, _op_type))


def _check_window(x: Value, *, kernel_shape: Ints, **attributes: Any) -> None:
    window = Window.make(kernel_shape, attributes.get("strides"), attributes.get("dilations"), attributes.get("pads"))
    if (sizes := known_dims(x)) is not None:
        window.check_rank(sizes[2:])


def _reached_pads(sizes: Any, *, kernel_shape: Ints, pads: Ints, **attributes: Any) -> list[int]:
    """Before opset 10, PyTorch rounds up by padding too much. ONNX Runtime takes no pad as large as the kernel."""
    window = Window.make(kernel_shape, attributes.get("strides"), attributes.get("dilations"), pads)
    if is_static(sizes) and not attributes.get("ceil_mode"):
        axes = zip(sizes, window.extents, window.strides, window.before, window.after, strict=True)
        reached = [
            max(after - (size + before + after - extent) % stride, 0) for size, extent, stride, before, after in axes
        ]
        pads = [*window.before, *reached]
    if any(map(ge, pads, cycle(kernel_shape))):
        raise UnsupportedError("a pad is as large as its kernel; if its sizes are open, fix them with --inputs")
    return list(pads)
