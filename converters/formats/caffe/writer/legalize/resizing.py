"""A Resize is a matrix along each axis, whatever its mode. One that repeats a kernel is a Deconvolution."""

from typing import Any, NamedTuple

import numpy as np
import onnx

from .....core.arrays import Array
from .....core.errors import UnsupportedError
from .....graph import OPSET, Builder, Node, Value, attributes, constant, operands, rank, static_shape
from .....graph.rewriting import Rules
from .axes import check_matrix, identity_matrix, multiply, resized, take

rewrites = Rules()

_ROUNDING = 1e-5  # what float32 coordinates do to the weights of a few hundred cells


class _Filter(NamedTuple):
    """A transposed convolution along one axis, each of whose results is then multiplied by a factor."""

    kernel: Array
    stride: int
    before: int
    after: int
    factors: Array


@rewrites("Resize", whole_node=True)
def resize_as_deconv_or_matrices(op: Builder, node: Node) -> Value:
    """Resize(x)  ->  depthwise ConvTranspose(x) * k for whole factors, and otherwise a matrix along each axis.

    Along the borders Resize repeats the last cell where a ConvTranspose reads zeros; k makes up for that.
    """
    x, filters = operands(node)[0], {}
    for axis, matrix in sorted(axis_matrices(node).items(), key=lambda item: len(item[1]) / item[1].shape[1]):
        if matrix.shape[1] == 1 and (matrix == 1).all():
            x = op.Expand(x, resized(x, axis, len(matrix)))
        elif rank(x) == 4 and axis >= 2 and (found := _as_filter(matrix)):
            filters[axis] = found
        elif np.count_nonzero(matrix) == len(matrix) and (matrix.max(axis=1) == 1).all():
            x = take(op, x, axis, matrix.argmax(axis=1))
        else:
            x = multiply(op, x, axis, op.constant(matrix))
    if not filters:
        return x
    _, channels, *sizes = static_shape(x)
    rows, columns = (filters.get(axis, _Filter(np.ones(1), 1, 0, 0, np.ones(sizes[axis - 2]))) for axis in (2, 3))
    kernel = np.tile(np.outer(rows.kernel, columns.kernel).astype(np.float32), (channels, 1, 1, 1))
    pads = (rows.before, columns.before, rows.after, columns.after)
    y = op.ConvTranspose(x, kernel, strides=(rows.stride, columns.stride), pads=pads, group=channels)
    factors = np.outer(rows.factors, columns.factors).astype(np.float32)
    return y if np.allclose(factors, 1, rtol=0, atol=_ROUNDING) else op.Mul(y, factors)


def axis_matrices(node: Node) -> dict[int, Array]:
    """Returns, for each axis that a Resize changes, the weight of every old cell in every new one."""
    x, _, scales = (*operands(node), None)[:3]
    assert x is not None
    settings = attributes(node)
    if settings.get("coordinate_transformation_mode") == "tf_crop_and_resize":
        raise UnsupportedError("it crops as it resizes")
    if settings.pop("keep_aspect_ratio_policy", "stretch") != "stretch":
        raise UnsupportedError("it keeps the aspect ratio")
    if static_shape(x) == static_shape(node.outputs[0]):
        return {}
    axes = [axis % rank(x) for axis in settings.pop("axes", range(rank(x)))]
    factors = dict(zip(axes, constant(scales).tolist(), strict=False)) if scales else {}
    return {
        axis: _resized_identity(size, new, factors.get(axis), settings)
        for axis, (size, new) in enumerate(zip(static_shape(x), static_shape(node.outputs[0]), strict=True))
        if size != new or factors.get(axis, 1) != 1
    }


def _resized_identity(size: int, new: int, scale: float | None, settings: dict[str, Any]) -> Array:
    """ONNX Runtime computes it, so every mode and every rounding of a coordinate is the reference's own.

    The width is doubled beside it: ONNX Runtime would merely copy an image whose shape stays, whatever the scales.
    """
    import onnxruntime

    check_matrix(new, size)
    feeds = {"x": identity_matrix(size)[None, :, :, None]}
    feeds |= {"scales": np.array([1, 1, scale, 2], np.float32)} if scale else {"sizes": np.array([1, size, new, 2])}
    inputs = [
        onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
        for name, array in feeds.items()
    ]
    resize = onnx.helper.make_node("Resize", ["x", "", *(["scales"] if scale else ["", "sizes"])], ["y"], **settings)
    graph = onnx.helper.make_graph([resize], "resize", inputs, [onnx.ValueInfoProto(name="y")])
    model = onnx.helper.make_model_gen_version(graph, opset_imports=[onnx.helper.make_opsetid("", OPSET)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    (result,) = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)
    return np.asarray(result[0, :, :, 0].T)


def _as_filter(matrix: Array) -> _Filter | None:
    """Takes the middle column for the kernel, and checks that it explains all the others."""
    new, size = matrix.shape
    middle, stride = size // 2, -(-new // size)
    touched = np.flatnonzero(matrix[:, middle])
    if stride < 2 or not len(touched):
        return None
    first = min(int(touched[0]), middle * stride)
    stop = max(int(touched[-1]) + 1, new - (size - 1 - middle) * stride)
    kernel, before = matrix[first:stop, middle], middle * stride - first
    taps = np.subtract.outer(np.arange(new) + before, np.arange(size) * stride)
    repeated = np.where((taps >= 0) & (taps < len(kernel)), kernel.take(taps, mode="clip"), 0)
    if not (totals := repeated.sum(axis=1)).all():
        return None
    factors = matrix.sum(axis=1) / totals
    if not np.allclose(repeated * factors[:, None], matrix, rtol=0, atol=_ROUNDING):
        return None
    return _Filter(kernel, stride, before, (size - 1) * stride + len(kernel) - before - new, factors)
