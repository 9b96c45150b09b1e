"""Small graphs, each under the rule that it needs first. None stands for graphs that are Caffe layers as they are."""

from typing import Any, NamedTuple

import numpy as np

from tests.support.graphs import build, noise

IMAGE = (2, 4, 6, 8)


class Case(NamedTuple):
    rule: str | None
    function: Any
    shapes: tuple
    layers: str | None
    """The layer types that it must become, where the count matters."""

    def model(self):
        return build(self.function, **{f"x{index}": shape for index, shape in enumerate(self.shapes)})


CASES = []


def case(rule, function, *shapes, layers=None):
    CASES.append(Case(rule, function, shapes or (IMAGE,), layers))


def one(op_type, *constants, **attributes):
    """One operator, of all the inputs and then the constants."""
    return lambda op, *inputs: op.apply(op_type, *inputs, *constants, **attributes)


def floats(*numbers):
    return np.array(numbers, np.float32)


def positive(*shape):
    return np.abs(noise(*shape)) + np.float32(0.1)


# What PyTorch's exporter writes.
case("erf_as_tanh", one("Erf"))
case("gather_nd_as_gather", one("GatherND", np.array([[1], [0], [-1]])))
case("gather_nd_as_gather", one("GatherND", np.array([[[1, 3, 0], [0, -2, 5]], [[1, 1, 1], [0, 0, 2]]])))
case("gather_nd_as_gather", one("GatherND", np.array([[[3, 5], [0, 1]], [[2, 2], [-1, 0]]]), batch_dims=1))
for indices in (np.broadcast_to([[3], [-4]], (2, 2, 3)), np.array([[[3, 0], [1, -2]]])):
    case("gather_elements_as_gather", one("GatherElements", indices, axis=1), (2, 4, 3))
    case(
        "scatter_elements_as_gather",
        lambda op, x, new, indices=indices: op.ScatterElements(x, indices, new, axis=-2),
        (2, 4, 3),
        indices.shape,
    )
case("fold_as_deconvolution", one("Col2Im", [4, 6], [2, 2], strides=[2, 2]), (2, 12, 6))
case(
    "fold_as_deconvolution",
    one("Col2Im", [7, 6], [3, 2], strides=[2, 3], pads=[1, 0, 1, 2], dilations=[1, 2]),
    (1, 12, 8),
)
case(None, lambda op, x: op.several("TopK", 2, x, [3], axis=2)[0], layers="ArgMax")
case("smallest_as_largest", lambda op, x: op.several("TopK", 2, x, [2], largest=0)[0])

# Layers as they are.
for op_type, layer in {"Relu": "ReLU", "Sigmoid": "Sigmoid", "Tanh": "TanH", "Abs": "AbsVal", "Exp": "Exp"}.items():
    case(None, one(op_type), layers=layer)
case(None, one("Softplus"), layers="BNLL")
case(None, one("LeakyRelu"), layers="ReLU")
case(None, one("Elu", alpha=0.3), layers="ELU")
case(None, one("PRelu", noise(4, 1, 1)), layers="PReLU")
case(None, lambda op, x: op.Log(op.Add(op.Relu(x), 1e-10)), layers="ReLU Power Log")
case(None, lambda op, x: op.Pow(op.Add(op.Mul(x, 2), 1), 3), layers="Power")
case(None, lambda op, x: op.Neg(op.Add(op.Mul(x, 2), 1)), (), layers="Power")
case(None, lambda op, x: op.Mul(op.Add(x, 2), 3), (5,), layers="Power Power")
case(None, lambda op, x: op.Reciprocal(op.Sqrt(op.Exp(x))), layers="Exp Power")
case(None, lambda op, x: op.Sub(1, x), layers="Power")
case(None, lambda op, x: op.Mul(x, x), layers="Eltwise")
case(None, one("Sub"), IMAGE, IMAGE, layers="Eltwise")
case(None, one("Max"), IMAGE, IMAGE, IMAGE, layers="Eltwise")
case(None, lambda op, x: op.Add(op.Mul(x, noise(4, 1, 1)), noise(1, 4, 1, 1)), layers="Scale")
case(None, one("Add", noise(4, 1, 1)), layers="Scale")
case(None, one("Add", noise(8)), layers="Scale")
case(None, one("Mul", noise(2, 1, 6, 1)), layers="Scale")
case(None, one("Mul"), (2, 4, 1, 1), IMAGE, layers="Flatten Scale")
case("broadcast_for_eltwise", one("Add"), IMAGE, (6, 8), layers="Power Scale Eltwise")
case(None, one("Mul"), IMAGE, (1, 1), layers="Reshape Scale")
case(None, one("Conv", noise(6, 2, 3, 2), noise(6), group=2, pads=(2, 0, 2, 0), dilations=(2, 1)), layers="Convolution")
case(None, one("Conv", noise(3, 4, 3), strides=(2,), pads=(1, 1)), (2, 4, 9), layers="Convolution")
case(None, one("Conv", noise(3, 2, 1, 2, 3), pads=(0, 1, 1) * 2), (1, 2, 3, 4, 5), layers="Convolution")
case(None, one("ConvTranspose", noise(4, 3, 4, 4), noise(6), group=2, strides=(2, 2)), layers="Deconvolution")
case(None, one("MaxPool", kernel_shape=(3, 3), strides=(2, 2), pads=(0, 0, 1, 1)), layers="Pooling")
case(None, one("AveragePool", kernel_shape=(3, 3), strides=(2, 2), pads=(0, 0, 1, 1)), layers="Pooling")
case(None, one("GlobalAveragePool"), layers="Pooling")
case(None, one("Gemm", noise(5, 5), noise(5)), (2, 5), layers="InnerProduct")
case(None, lambda op, x: op.Add(op.MatMul(x, noise(8, 3)), noise(3)), layers="InnerProduct")
case("multiply_by_constant_matrix", one("MatMul", noise(8, 3)), (8,), layers="Reshape InnerProduct Reshape")
case(None, one("BatchNormalization", noise(4), positive(4), -positive(4), positive(4)), layers="BatchNorm Scale")
case(None, one("LRN", size=3, alpha=0.1), layers="LRN")
case("lrn_without_k", one("LRN", size=3, alpha=0.1, bias=2.0), layers="LRN Power")
case(None, one("Softmax"), layers="Softmax")
case("compute_constants", one("Concat", noise(2, 1, 6, 8), np.ones(IMAGE, "f"), axis=1))
case(None, lambda op, x: op.several("Split", 2, x, [1, 7], axis=-1), layers="Slice Split Split")
case(None, one("Reshape", []), (1, 1), layers="Reshape")
case(None, lambda op, x: op.Gather(noise(4, 3), op.ArgMax(x, axis=1, select_last_index=1)))
case(None, lambda op, x: op.Gather(noise(20, 3), op.cast(op.Abs(x), np.int32)))

# Convolution.
case("pad_conv_kernel", one("Conv", noise(3, 4, 3, 3), strides=(2, 2), pads=(0, 0, 1, 1)), layers="Convolution")
case("pad_conv_kernel", one("Conv", noise(3, 4, 2, 2), auto_pad="SAME_LOWER"), layers="Convolution")
case("pad_conv_kernel", one("Conv", noise(3, 4, 2), pads=(0, 1)), (2, 4, 9), layers="Convolution")
case(
    "pad_conv_evenly",
    one("Conv", noise(3, 16, 3, 3), noise(3), strides=(2, 2), pads=(0, 0, 1, 1)),
    (2, 16, 6, 8),
    layers="Convolution Convolution",
)
case("pad_conv_evenly", one("Conv", noise(3, 4, 3, 3), strides=(2, 2), pads=(1, 1, 0, 0)), layers="Convolution")
case("pad_conv_evenly", one("Conv", noise(3, 4, 2, 2), dilations=(3, 2), pads=(1, 2, 2, 0)))
upsampling = {"strides": (2, 2), "output_padding": (1, 1)}
case("pad_deconv_kernel", one("ConvTranspose", noise(4, 3, 3, 3), noise(3), **upsampling), layers="Deconvolution")
case("pad_deconv_kernel", one("ConvTranspose", noise(4, 3, 3, 3), strides=(2, 2), auto_pad="SAME_UPPER"))
case("pad_deconv_kernel", one("ConvTranspose", noise(4, 3, 3, 3), strides=(2, 2), auto_pad="SAME_LOWER"))
case("crop_deconv", one("ConvTranspose", noise(4, 16, 3, 3), pads=(1, 1, 1, 1), **upsampling))

# Pooling.
halving = {"kernel_shape": (3, 3), "strides": (2, 2)}
case("pool_as_caffe_rounds", one("MaxPool", pads=(1, 1, 1, 1), **halving), layers="Pooling Convolution")
case("pool_as_caffe_rounds", one("AveragePool", kernel_shape=(3, 3), pads=(1, 1, 1, 1)), layers="Pooling Scale")
case("pool_as_caffe_rounds", one("MaxPool", kernel_shape=(1, 1), strides=(2, 2)))
case(
    "fold_padding_into_average",
    lambda op, x: op.AveragePool(op.Pad(x, [0, 0, 1, 1] * 2), pads=(0, 0, 1, 1), **halving),
    layers="Pooling",
)
case("pool_as_images", one("MaxPool", kernel_shape=(2,), strides=(2,)), (2, 4, 8), layers="Reshape Pooling Reshape")
case("pool_as_images", one("AveragePool", kernel_shape=(2, 3, 2), pads=(1, 1, 0, 0, 1, 1)), (1, 2, 3, 4, 5))
case("max_pool_by_taps", one("MaxPool", dilations=(2, 3), pads=(2, 1, 1, 2), **halving))
case("average_pool_as_matrices", one("AveragePool", kernel_shape=(3, 3), pads=(1, 0, 2, 1)))

# Activations.
case("clip_as_max_and_min", one("Clip", 0, 6), layers="Power Power Eltwise Power ReLU")
case("clip_as_max_and_min", one("Clip", -1, 0.5))
case("clip_as_max_and_min", one("Clip", 1, -1))
case("clip_as_max_and_min", one("Clip", 0), layers="ReLU")
case("clip_as_max_and_min", one("Clip", None, 1))
case("clip_as_max_and_min", one("Clip"), IMAGE, ())
case("hard_sigmoid_as_clip", one("HardSigmoid"), layers="Power Power Eltwise Power ReLU")
case("hard_swish_as_product", one("HardSwish"))
case("mish_as_product", one("Mish"), layers="BNLL TanH Eltwise")
case("selu_as_elu", one("Selu"), layers="ELU Power")
case("celu_as_elu", one("Celu", alpha=0.7))
case("softsign_as_quotient", one("Softsign"), layers="AbsVal Power Eltwise")
case("prelu_as_relus", one("PRelu", noise(4, 6, 8)))
case("prelu_as_relus", one("PRelu", noise(2, 1, 1, 1)), (1, 2, 3, 4, 5))
case("thresholded_relu_as_product", one("ThresholdedRelu"))
case("sign_as_thresholds", lambda op, x: op.Sign(op.Sub(op.Relu(x), op.Relu(op.Sub(-1, x)))))
case("power_of_constant_as_exp", lambda op, x: op.Pow(np.float32(10), x), layers="Power Exp")

# Arithmetic.
case("subtract_as_add", lambda op, x: op.Sub(noise(4, 1, 1), x))
case("subtract_as_add", one("Sub", 3), layers="Power")
case("divide_as_multiply", one("Div", positive(8)), layers="Scale")
case("divide_as_multiply", lambda op, x, y: op.Div(x, op.Exp(y)), (2, 4, 1, 1), IMAGE)
case("sum_as_adds", one("Sum", noise(8)), IMAGE, (4, 1, 1))
case("mean_as_sum", one("Mean"), IMAGE, IMAGE, IMAGE, layers="Eltwise Power")
case("min_as_max", one("Min"), IMAGE, IMAGE)
case("max_as_relu", lambda op, x: op.Max(0, x), layers="ReLU")
case("broadcast_for_max", one("Max", noise(3, 1, 1, 1, 8)), IMAGE, (6, 1))
case("broadcast_by_tiling", one("Mul"), IMAGE, (2, 1, 6, 8), layers="Concat Eltwise")
case("broadcast_by_tiling", one("Add"), (2, 1, 6, 1), (4, 1, 8))
case("broadcast_by_tiling", one("Add", noise(*IMAGE)), (8,))
case("broadcast_by_tiling", one("Mul", floats([2])), (3,))

# Conditions.
case("compare_with_zero", one("Greater"), IMAGE, (8,))
case("less_as_greater", lambda op, x: op.cast(op.Less(x, 1), np.float32))
case("at_least_as_not_less", lambda op, x: op.GreaterOrEqual(op.Relu(x), 0))
case("at_most_as_not_greater", lambda op, x: op.LessOrEqual(op.Relu(x), 0))
case("equal_as_no_distance", lambda op, x: op.Equal(op.MaxPool(x, kernel_shape=(3, 3), pads=[1] * 4), x))
case("and_as_product", lambda op, x: op.And(op.Greater(x, 0), op.Less(x, 1)))
case("or_as_sum", lambda op, x: op.Or(op.Greater(x, 0), np.tri(6, 8, dtype=bool)))
case("where_as_extremes", lambda op, x: op.Where(op.Greater(x, 1), 0, x))
case("where_as_extremes", lambda op, x: op.Where(op.Less(x, 1), x, np.float32(0)))
case("where_as_extremes", lambda op, x: op.Where(np.tri(6, 8, dtype=bool), x, 0))
case("where_as_extremes", lambda op, x: op.Where(op.Greater(x, 0), np.float32(1), np.float32(0)))
case("not_as_threshold", lambda op, x: op.Not(op.Greater(x, 1)), layers="Threshold Power Threshold")
case("where_as_extremes", lambda op, x: op.Where(op.Greater(x, 0), x, op.Exp(op.Mul(x, 100))))
case("where_as_extremes", lambda op, x: op.Softmax(op.Where(np.tri(6, 8, dtype=bool), x, -np.inf)))
case("where_as_extremes", lambda op, x: op.Where(op.Greater(x, 0), np.float32(2), noise(3, 1)), (8,))

# Matrices.
case("gemm_as_plain_product", one("Gemm", noise(5, 3), floats(2), alpha=0.5, beta=3.0), (2, 5), layers="InnerProduct")
case("gemm_as_plain_product", one("Gemm", noise(3, 5), noise(2, 3), transA=1, transB=1), (5, 2))
case("gemm_as_plain_product", one("Gemm", transB=1), (2, 5), (3, 5), (3,))
case("einsum_as_product", one("Einsum", equation="bci,bcj->bji"), (2, 3, 4), (2, 3, 5))
case("einsum_as_product", one("Einsum", noise(5, 4), equation="nchw,kc->nkhw"))
case("einsum_as_product", one("Einsum", equation="...hw, ...wa"), IMAGE, (2, 4, 8, 3))
case("einsum_as_product", one("Einsum", equation="bmhw,bnm->bhwn"), IMAGE, (2, 3, 4))
case("multiply_by_constant_matrix", lambda op, x: op.MatMul(noise(5, 6), x))
case("multiply_by_constant_matrix", lambda op, x: op.MatMul(noise(6), x))
case("multiply_by_constant_matrix", lambda op, x: op.MatMul(noise(5, 6), x), (6,))
case("multiply_by_constant_matrix", one("MatMul", noise(8)))
case("multiply_by_constant_matrix", one("MatMul", noise(1, 1, 8, 3)), (2, 8))
case("matmul_as_summed_products", one("MatMul"), IMAGE, (4, 8, 3))
case("matmul_as_summed_products", one("MatMul", noise(4, 8, 3)))
case("matmul_as_summed_products", one("MatMul"), (6,), IMAGE)
case("matmul_as_summed_products", one("MatMul"), IMAGE, (8,))

# Reductions and normalisation.
for kind in ("Max", "Min", "Mean", "Sum", "Prod", "L1", "L2", "SumSquare", "LogSumExp"):
    case("reduce_by_pooling", one(f"Reduce{kind}", [1, -1], keepdims=0))
case("reduce_by_pooling", lambda op, x: op.ReduceLogSum(op.Exp(x), [0]))
case("reduce_by_pooling", one("ReduceMax", keepdims=0))
case("reduce_by_pooling", one("ReduceMean", [2]), layers="Pooling")
case("reduce_by_pooling", one("ReduceSum", [2, 3]), layers="Pooling Power")
case("global_pool_as_reduction", one("GlobalMaxPool"), (2, 4, 8))
case("log_softmax_by_reductions", lambda op, x: op.LogSoftmax(op.Mul(x, 100), axis=1))
case("arg_max_from_the_end", lambda op, x: op.ArgMax(op.Relu(op.Sub(x, 2)), axis=1, keepdims=0))
case("arg_max_from_the_end", lambda op, x: op.ArgMin(op.Relu(x), axis=-1), (3, 40))
case("arg_max_from_the_end", lambda op, x: op.ArgMin(op.Relu(x), select_last_index=1))
case(
    "batch_norm_as_arithmetic",
    lambda op, x: op.several("BatchNormalization", 3, x, *noise(4, 4), training_mode=1)[0],
)
case("batch_norm_as_arithmetic", one("BatchNormalization", noise(4), noise(4), positive(4)), IMAGE, (4,))
case("instance_norm_as_arithmetic", one("InstanceNormalization", noise(4), positive(4), epsilon=0.5))
case("instance_norm_as_arithmetic", one("InstanceNormalization", noise(4), positive(4)), (2, 4, 9))
case("layer_norm_as_arithmetic", one("LayerNormalization", noise(8), positive(8), epsilon=0.5))
case("layer_norm_as_arithmetic", one("LayerNormalization", noise(6, 8), axis=2))
case("lp_norm_as_quotient", lambda op, x: op.LpNormalization(op.Relu(x), axis=1))
case("lp_norm_as_quotient", one("LpNormalization", p=1), (2, 5))

# Selection.
case("slice_axis_by_axis", one("Slice", [1, 0], [99, 99], [2, 3], [2, 2]))
case("slice_axis_by_axis", one("Slice", [-1], [-99], [1], [-1]), layers="Slice Concat")
case("slice_axis_by_axis", one("Slice", [-2], [0], [1], [-2]), (2, 50, 3))
case("slice_axis_by_axis", one("Slice", [0, 1], [1, 50], [0, 1], [1, 3]), (2, 50, 3))
case(
    "slices_as_split",
    lambda op, x: [op.Slice(x, [a], [b], [3]) for a, b in ((4, 8), (0, 4))],
    layers="Slice Split Split",
)
case("slices_as_split", lambda op, x: [op.Slice(x, [a], [b], [3]) for a, b in ((1, 5), (3, 7), (6, 8))])
case("gather_by_slicing", one("Gather", [2, 1, 0], axis=1))
case("gather_by_slicing", one("Gather", -1, axis=2))
case("gather_by_slicing", one("Gather", [[0, 0], [1, -1]]))
case("gather_by_slicing", one("Gather", np.arange(40) * 7 % 40, axis=1), (2, 40, 3, 3), layers="Convolution")
case("pad_by_copying", one("Pad", [0, 0, 1, 2, 0, 0, 0, 2]), layers="Convolution")
case("pad_by_copying", one("Pad", [0, 2, 0, 0, 0, 1, 0, 0]))
case("pad_by_copying", one("Pad", [1, -1, -2, 2], 1.5, [-1, 2]))
case("pad_by_copying", one("Pad", [0, 0, 3, 1, 0, 0, 2, 0], mode="reflect"))
case("pad_by_copying", one("Pad", [1, 0, 3, 1, 0, 0, 2, 0], mode="edge"))
case("tile_axis_by_axis", one("Tile", [1, 2, 1, 3]), layers="Concat Concat")
case("tile_axis_by_axis", one("Expand", [2, 1, 5]), (3, 1))
case("cumulative_sum_as_matrix", one("CumSum", np.int64(2)))
case("cumulative_sum_as_matrix", one("CumSum", np.int64(-1), exclusive=1, reverse=1))


def gated(op, x, gate):
    return op.Mul(op.Expand(gate, IMAGE), x)


case("broadcast_without_expanding", gated, IMAGE, (2, 4, 1, 1), layers="Flatten Scale")
case("broadcast_without_expanding", lambda op, x, norm: op.Div(x, op.Expand(norm, IMAGE)), IMAGE, (2, 1, 6, 8))


def assign(*grid):
    cells = np.stack(np.meshgrid(*grid, indexing="ij"), axis=-1)
    return lambda op, x, new: op.ScatterND(x, cells, new)


case("scatter_by_slicing", assign(range(2), range(4), range(6), [2, 3]), IMAGE, (2, 4, 6, 2))
case("scatter_by_slicing", assign([-1], [3, 0], range(1, 5)), IMAGE, (1, 2, 4, 8))


def shuffle_channels(op, x):
    return op.Reshape(op.Transpose(op.Reshape(x, [2, 2, 2, 6, 8]), perm=(0, 2, 1, 3, 4)), IMAGE)


def shuffle_pixels(op, x):
    return op.Reshape(op.Transpose(op.Reshape(x, [2, 1, 2, 2, 6, 8]), perm=(0, 1, 4, 2, 5, 3)), [2, 1, 12, 16])


# Transposition.
case("transpose_by_swaps", shuffle_channels, layers="Reshape Slice Reshape Reshape Concat Reshape")
case("transpose_by_swaps", one("Transpose", perm=(3, 1, 0, 2)))
case("transpose_by_swaps", one("Transpose", perm=(0, 2, 3, 1)), (2, 9, 4, 5), layers="Reshape Deconvolution Reshape")
case("transpose_by_swaps", one("Transpose", perm=(0, 2, 1, 3)), (2, 11, 9, 3), layers="Reshape Convolution")
case("transpose_by_swaps", one("Transpose", perm=(0, 2, 1, 3)), (2, 9, 11, 3))
case("pixel_shuffle_as_depth_to_space", shuffle_pixels, layers="Deconvolution")
case("depth_to_space_as_deconv", one("DepthToSpace", blocksize=2), (2, 12, 3, 4), layers="Deconvolution")
case("depth_to_space_as_deconv", one("DepthToSpace", blocksize=3), (2, 72, 3, 4))
case("depth_to_space_as_deconv", one("DepthToSpace", blocksize=2, mode="CRD"), (2, 12, 3, 4), layers="Deconvolution")
case("space_to_depth_as_conv", one("SpaceToDepth", blocksize=2), layers="Convolution")
case("space_to_depth_as_conv", one("SpaceToDepth", blocksize=2), (2, 20, 4, 6))


def resize(scales, mode="linear", coordinates="half_pixel", **more):
    return one("Resize", None, floats(*scales), mode=mode, coordinate_transformation_mode=coordinates, **more)


# Resizing.
RESIZE = "resize_as_deconv_or_matrices"
case(RESIZE, resize((1, 1, 2, 3), "nearest", "asymmetric", nearest_mode="floor"), layers="Deconvolution")
case(RESIZE, resize((1, 1, 2, 2)), layers="Deconvolution Reshape Scale Reshape")
case(RESIZE, resize((1, 1, 4, 3), coordinates="asymmetric"), layers="Deconvolution Reshape Scale Reshape")
case(RESIZE, resize((1, 1, 2, 2), coordinates="align_corners"), layers="Reshape Convolution Reshape InnerProduct")
case(RESIZE, resize((1, 1, 0.5, 0.4), antialias=1))
case(RESIZE, resize((1, 1, 1.7, 2), "cubic"))
case(RESIZE, resize((1, 1, 1.1, 2), "nearest", nearest_mode="floor"))
case(RESIZE, resize((1, 1, 5, 7)), (2, 4, 1, 1), layers="Concat Concat")
case(RESIZE, resize((1, 1, 2), "nearest"), (2, 4, 30))
case(RESIZE, resize((1, 1, 2, 1.5, 0.5)), (1, 2, 3, 4, 6))
case(RESIZE, one("Resize", None, None, [5, 9], axes=(3, 2), mode="linear"))


def recurrent(op_type, gates, results, directions=1, **attributes):
    weights = [noise(directions, 3 * gates, size) / 4 for size in (5, 3)]

    def function(op, x, *states):
        bias = noise(directions, 6 * gates) / 4
        return list(op.several(op_type, results, x, *weights, bias, None, *states, hidden_size=3, **attributes))

    return function


# Recurrence.
case("unroll_recurrence", recurrent("LSTM", 4, 3), (4, 2, 5))
case("unroll_recurrence", recurrent("LSTM", 4, 3, 2, direction="bidirectional"), (4, 2, 5), (2, 2, 3), (2, 2, 3))
case("unroll_recurrence", recurrent("GRU", 3, 2, direction="reverse"), (4, 2, 5))
case("unroll_recurrence", recurrent("GRU", 3, 2, linear_before_reset=1), (1, 2, 5), (1, 2, 3))
hard_gates = {"activations": ("HardSigmoid", "Tanh"), "activation_alpha": (0.3,), "activation_beta": (0.5,)}
case("unroll_recurrence", recurrent("GRU", 3, 1, **hard_gates), (4, 2, 5))
case("unroll_recurrence", recurrent("RNN", 1, 2), (4, 2, 5))


def convolved(op, x):
    return op.Conv(x, noise(4, 4, 3, 3), noise(4), pads=(1, 1, 1, 1))


def two_relu6(op, x):
    return op.Clip(convolved(op, op.Clip(convolved(op, x), 0, 6)), 0, 6)


case("tile_as_concat", one("Tile", [1, 1, 1, 300]), layers="Concat Concat Concat")
case("scale_along_channels", lambda op, x: op.Mul(op.Add(convolved(op, x), 1), noise(4)), (2, 4, 6, 4))
case("fill_dilated_kernel", one("ConvTranspose", noise(4, 3, 2, 2), dilations=(2, 3)), layers="Deconvolution")
case("negate_kernel", lambda op, x: op.Neg(convolved(op, x)), layers="Convolution")
case("share_filled_blobs", two_relu6, layers="Convolution Power Eltwise Power ReLU Convolution Eltwise Power ReLU")
