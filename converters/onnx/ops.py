"""Lowerings of ONNX operators. Most are themselves; these are the ones that other opsets define otherwise."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from operator import add
from typing import Any, TypeVar

import numpy as np
import onnx

from ..arrays import LazyArray
from ..errors import UnsupportedError
from ..graph import OPSET, Builder, Floats, Ints, Value, Window, constant, dims, dtype, is_constant, rank
from ..graph.inference import schema
from ..graph.registry import Lowering, Registry
from ..graph.source import SourceNode
from ..graph.values import is_static, known_dims
from ..tables import table
from . import control_flow

Function = TypeVar("Function", bound=Callable[..., Any])

_SPECIAL: list[tuple[str, range, Lowering]] = []
_LATER_ATTRIBUTES = {"AveragePool": {"dilations"}}


class _Lowerings(Registry):
    """Filled as operators are met: most files use twenty of the two hundred."""

    def __init__(self, opset: int) -> None:
        super().__init__()
        self._opset = opset

    def find(self, node: SourceNode) -> Lowering | None:
        if node.op not in self and (lowering := self._make(node.op)):
            self[node.op] = lowering
        return self.get(node.op)

    def _make(self, op_type: str) -> Lowering | None:
        lowering = next((each for name, opsets, each in _SPECIAL if name == op_type and self._opset in opsets), None)
        if not onnx.defs.has(op_type, OPSET) or _handles_containers(op_type):
            return lowering
        if op_type in control_flow.LOWERINGS:
            lowering = Lowering(partial(control_flow.LOWERINGS[op_type], self))
        lowering, accepted = lowering or Lowering(partial(_same, op_type)), set(schema(op_type).attributes)
        if (moved := table("onnx")["moved_attributes"].get(op_type)) and self._opset < moved["at"]:
            lowering = Lowering(partial(_attributes_as_inputs, lowering, moved["names"]))
            accepted.update(moved["names"])
        return replace(lowering, accepts=frozenset(accepted | _LATER_ATTRIBUTES.get(op_type, set())))


def _handles_containers(op_type: str) -> bool:
    """Sequences and optionals; the neutral graph has only tensors."""
    return "Optional" in op_type or ("Sequence" in op_type and op_type != "ReverseSequence")


lowerings_at = cache(_Lowerings)


def lowers(
    *op_types: str, since: int = 1, before: int = 1000, ignores: Sequence[str] = ()
) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        for op_type in op_types:
            bound = partial(function, op_type) if len(op_types) > 1 else function
            _SPECIAL.append((op_type, range(since, before), Lowering(bound, frozenset(ignores))))
        return function

    return register


def _same(op_type: str, op: Builder, *inputs: Any, result_count: int = 1, **attributes: Any) -> Sequence[Value]:
    settings = {name: value.numpy() if isinstance(value, LazyArray) else value for name, value in attributes.items()}
    return op.several(op_type, result_count, *inputs, **settings)


def _attributes_as_inputs(
    later: Lowering, names: Sequence[str], op: Builder, x: Value, *, result_count: int, **attributes: Any
) -> Any:
    moved = [attributes.pop(name, None) for name in names]
    return later.function(
        op, x, *(None if value == [] else value for value in moved), result_count=result_count, **attributes
    )


@lowers("Constant")
def constant_(op: Builder, **attributes: Any) -> Value:
    (value,) = attributes.values()
    return op.constant(value, name=op.layer)


@lowers("CastLike")
def cast_like(op: Builder, x: Value, like: Value) -> Value:
    return op.cast(x, dtype(like))


@lowers("Dropout", ignores=["ratio", "seed"])
def dropout(op: Builder, x: Value, ratio: Value | None = None, training: Value | None = None) -> Value:
    if training is not None and not (is_constant(training) and not constant(training)):
        raise UnsupportedError("it may be in training mode; pin its flag to false with --set")
    return x


@lowers("BatchNormalization", before=14, ignores=["momentum"])
def old_batch_norm(op: Builder, *inputs: Value, result_count: int, epsilon: float = 1e-5) -> Value:
    if result_count > 1:
        raise UnsupportedError("it is in training mode; export the model for inference")
    return op.BatchNormalization(*inputs, epsilon=epsilon)


@lowers("Split")
def split(op: Builder, x: Value, sizes: Any = None, *, result_count: int, axis: int = 0, num_outputs: int = 0) -> Any:
    return op.several("Split", result_count, x, sizes, axis=axis, num_outputs=result_count if sizes is None else None)


@lowers("TopK", before=10)
def old_top_k(op: Builder, x: Value, *, k: int, axis: int = -1) -> Sequence[Value]:
    return op.several("TopK", 2, x, [k], axis=axis)


@lowers("Softmax", "LogSoftmax", "Hardmax", before=13)
def flattening_softmax(op_type: str, op: Builder, x: Value, *, axis: int = 1) -> Value:
    """It acts on all the axes from `axis` on as if they were one."""
    if axis == -1 or all(size == 1 for size in dims(x)[axis:][1:]):
        return op.apply(op_type, x, axis=axis)
    return op.Reshape(op.apply(op_type, op.Flatten(x, axis=axis), axis=1), op.Shape(x))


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
    elif mode in ("tf_half_pixel_for_nn", "half_pixel_symmetric"):
        raise UnsupportedError(f"opset {OPSET} has no coordinate mode {mode}")
    roi, *factors = (value if value and known_dims(value) != (0,) else None for value in operands)
    return _same("Resize", op, x, roi if mode == "tf_crop_and_resize" else None, *factors, **attributes)


@lowers("MaxPool", "AveragePool")
def pool(op_type: str, op: Builder, x: Value, *, result_count: int, **attributes: Any) -> Sequence[Value]:
    """Rounding up becomes padding where that is the same: opsets disagree on a last window that sees no input."""
    dilations = attributes.pop("dilations", ())
    if max(dilations, default=1) > 1:
        if op_type == "AveragePool":
            raise UnsupportedError(f"opset {OPSET} has no dilated average")
        attributes["dilations"] = dilations
    sizes: Any = (known_dims(x) or ("", "", ""))[2:]
    if attributes.get("ceil_mode") and is_static(sizes) and not attributes.keys() & {"auto_pad", "dilations"}:
        window = Window.make(attributes["kernel_shape"], attributes.get("strides"), pads=attributes.get("pads"))
        overhang, drops_a_window = _rounding_up(window, sizes)
        counts_padding = attributes.get("count_include_pad") and any(overhang)
        if not counts_padding:
            attributes |= {"ceil_mode": 0, "pads": (*window.before, *map(add, window.after, overhang))}
        elif drops_a_window:  # the padding counts, and the overhang does not
            x = op.Pad(x, [0, 0, *window.before, 0, 0, *window.after])
            attributes |= {"ceil_mode": 0, "count_include_pad": 0, "pads": [0] * len(sizes) + overhang}
    return _same(op_type, op, x, result_count=result_count, **attributes)


def _rounding_up(window: Window, sizes: Sequence[int]) -> tuple[list[int], bool]:
    """How far the last window reaches past the padding, and whether one that would start in the padding is dropped."""
    overhang, drops = [], False
    axes = zip(sizes, window.kernel, window.strides, window.before, window.after, strict=True)
    for size, kernel, stride, before, after in axes:
        room = size + before + after - kernel
        is_dropped = room + -room % stride >= size + before
        overhang.append(0 if is_dropped else -room % stride)
        drops |= is_dropped
    return overhang, drops


@lowers("Pad", since=19)
def pad(op: Builder, *inputs: Value | None, mode: str = "constant") -> Value:
    if mode == "wrap":
        raise UnsupportedError(f"opset {OPSET} has no mode wrap")
    return op.Pad(*inputs, mode=mode)


@lowers("Scatter")
def scatter(op: Builder, x: Value, indices: Value, updates: Value, *, axis: int = 0) -> Value:
    return op.ScatterElements(x, indices, updates, axis=axis)


@lowers("RoiAlign", before=16)
def old_roi_align(op: Builder, *inputs: Value, **attributes: Any) -> Sequence[Value]:
    return _same("RoiAlign", op, *inputs, coordinate_transformation_mode="output_half_pixel", **attributes)


@lowers("GridSample", since=20)
def grid_sample(op: Builder, x: Value, grid: Value, *, mode: str = "linear", **attributes: Any) -> Sequence[Value]:
    if rank(x) != 4:
        raise UnsupportedError(f"opset {OPSET} samples only images")
    return _same("GridSample", op, x, grid, mode=mode if mode == "nearest" else f"bi{mode}", **attributes)


@lowers("DFT", since=20)
def dft(op: Builder, x: Value, length: Value | None = None, axis: Value | None = None, **attributes: Any) -> Any:
    return _same("DFT", op, x, length, axis=(int(constant(axis)) if axis else -2) % rank(x), **attributes)


@lowers("GroupNormalization", since=21)
def group_norm(op: Builder, x: Value, gamma: Value, beta: Value, *, num_groups: int, epsilon: float = 1e-5) -> Value:
    normal = per_group_norm(op, x, [1] * num_groups, [0] * num_groups, num_groups=num_groups, epsilon=epsilon)
    along_channels = [-1] + [1] * (rank(x) - 2)
    return op.Add(op.Mul(normal, op.Reshape(gamma, along_channels)), op.Reshape(beta, along_channels))


@lowers("GroupNormalization", before=21)
def per_group_norm(op: Builder, x: Value, gamma: Any, beta: Any, *, num_groups: int, epsilon: float = 1e-5) -> Value:
    normal = op.InstanceNormalization(op.Reshape(x, [0, num_groups, -1]), gamma, beta, epsilon=epsilon)
    return op.Reshape(normal, op.Shape(x))


@lowers("MeanVarianceNormalization")
def mean_variance_norm(op: Builder, x: Value, *, axes: Ints = (0, 2, 3)) -> Value:
    centred = op.Sub(x, op.ReduceMean(x, axes))
    return op.Div(centred, op.Add(op.Sqrt(op.ReduceMean(op.Mul(centred, centred), axes)), 1e-9))


@lowers("RMSNormalization")
def rms_norm(op: Builder, x: Value, scale: Value, *, axis: int = -1, epsilon: float = 1e-5) -> Value:
    wide = op.cast(x, np.promote_types(dtype(x), np.float32))
    power = op.ReduceMean(op.Mul(wide, wide), range(axis % rank(x), rank(x)))
    return op.Mul(op.cast(op.Div(wide, op.Sqrt(op.Add(power, epsilon))), dtype(scale)), scale)


@lowers("Gelu")
def gelu(op: Builder, x: Value, *, approximate: str = "none") -> Value:
    if approximate == "tanh":
        curve = op.Tanh(op.Mul(op.Add(x, op.Mul(op.Mul(op.Mul(x, x), x), 0.044715)), math.sqrt(2 / math.pi)))
    else:
        curve = op.Erf(op.Div(x, math.sqrt(2)))
    return op.Mul(op.Mul(x, op.Add(curve, 1)), 0.5)


@lowers("Swish")
def swish(op: Builder, x: Value, *, alpha: float = 1.0) -> Value:
    return op.Mul(x, op.Sigmoid(x if alpha == 1 else op.Mul(x, alpha)))
