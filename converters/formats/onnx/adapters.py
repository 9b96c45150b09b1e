"""How operators of the neutral opset are said in other opsets. An adapter returns None to leave its node as it is."""

from typing import Any

import numpy as np
from onnx import TensorProto

from ...core.errors import UnsupportedError
from .editing import Editor
from .opset_table import OpsetTable

adapts = OpsetTable()

_NARROW = (TensorProto.INT8, TensorProto.UINT8, TensorProto.INT16, TensorProto.UINT16)
_END = np.iinfo(np.int64).max


@adapts("ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceSumSquare", before=18)
@adapts("ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", before=18)
def reduction(
    edit: Editor, x: str, axes: str | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> str:
    listed = edit.axes(axes) if axes else []
    if not listed and noop_with_empty_axes:
        return edit.same(edit.Unsqueeze(x, [0]), axes=[0], keepdims=0)
    return edit.same(x, axes=listed or None, keepdims=keepdims)


@adapts("Split", before=18)
def split(edit: Editor, x: str, sizes: str | None = None, *, axis: int = 0, num_outputs: int = 0) -> str | None:
    """With `num_outputs`, the last part may be shorter."""
    if not num_outputs:
        return None
    starts = np.arange(num_outputs)
    if (total := edit.sizes(x)[axis]) is not None:
        part = -(-total // num_outputs)
        return edit.Split(x, np.minimum(part, total - part * starts), axis=axis)
    measured = edit.Gather(edit.Shape(x), axis)
    longest = edit.Div(edit.Add(measured, num_outputs - 1), num_outputs)
    return edit.Split(x, edit.Min(longest, edit.Sub(measured, edit.Mul(longest, starts))), axis=axis)


@adapts("Pad", before=18)
def pad(edit: Editor, x: str, pads: str, value: str | None = None, axes: str | None = None, **mode: Any) -> str | None:
    if axes is None:
        return None
    rank = len(edit.sizes(x))
    listed = [axis % rank for axis in edit.axes(axes)]
    return edit.Pad(
        x, _spread(edit, pads, listed + [rank + axis for axis in listed], np.zeros(2 * rank, np.int64)), value, **mode
    )


@adapts("Resize", before=18)
def resize(
    edit: Editor, x: str, roi: Any = None, scales: Any = None, sizes: Any = None, *, axes: Any = None, **settings: Any
) -> str | None:
    if axes is None:
        return None
    rank = len(edit.sizes(x))
    listed = [axis % rank for axis in axes]
    if roi and edit.sizes(roi) != [0]:
        whole = np.repeat([edit.number(0, roi), edit.number(1, roi)], rank)
        roi = _spread(edit, roi, listed + [rank + axis for axis in listed], whole)
    if sizes:
        return edit.Resize(x, roi, None, _spread(edit, sizes, listed, edit.Shape(x)), **settings)
    return edit.Resize(x, roi, _spread(edit, scales, listed, np.ones(rank, np.float32)), **settings)


def _spread(edit: Editor, values: str, positions: list[int], others: Any) -> Any:
    """`others`, with `values` at `positions`."""
    if (known := edit.known(values)) is None or isinstance(others, str):
        return edit.ScatterElements(others, positions, values)
    others[positions] = known
    return others


@adapts("Shape", before=15)
def shape(edit: Editor, x: str, *, start: int = 0, end: int = _END) -> str | None:
    return None if (start, end) == (0, _END) else edit.Slice(edit.Shape(x), [start], [end])


@adapts("Reshape", before=14)
def reshape(edit: Editor, x: str, target: str, *, allowzero: int = 0) -> str | None:
    """A 0 in the target copies the input's size. Where it is to mean 0, the empty input is first given that size."""
    known = edit.known(target)
    if not allowzero or (known is not None and known.all()):
        return edit.Reshape(x, target)
    (rank,) = edit.sizes(target)
    if rank is None:
        raise UnsupportedError("the rank of its result is unknown")
    column = edit.Reshape(x, [-1] + [1] * (rank - 1))
    return edit.Reshape(edit.Expand(column, edit.Min(edit.Abs(target), 1)), target)


@adapts("HardSwish", before=14)
def hard_swish(edit: Editor, x: str) -> str:
    return edit.Mul(x, edit.HardSigmoid(x, alpha=1 / 6, beta=0.5))


@adapts("Mish", before=18)
def mish(edit: Editor, x: str) -> str:
    return edit.Mul(x, edit.Tanh(edit.Softplus(x)))


@adapts("LayerNormalization", before=17)
def layer_norm(
    edit: Editor,
    x: str,
    scale: str,
    bias: str | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = TensorProto.FLOAT,
) -> str | None:
    if edit.result_count > 1:
        return None
    elem_type, axes = edit.elem_type(x), np.arange(axis, 0 if axis < 0 else len(edit.sizes(x)))
    is_half = elem_type in (TensorProto.FLOAT16, TensorProto.BFLOAT16)
    wide = edit.Cast(x, to=TensorProto.FLOAT) if is_half else x
    centered = edit.Sub(wide, edit.ReduceMean(wide, axes))
    variance = edit.ReduceMean(edit.Mul(centered, centered), axes)
    y = edit.Div(centered, edit.Sqrt(edit.Add(variance, np.float32(epsilon) if is_half else edit.number(epsilon, x))))
    y = edit.Mul(edit.Cast(y, to=elem_type) if is_half else y, scale)
    return edit.Add(y, bias) if bias else y


@adapts("Trilu", before=14)
def triangle(edit: Editor, x: str, k: str | None = None, *, upper: int = 1) -> str:
    rows, columns = (edit.Range(0, edit.Gather(edit.Shape(x), axis), 1) for axis in (-2, -1))
    diagonals = edit.Sub(columns, edit.Unsqueeze(rows, [1]))
    kept = (edit.GreaterOrEqual if upper else edit.LessOrEqual)(diagonals, k or 0)
    return edit.And(kept, x) if edit.elem_type(x) == TensorProto.BOOL else edit.Where(kept, x, edit.number(0, x))


@adapts("Relu", before=14)
def integer_relu(edit: Editor, x: str) -> str | None:
    is_integer = edit.elem_type(x) in (*_NARROW, TensorProto.INT32, TensorProto.INT64)
    return edit.Max(x, edit.number(0, x)) if is_integer else None


@adapts("Add", "Sub", "Mul", "Div", before=14)
def narrow_arithmetic(edit: Editor, a: str, b: str) -> str | None:
    if (elem_type := edit.elem_type(a)) not in _NARROW:
        return None
    return edit.Cast(edit.same(*(edit.Cast(x, to=TensorProto.INT32) for x in (a, b))), to=elem_type)


@adapts("ScatterElements", "ScatterND", before=18)
def scatter(edit: Editor, *inputs: str, reduction: bytes = b"none", axis: int = 0) -> None:
    if reduction in (b"max", b"min"):
        raise UnsupportedError(f"its reduction {reduction.decode()} needs opset 18")


@adapts("RoiAlign", before=16)
def roi_align(edit: Editor, *inputs: str, coordinate_transformation_mode: bytes = b"half_pixel", **rest: Any) -> str:
    if coordinate_transformation_mode != b"output_half_pixel":
        raise UnsupportedError("its half_pixel coordinates need opset 16")
    return edit.RoiAlign(*inputs, **rest)


@adapts("GridSample", since=20)
def grid_sample(edit: Editor, x: str, grid: str, *, mode: bytes = b"bilinear", **settings: Any) -> str:
    return edit.GridSample(x, grid, mode=mode.removeprefix(b"bi"), **settings)


@adapts("DFT", since=20)
def dft(edit: Editor, x: str, length: str | None = None, *, axis: int = 1, **settings: Any) -> str:
    return edit.DFT(x, length, axis, **settings)
