"""One operator at a time, in each of its forms. `scripts/record_caffe2_outputs.py` runs them in real Caffe2."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from tests.formats.caffe2.nets import Net, noise

RECORDING = Path(__file__).with_name("recorded.npz")


class Case(NamedTuple):
    kind: str
    feeds: dict
    weights: dict
    arguments: dict
    written: list
    outputs: list

    def add_to(self, net):
        net.add(self.kind, " ".join([*self.feeds, *self.weights]), " ".join(self.written), **self.arguments)
        net.outputs += self.outputs
        return net.given(**self.weights)

    def net(self):
        return self.add_to(Net())


CASES = {}


def case(kind, *inputs, fed=1, results=1, unused=0, **arguments):
    """A tuple stands for noise of that shape. The first `fed` inputs are fed, and the others are in the init net."""
    name = "-".join([kind, *arguments])
    name += f"-{sum(other.rpartition('-')[0] == name for other in CASES)}"
    arrays = [(f"{name}/x{i}", noise(*x, seed=i) if isinstance(x, tuple) else x) for i, x in enumerate(inputs)]
    written = [f"{name}/y{index}" for index in range(results + unused)]
    CASES[name] = Case(kind, dict(arrays[:fed]), dict(arrays[fed:]), arguments, written, written[:results])


def floats(*values):
    return np.array(values, np.float32)


ROWS, BLOCK, IMAGE, NHWC_IMAGE = (2, 6), (2, 3, 4), (2, 4, 3, 4), (2, 3, 4, 4)
LARGER, NHWC_LARGER, NHWC = (1, 2, 6, 7), (1, 6, 7, 2), {"order": "NHWC"}
POSITIVE, SHARES, FLAGS = abs(noise(*ROWS)) + 0.1, np.tanh(noise(*ROWS)), noise(*ROWS) > 0
VARIANCE = floats(0.5, 2e-5, 3, 1)

# Elementwise
PLAIN = (
    "Abs Alias Atan Ceil Copy CopyFromCPUInput CopyCPUToGPU CopyGPUToCPU Cos Cosh Elu EnsureCPUOutput Erf Exp Floor "
    "FloatToHalf Gelu Glu HardSigmoid LeakyRelu Mish Negative Reciprocal Relu Selu Sigmoid Sign Sin Sinh Softplus "
    "Softsign Sqr StopGradient Swish Tan Tanh ThresholdedRelu"
)
for kind in PLAIN.split():
    case(kind, ROWS)
for kind in ("Log", "Sqrt", "Rsqrt"):
    case(kind, POSITIVE)
for kind in ("Acos", "Asin"):
    case(kind, SHARES)
for kind in ("Sum", "SumRelu", "Max", "Min", "Mean"):
    case(kind, ROWS, ROWS, ROWS, fed=2)
for kind in ("Add", "Sub", "Mul", "Div"):
    case(kind, BLOCK, (3, 1))
for kind in ("EQ", "NE", "LT", "LE", "GT", "GE"):
    case(kind, np.int32([[1, 2, 3], [3, 2, 1]]), np.int32([1, 2]), broadcast=1, axis=0)
for kind in ("And", "Or", "Xor"):
    case(kind, FLAGS, FLAGS[::-1].copy())
case("Not", FLAGS)
case("Where", FLAGS, ROWS, ROWS)
case("Div", np.int32([7, -7, 7, -7]), np.int32([2, 2, -2, -2]))
case("Mul", IMAGE, (4,), broadcast=1)
case("Mul", IMAGE, (4,), broadcast=1, axis=1)
case("Mul", IMAGE, (4, 3), broadcast=1, axis=1)
case("Mul", IMAGE, (2, 4), fed=2, broadcast=1, axis=0)
case("Mul", IMAGE, (1, 4, 1), broadcast=1, axis=0)
case("Mul", ROWS, (1, 1, 1), broadcast=1)
case("Sub", IMAGE, (4,), broadcast=1, axis_str="C")
case("Sub", NHWC_IMAGE, (4,), broadcast=1, axis_str="W", **NHWC)
case("Pow", POSITIVE, exponent=1.5)
case("Pow", POSITIVE, (2,), broadcast=1, axis=0)
case("WeightedSum", ROWS, (1,), ROWS, (1,))
case("Scale", ROWS, scale=0.25)
case("Clip", ROWS, min=-0.5, max=1.0)
case("Clip", ROWS, max=1.0)
case("ReluN", noise(*ROWS) * 5)
case("ReluN", ROWS, n=1.0)
for kind in ("LeakyRelu", "Elu", "ThresholdedRelu"):
    case(kind, ROWS, alpha=0.3)
case("Selu", ROWS, alpha=1.2, scale=2.0)
case("HardSigmoid", ROWS, alpha=0.4, beta=0.3)
case("Gelu", ROWS, fast_gelu=1)
case("Logit", SHARES, eps=0.01)
case("Glu", IMAGE, dim=1)
case("Cast", ROWS, to=2)
case("Cast", ROWS, to="bool")
case("Cast", np.uint8([[0, 7, 255]]), to=1)
case("HalfToFloat", noise(*ROWS).astype(np.float16))
case("AliasWithName", ROWS, name="other")
case("Dropout", ROWS, unused=1, ratio=0.5)
case("ConstantFill", ROWS, value=2.5, extra_shape=[2])
case("ConstantFill", ROWS, value=3)
case("ConstantFill", ROWS, value=3, dtype=2)
case("ConstantFill", np.int64([2, 3]), fed=0, value=1.5, input_as_shape=1)

# Layers
for order, image in (({}, IMAGE), (NHWC, NHWC_IMAGE)):
    case("PRelu", image, (4,), **order)
    case("PRelu", image, (1,), **order)
    case("AffineChannel", image, (4,), (4,), **order)
    case("SpatialBN", image, (4,), (4,), (4,), VARIANCE, is_test=1, **order)
    case("InstanceNorm", image, (4,), (4,), epsilon=0.1, **order)
    case("GroupNorm", image, (4,), (4,), group=2, is_test=1, **order)
    case("LRN", image, unused=1, size=3, alpha=0.5, beta=0.75, bias=2.0, **order)
    case("ChannelShuffle", image, group=2, kernel=1, **order)
    case("Concat", image, image, fed=2, results=1, unused=1, **order)
    case("Split", image, results=2, **order)
case("PRelu", ROWS, (6,))
case("SpatialBN", (2, 4, 3), (4,), (4,), (4,), VARIANCE, is_test=1, epsilon=1e-3)
case("LayerNorm", BLOCK, unused=2)
case("LayerNorm", BLOCK, (4,), (4,), unused=2, axis=-1, elementwise_affine=1, epsilon=0.1)
case("ElementwiseLinear", BLOCK, (12,), (12,))
for kind in ("Normalize", "NormalizeL1"):
    case(kind, BLOCK)
    case(kind, BLOCK, axis=1)
case("Normalize", floats([0, 0], [3, 4]))
case("Softmax", BLOCK)
case("Softmax", BLOCK, axis=-1)
case("Softmax", (2, 5, 1, 1))
case("FC", BLOCK, (5, 12), (5,))
case("FC", BLOCK, (5, 4), (5,), axis=2)
case("FC", IMAGE, (1, 1, 5, 12), (5,), axis=2, axis_w=3)
case("FCTransposed", BLOCK, (12, 5), (5,))
case("FCTransposed", BLOCK, (4, 5), (5,), axis=-1)
case("MatMul", ROWS, (6, 3))
case("MatMul", BLOCK, (5, 6), axis_a=2, trans_a=1, trans_b=1)
case("BatchMatMul", BLOCK, (2, 5, 4), fed=2, trans_b=1)
case("BatchMatMul", BLOCK, (3, 2), trans_a=1, broadcast=1)
case("BatchMatMul", (4,), (4,))
case("Gather", (5, 2), np.int32([[4, 0], [1, 1]]))
case("Gather", BLOCK, np.int64([3, 0]), axis=2)
case("BatchGather", BLOCK, np.int64([2, 0]))
for kind in ("SparseLengthsSum", "SparseLengthsMean"):
    case(kind, (5, 3), np.int64([4, 0, 0, 2, 1]), np.int32([2, 0, 3]), fed=3)

# Windows
case("Conv", LARGER, (2, 2, 3, 3), (2,), kernel=3, stride=2, pad=1)
case("Conv", LARGER, (2, 1, 3, 2), kernel_h=3, kernel_w=2, dilation_h=1, dilation_w=2, group=2, stride_h=2, stride_w=1)
case("Conv", LARGER, (1, 2, 3, 3), kernel=3, pad_t=0, pad_l=1, pad_b=2, pad_r=3, stride_h=2)
case("Conv", LARGER, (1, 2, 3, 3), kernel=3, pad_t=1, pad_l=1)
case("Conv", LARGER, (1, 2, 3, 2), kernels=[3, 2], strides=[2, 2], legacy_pad=2)
case("Conv", LARGER, (1, 2, 1, 1), kernel=1, stride=2, legacy_pad=2)
case("Conv", NHWC_LARGER, (4, 3, 2, 1), (4,), kernels=[3, 2], stride=2, legacy_pad=1, group=2, **NHWC)
case("ConvRelu", LARGER, (2, 2, 3, 3), (2,), kernel=3)
case("Conv1D", (1, 2, 7), (3, 2, 3), kernels=[3], strides=[2], pads=[1, 2])
case("Conv2D", LARGER, (1, 2, 3, 3), kernel=3)
case("Conv3D", (1, 3, 4, 4, 2), (2, 2, 3, 3, 2), kernels=[2, 3, 3], pads=[1, 0, 0, 0, 1, 0], **NHWC)
case("ConvTranspose", (1, 2, 2, 3), (2, 1, 3, 3), (1,), kernel=3, stride=2, pad=1, adj=1, dilations=[1, 1])
case("ConvTranspose", (1, 2, 2, 3), (2, 1, 2, 3), kernels=[2, 3], strides=[2, 1], pads=[0, 1, 1, 0], group=2)
case("ConvTranspose", (1, 2, 3, 2), (2, 2, 2, 3), (3,), kernel=2, stride=2, legacy_pad=2, **NHWC)
for kind in ("MaxPool", "AveragePool"):
    case(kind, LARGER, kernel=3, stride=2, pad=1)
    case(kind, LARGER, kernel=3, stride=2, legacy_pad=2)
    case(kind, LARGER, kernel=3, stride=2, pad=0, legacy_pad=3)
    case(kind, LARGER, kernel=2, stride=2, pad=1, legacy_pad=3)
    case(kind, NHWC_LARGER, kernel_h=2, kernel_w=3, stride=2, **NHWC)
    case(kind, NHWC_LARGER, global_pooling=1, **NHWC)
    case(f"{kind}1D", (1, 2, 7), kernels=[3], strides=[2], pads=[1, 1])
    case(f"{kind}2D", LARGER, kernel=4)
    case(f"{kind}3D", (1, 1, 4, 4, 4), kernels=[2, 3, 3], strides=[2, 1, 1])
case("AveragePool", LARGER, kernel=3, stride=2, pad=1, count_include_pad=1)
case("AveragePool", LARGER, kernel=3, stride=2, pad=1, count_include_pad=1, legacy_pad=3)

# Images
SMALL, REGIONS = (1, 2, 3, 4), floats([0, 1, 2, 9, 11], [1, -3, 0.6, 5, 17], [1, 4, 4, 4.2, 4.4])
case("NHWC2NCHW", SMALL)
case("NCHW2NHWC", BLOCK)
for mode in ("reflect", "edge"):
    case("PadImage", SMALL, pad_t=1, pad_l=2, pad_b=0, pad_r=1, mode=mode)
case("PadImage", SMALL, pad=1, value=2.0, **NHWC)
case("PadImage", SMALL, pads=[-1, 0, 1, -2])
for kind in ("ResizeNearest", "UpsampleBilinear"):
    case(kind, SMALL, height_scale=2.0, width_scale=1.5)
    case(kind, SMALL, height_scale=1.7, width_scale=0.6)
    case(kind, SMALL, floats(1.5, 2))
case("ResizeNearest", SMALL, height_scale=2.0, width_scale=2.0, **NHWC)
POOLED = {"spatial_scale": 0.5, "pooled_h": 2, "pooled_w": 3}
case("RoIAlign", (2, 2, 6, 7), REGIONS, fed=2, **POOLED)
case("RoIAlign", (2, 6, 7, 2), REGIONS, fed=2, sampling_ratio=2, aligned=1, **POOLED, **NHWC)
case("RoIAlign", LARGER, REGIONS[:, 1:].copy(), fed=2, sampling_ratio=2, **POOLED)
case("RoIPool", (2, 2, 6, 7), REGIONS, fed=2, is_test=1, **POOLED)

# Arrays
case("Concat", ROWS, (2, 1), results=2, axis=-1)
case("Concat", ROWS, ROWS, results=2, axis=1, add_axis=1)
case("Concat", ROWS, ROWS, unused=1, add_axis=1)
case("DepthConcat", ROWS, ROWS, unused=1)
case("DepthSplit", ROWS, results=3)
case("Split", ROWS, results=2, axis=1, split=[2, 4])
case("Split", ROWS, np.int32([5, 1]), results=2, axis=-1)
case("Split", ROWS, results=2, axis=0, add_axis=1)
case("Reshape", BLOCK, results=2, shape=[0, -1, 2])
case("Reshape", BLOCK, np.int32([-1, 0]), unused=1)
case("ResizeLike", BLOCK, (4, 6))
case("Flatten", BLOCK)
case("Flatten", BLOCK, axis=2)
case("FlattenToVec", BLOCK)
case("PrependDim", (6, 2), dim_size=2)
case("MergeDim", BLOCK)
case("ExpandDims", ROWS, dims=[3, 1])
case("Squeeze", (2, 1, 3, 1), dims=[1, 3])
case("Transpose", BLOCK)
case("Transpose", BLOCK, axes=[1, 2, 0])
case("Shape", BLOCK)
case("Shape", BLOCK, axes=[2, 0])
case("Slice", BLOCK, starts=[0, 0, 1], ends=[-1, -1, -2])
case("Slice", BLOCK, np.int32([0, -3]), np.int32([2, -1]))
case("ScatterAssign", (4, 2), np.int32([3, 1]), (2, 2))
case("Tile", ROWS, tiles=2, axis=1)
case("Tile", ROWS, np.int32([3]), np.int32([0]))
case("Expand", (2, 1), np.int64([2, -1, 3]))

# Reductions
for kind in ("Sum", "Mean", "Max", "Min", "L1", "L2"):
    case(f"Reduce{kind}", BLOCK, axes=[0, 2], keepdims=0)
case("ReduceSum", BLOCK)
for kind in ("Sum", "Mean", "Max"):
    case(f"ReduceFront{kind}", BLOCK)
    case(f"ReduceBack{kind}", BLOCK, num_reduce_dim=2)
for kind in ("ArgMax", "ArgMin"):
    case(kind, floats([1, 3, 3, 1], [2, 0, 1, 0]))
    case(kind, BLOCK, axis=1, keepdims=0)
case("TopK", floats([1, 3, 3, 2], [2, 0, 1, 0]), results=2, k=3)
case("TopK", BLOCK, results=2, k=2, axis=1)
for kind in ("DotProduct", "SquaredL2Distance", "L1Distance", "CosineSimilarity"):
    case(kind, ROWS, ROWS, fed=2)


def all_together():
    """One net with every case side by side, and its feeds."""
    net = Net()
    for each in CASES.values():
        each.add_to(net)
    return net, {name: value for each in CASES.values() for name, value in each.feeds.items()}
