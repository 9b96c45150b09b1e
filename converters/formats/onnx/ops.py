"""Lowerings of the ONNX operators that other opsets define otherwise, or that the neutral one lacks."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ...core.errors import UnsupportedError
from ...graph import OPSET, Builder, Floats, Ints, Value, composites, constant, dims, dtype, ints, is_constant, rank
from ...graph.values import known_dims
from .registry import lowers, unchanged

_END = np.iinfo(np.int64).max


@lowers("Constant")
def constant_(op: Builder, **attributes: Any) -> Value:
    (value,) = attributes.values()
    return op.constant(value, name=op.layer)


@lowers("CastLike")
def cast_like(op: Builder, x: Value, like: Value) -> Value:
    return op.cast(x, dtype(like))


@lowers("Dropout")
def dropout(
    op: Builder,
    x: Value,
    rate: Value | None = None,
    training: Value | None = None,
    *,
    ratio: float = 0.5,
    seed: int = 0,
) -> Value:
    if training is not None and not is_constant(training):
        raise UnsupportedError("it may be in training mode; fix its flag to false with --set")
    if training is not None and constant(training):
        raise UnsupportedError("it is in training mode; export the model again, in PyTorch after calling eval()")
    return x


@lowers("BatchNormalization", before=14)
def old_batch_norm(
    op: Builder,
    x: Value,
    *parameters: Value,
    result_count: int,
    epsilon: float = 1e-5,
    spatial: int = 1,
    momentum: float = 0.9,
) -> Value:
    """Unless it is `spatial`, it may hold statistics for each cell instead of each channel."""
    if result_count > 1:
        raise UnsupportedError("it is in training mode; export the model for inference")
    if spatial or rank(parameters[0]) == 1:
        return op.BatchNormalization(x, *parameters, epsilon=epsilon)
    gamma, beta, mean, variance = parameters
    return op.Add(op.Mul(op.Sub(x, mean), composites.divide_by_std(op, gamma, variance, epsilon)), beta)


@lowers("ImageScaler", before=10)
def image_scaler(op: Builder, x: Value, *, scale: float = 1.0, bias: Floats = (0.0,)) -> Value:
    return op.Add(op.Mul(x, scale), [[[shift]] for shift in bias])


@lowers("Affine", before=10)
def affine(op: Builder, x: Value, *, alpha: float = 1.0, beta: float = 0.0) -> Value:
    return op.Add(op.Mul(x, alpha), beta)


@lowers("Crop", before=10)
def crop(op: Builder, x: Value, *, border: Ints, scale: Ints = ()) -> Value:
    """`scale` is the height and width of the result."""
    left, top, right, bottom = border
    ends = [top + scale[0], left + scale[1]] if scale else [-bottom or _END, -right or _END]
    return op.Slice(x, [top, left], ends, [2, 3])


@lowers("DynamicSlice", before=10)
def dynamic_slice(op: Builder, x: Value, starts: Value, ends: Value, axes: Value | None = None) -> Value:
    return op.Slice(x, starts, ends, axes)


@lowers("Split")
def split(op: Builder, x: Value, sizes: Any = None, *, result_count: int, axis: int = 0, num_outputs: int = 0) -> Any:
    return op.several("Split", result_count, x, sizes, axis=axis, num_outputs=result_count if sizes is None else None)


@lowers("TopK", before=10)
def old_top_k(op: Builder, x: Value, *, k: int, axis: int = -1) -> Sequence[Value]:
    return op.several("TopK", 2, x, [k], axis=axis)


def old_softmax(op_type: str, op: Builder, x: Value, *, axis: int = 1) -> Value:
    """Lowers Softmax, LogSoftmax or Hardmax of the opsets in which they flatten their input."""
    return composites.flattened_softmax(op, x, axis, op_type)


for _op_type in ("Softmax", "LogSoftmax", "Hardmax"):
    lowers(_op_type, before=13)(partial(old_softmax, _op_type))


@lowers("Upsample", before=10)
@lowers("Resize", before=11)
def old_resize(op: Builder, x: Value, factors: Any = None, *, scales: Floats = (), mode: str = "nearest") -> Value:
    """Coordinates round down where an axis grows, and up where it shrinks."""
    factors = factors or op.constant(scales)
    shrinks = is_constant(factors) and mode == "nearest" and (constant(factors) < 1).any()
    if shrinks and (constant(factors) > 1).any():
        op_nearest = partial(op.Resize, coordinate_transformation_mode="asymmetric")
        x = op_nearest(x, None, np.maximum(constant(factors), 1), nearest_mode="floor")
        return op_nearest(x, None, np.minimum(constant(factors), 1), nearest_mode="ceil")
    rounding = "ceil" if shrinks else "floor"
    mode = "linear" if mode == "bilinear" else mode
    return op.Resize(x, None, factors, mode=mode, coordinate_transformation_mode="asymmetric", nearest_mode=rounding)


@lowers("Resize", since=11)
def resize(op: Builder, x: Value, *operands: Value | None, **attributes: Any) -> Sequence[Value]:
    """Opset 11 leaves an operand out by making it empty."""
    mode = attributes.get("coordinate_transformation_mode")
    if mode == "tf_half_pixel_for_nn" and attributes.get("nearest_mode") == "floor" and "mode" not in attributes:
        attributes |= {"coordinate_transformation_mode": "half_pixel", "nearest_mode": "round_prefer_ceil"}
    elif mode == "half_pixel_symmetric" and _fills_whole_cells(x, *operands[1:2], axes=attributes.get("axes")):
        attributes["coordinate_transformation_mode"] = "half_pixel"
    elif mode in ("tf_half_pixel_for_nn", "half_pixel_symmetric"):
        raise UnsupportedError(f"opset {OPSET} has no coordinate mode {mode}")
    roi, *factors = (value if value and known_dims(value) != (0,) else None for value in operands)
    return unchanged("Resize", op, x, roi if mode == "tf_crop_and_resize" else None, *factors, **attributes)


def _fills_whole_cells(x: Value, scales: Value | None = None, *, axes: Ints | None) -> bool:
    """True if no size of a Resize's result is rounded. Only then is there nothing to centre."""
    if scales is None or known_dims(scales) == (0,):
        return True
    sizes = [dims(x)[axis] for axis in axes or range(rank(x))]
    pairs = zip(sizes, constant(scales).tolist(), strict=True)
    return all((scale * (size if isinstance(size, int) else 1)).is_integer() for size, scale in pairs)


@lowers("Pad", since=18)
def pad(
    op: Builder, x: Value, pads: Value, fill: Value | None = None, axes: Value | None = None, *, mode: str = "constant"
) -> Value:
    """The neutral opset cannot wrap, though PyTorch's exporter writes that mode there too."""
    if mode != "wrap":
        return op.Pad(x, pads, fill, axes, mode=mode)
    sides = np.reshape(ints(pads), (2, -1)).T.tolist()
    for axis, (before, after) in zip(ints(axes) if axes else range(rank(x)), sides, strict=True):
        x = _wrapped(op, x, axis, before, after)
    return x


def _wrapped(op: Builder, x: Value, axis: int, before: int, after: int) -> Value:
    """Pads one axis with cells from its other end. A negative pad crops first."""
    if min(before, after) < 0:
        x = op.Slice(x, [max(-before, 0)], [min(after, 0) or _END], [axis])
    before, after, size = max(before, 0), max(after, 0), dims(x)[axis]
    if not before and not after:
        return x
    if isinstance(size, int) and max(before, after) <= size:
        spans = [(size - before, size), (0, size), (0, after)]
        return op.Concat(*(op.Slice(x, [start], [stop], [axis]) for start, stop in spans if start < stop), axis=axis)
    length = op.Gather(op.Shape(x), op.constant(axis))
    return op.Gather(
        x, op.Mod(op.Range(op.constant(-before), op.Add(length, after), op.constant(1)), length), axis=axis
    )


@lowers("Scatter")
def scatter(op: Builder, x: Value, indices: Value, updates: Value, *, axis: int = 0) -> Value:
    return op.ScatterElements(x, indices, updates, axis=axis)


def later_scatter(op_type: str, op: Builder, *inputs: Value, reduction: str = "none", **attributes: Any) -> Value:
    """Refuses a reduction of a later opset, which ONNX Runtime would take for none."""
    if reduction not in ("none", "add", "mul", "max", "min"):
        raise UnsupportedError(f"opset {OPSET} has no reduction {reduction}")
    return op.apply(op_type, *inputs, reduction=reduction, **attributes)


for _op_type in ("ScatterElements", "ScatterND"):
    lowers(_op_type, since=19)(partial(later_scatter, _op_type))


@lowers("RoiAlign", before=16)
def old_roi_align(op: Builder, *inputs: Value, **attributes: Any) -> Sequence[Value]:
    return unchanged("RoiAlign", op, *inputs, coordinate_transformation_mode="output_half_pixel", **attributes)


@lowers("GridSample", since=20)
def grid_sample(op: Builder, x: Value, grid: Value, *, mode: str = "linear", **attributes: Any) -> Sequence[Value]:
    if rank(x) != 4:
        raise UnsupportedError(f"opset {OPSET} samples only images")
    return unchanged("GridSample", op, x, grid, mode=mode if mode == "nearest" else f"bi{mode}", **attributes)


@lowers("DFT", since=20)
def dft(op: Builder, x: Value, length: Value | None = None, axis: Value | None = None, **attributes: Any) -> Any:
    return unchanged("DFT", op, x, length, axis=(int(constant(axis)) if axis else -2) % rank(x), **attributes)


@lowers("STFT")
def stft(op: Builder, x: Value, *operands: Value | None, **attributes: Any) -> Any:
    """PyTorch's exporter leaves out the last axis of a real signal, and ONNX Runtime accepts that."""
    return unchanged("STFT", op, op.Unsqueeze(x, [2]) if rank(x) == 2 else x, *operands, **attributes)


@lowers("GroupNormalization", since=21)
def group_norm(op: Builder, x: Value, gamma: Value, beta: Value, *, num_groups: int, epsilon: float = 1e-5) -> Value:
    return composites.group_norm(op, x, num_groups, gamma, beta, epsilon)


@lowers("GroupNormalization", before=21)
def old_group_norm(
    op: Builder, x: Value, gamma: Value, beta: Value, *, num_groups: int, epsilon: float = 1e-5
) -> Value:
    return composites.normalize_groups(op, x, num_groups, gamma, beta, epsilon)


@lowers("MeanVarianceNormalization")
def mean_variance_norm(op: Builder, x: Value, *, axes: Ints = (0, 2, 3)) -> Value:
    return composites.mean_variance_norm(op, x, axes, 1e-9)


@lowers("RMSNormalization")
def rms_norm(op: Builder, x: Value, scale: Value, *, axis: int = -1, epsilon: float = 1e-5) -> Value:
    wide = op.cast(x, np.promote_types(dtype(x), np.float32))
    power = composites.mean_square(op, wide, range(axis % rank(x), rank(x)))
    return op.Mul(op.cast(composites.divide_by_std(op, wide, power, epsilon), dtype(scale)), scale)


@lowers("Gelu")
def gelu(op: Builder, x: Value, *, approximate: str = "none") -> Value:
    return composites.gelu(op, x, approximate=approximate == "tanh")


@lowers("Swish")
def swish(op: Builder, x: Value, *, alpha: float = 1.0) -> Value:
    return op.Mul(x, op.Sigmoid(x if alpha == 1 else op.Mul(x, alpha)))
