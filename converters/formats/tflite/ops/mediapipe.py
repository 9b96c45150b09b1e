"""MediaPipe's custom operators."""

from collections.abc import Sequence

import numpy as np

from ....core.errors import InputError, ProblemKind, UnsupportedError
from ....core.limits import MAX_IMPLIED_BYTES, check_tensor
from ....graph import Builder, Value, rank, static_dim, static_shape
from ...tensorflow.ops.arithmetic import atan2
from ...tensorflow.ops.operands import FLOAT32, INT64, joined, size_of
from ..schema import Operator
from .custom_options import named_options, packed_options
from .layers import transposed_convolution
from .registry import lowers

_SAME = 1


def _image_shape(x: Value) -> tuple[int, int, int]:
    if rank(x) != 4:
        raise InputError("its input is no image")
    return static_dim(x, 1), static_dim(x, 2), static_dim(x, 3)


@lowers("Convolution2DTransposeBias")
def transposed_convolution_with_bias(op: Builder, x: Value, kernel: Value, bias: Value, *, node: Operator) -> Value:
    """Its SAME is not TensorFlow's: what is cut off depends on the input's size, modulo the stride."""
    padding, stride_w, stride_h = packed_options(node, 3)
    if min(stride_w, stride_h) < 1:
        raise InputError("it needs positive strides")
    sizes = []
    for size, extent, stride in zip(_image_shape(x), _image_shape(kernel), (stride_h, stride_w), strict=False):
        cut = max(extent - (size - 1) % stride - 1, 0) if padding == _SAME else 0
        sizes.append(stride * (size - 1) + extent - cut)
    shape = op.constant([1, *sizes, static_dim(kernel, 0)])
    return transposed_convolution(op, shape, kernel, x, bias, padding="SAME", stride_w=stride_w, stride_h=stride_h)


def _tile(node: Operator) -> tuple[int, int]:
    """Returns the height and the width of a pooling's windows, which must lie edge to edge."""
    _, stride_w, stride_h, width, height, activation = packed_options(node, 6)
    if (stride_h, stride_w) != (height, width) or activation or min(height, width) < 1:
        raise UnsupportedError("its strides differ from its window, or it has a fused activation")
    check_tensor("its window", [height, width], 1 << 14, MAX_IMPLIED_BYTES)
    return height, width


@lowers("MaxPoolingWithArgmax2D")
def max_pool_with_positions(op: Builder, x: Value, *, node: Operator) -> Sequence[Value]:
    """A position counts within its window. It is a float, with a tenth added so that cutting it off is safe."""
    (height, width), (rows, columns, channels) = _tile(node), _image_shape(x)
    if rows % height or columns % width:
        raise UnsupportedError("its windows do not fill its input")
    counts = rows // height, columns // width
    tiles = op.Transpose(op.Reshape(x, [0, counts[0], height, counts[1], width, channels]), perm=[0, 1, 3, 5, 2, 4])
    tiles = op.Reshape(tiles, [0, *counts, channels, height * width])
    return [op.ReduceMax(tiles, [4], keepdims=0), op.Add(op.cast(op.ArgMax(tiles, axis=4, keepdims=0), FLOAT32), 0.1)]


@lowers("MaxUnpooling2D")
def max_unpool(op: Builder, x: Value, positions: Value, *, node: Operator) -> Value:
    (height, width), (rows, columns, channels) = _tile(node), _image_shape(x)
    cells = np.arange(height * width).reshape(height, 1, width, 1)
    spread = op.Where(op.Equal(op.Unsqueeze(op.cast(positions, INT64), [2, 4]), cells), op.Unsqueeze(x, [2, 4]), 0)
    return op.Reshape(spread, joined(op, [size_of(op, x, 0), rows * height, columns * width, channels]))


def _check_version(node: Operator, x: Value, axes: int) -> None:
    if node.version != 2:
        raise UnsupportedError(f"it is of version {node.version}, and only 2 is supported", kind=ProblemKind.INEXACT)
    if rank(x) != axes or static_dim(x, 0) != 1:
        raise InputError(f"it takes one example, of {axes} axes")


def _mapped(op: Builder, points: Value, matrix: Value) -> Value:
    """Applies a 4 x 4 matrix to rows of x and y."""
    rows = op.Slice(op.Reshape(matrix, [4, 4]), [0], [2], [0])
    return op.Add(op.MatMul(points, op.Transpose(op.Slice(rows, [0], [2], [1]))), op.Gather(rows, 3, axis=1))


@lowers("Landmarks2TransformMatrix")
def crop_matrix(op: Builder, landmarks: Value, *, node: Operator) -> Value:
    """Returns the matrix from a crop's pixels to the image's. The crop is the upright box of some turned landmarks."""
    _check_version(node, landmarks, 3)
    options = named_options(
        node,
        **dict.fromkeys(("left_rotation_idx", "right_rotation_idx", "output_width", "output_height"), int),
        **dict.fromkeys(("scale_x", "scale_y"), float),
        subset_idxs=list,
        target_rotation_radians=0.0,
    )
    ends, size = [options[f"{side}_rotation_idx"] for side in ("left", "right")], _output_size(options)
    if not all(isinstance(at, int) and 0 <= at < static_dim(landmarks, 1) for at in (*ends, *options["subset_idxs"])):
        raise InputError("it names a landmark that its input lacks")
    points = op.Slice(op.Reshape(landmarks, [-1, 3]), [0], [2], [1])
    line = op.Sub(op.Gather(points, ends[1]), op.Gather(points, ends[0]))
    angle = op.Sub(options["target_rotation_radians"], atan2(op, op.Gather(line, [1]), op.Gather(line, [0])))
    cos, sin = op.Cos(angle), op.Sin(angle)
    back = op.Reshape(op.Concat(cos, sin, op.Neg(sin), cos, axis=0), [2, 2])
    turned = op.MatMul(op.Gather(points, options["subset_idxs"]), back)
    low, high = op.ReduceMin(turned, [0]), op.ReduceMax(turned, [0])
    extent = op.Mul(op.Sub(high, low), [options["scale_x"], options["scale_y"]])
    corner = op.MatMul(back, op.Transpose(op.Mul(op.Sub(op.Add(low, high), extent), 0.5)))
    upper = op.Concat(op.Mul(back, op.Div(extent, size)), np.zeros((2, 1), FLOAT32), corner, axis=1)
    return op.Unsqueeze(op.Concat(upper, np.eye(4, dtype=FLOAT32)[2:], axis=0), [0])


def _output_size(options: dict[str, int]) -> list[int]:
    size = [options["output_width"], options["output_height"]]
    check_tensor("its result", size, 64, MAX_IMPLIED_BYTES)
    return size


@lowers("TransformLandmarks")
def transform_landmarks(op: Builder, landmarks: Value, matrix: Value, *, node: Operator) -> Value:
    """A third coordinate stays as it is."""
    _check_version(node, landmarks, 3)
    moved = _mapped(op, op.Slice(landmarks, [0], [2], [2]), matrix)
    return moved if static_dim(landmarks, 2) == 2 else op.Concat(moved, op.Slice(landmarks, [2], [3], [2]), axis=2)


@lowers("TransformTensorBilinear")
def transform_image(op: Builder, x: Value, matrix: Value, *, node: Operator) -> Value:
    """Samples the image where the matrix takes each pixel's centre. Beyond the outermost centres, that is zero."""
    _check_version(node, x, 4)
    width, height = _output_size(named_options(node, output_width=int, output_height=int))
    centres = np.stack(np.meshgrid(np.arange(width), np.arange(height)), -1)[None].astype(FLOAT32) + 0.5
    places, last = (
        op.Sub(_mapped(op, op.constant(centres), matrix), 0.5),
        np.array(static_shape(x)[2:0:-1], FLOAT32) - 1,
    )
    grid = op.Sub(op.Mul(places, 2 / np.maximum(last, 1)), 1)
    samples = op.relayout(op.GridSample(op.relayout(x, "NHWC", "NCHW"), grid, align_corners=1), "NCHW", "NHWC")
    margin = op.ReduceMin(op.Min(places, op.Sub(last, places)), [3])
    return op.Where(op.Less(margin, 0), 0, samples)
