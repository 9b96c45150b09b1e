"""Uses of every op that has a lowering. Each is run with its sizes fixed, and with them open."""

from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tests.support.graphs import noise

raw, v1 = tf.raw_ops, tf.compat.v1
EVERY_AXIS = range(8)


class Case(NamedTuple):
    function: object
    arrays: tuple
    open_axes: object
    tolerance: float


CASES = {}


def case(name, function, *arrays, open_axes=EVERY_AXIS, tolerance=1e-5):
    """`open_axes` leaves out those whose size the lowering needs."""
    assert name not in CASES
    CASES[name] = Case(function, tuple(map(np.asarray, arrays)), open_axes, tolerance)


def whole(*shape, low=-20, high=20, kind=np.int32):
    return np.random.default_rng(shape).integers(low, high, shape).astype(kind)


def floats(*values):
    return np.array(values, np.float32)


def ints(*values):
    return np.array(values, np.int32)


def each(ops, keywords):
    """Applies every op to the same inputs."""
    return lambda *xs: [getattr(raw, op)(**dict(zip(keywords.split(), xs, strict=True))) for op in ops.split()]


X, IMAGE, VOLUME = noise(2, 3, 4), noise(2, 9, 8, 6), noise(2, 5, 7, 6, 3)
SPECIAL = floats(0, -0.0, 0.5, 1.5, 2.5, -0.5, -2.5, np.inf, -np.inf, np.nan)

# Elementwise
case("unary", each("Abs Atan Asinh Ceil Cos Cosh Erf Erfc Exp Expm1 Floor Inv Neg", "x"), X)
case("more_unary", each("Reciprocal Sigmoid Sin Sinh Square Tan Tanh", "x"), X)
case("bounded", each("Acos Asin Atanh Log1p", "x"), np.tanh(X / 4))
case("positive", each("Acosh Log Log1p Rsqrt Sqrt", "x"), 1 + np.abs(X))
case("tiny", each("Expm1 Log1p", "x"), X * 1e-9)
case("log1p_at_the_ends", each("Log1p", "x"), floats(-1, 0, 1, np.inf))
case("special", each("IsFinite IsInf IsNan Rint Round Sign", "x"), SPECIAL)
case("integer_unary", each("Abs Invert Neg Round Sign Square", "x"), whole(3, 4))
case("activations", each("Elu LeakyRelu Relu Relu6 Selu Softplus Softsign", "features"), X * 4)
case("leaky_relu", lambda x: [tf.nn.leaky_relu(x, alpha) for alpha in (0.1, 1.5, -1.0)], X)
case("softmax", lambda x: [tf.nn.softmax(x), tf.nn.log_softmax(x), tf.nn.softmax(x, 1)], X)
for kind, (a, b) in {"float": (X, noise(3, 1)), "int": (whole(2, 3, 4), whole(3, 1) | 1)}.items():
    for name in [
        "Add",
        "AddV2",
        "Div",
        "FloorDiv",
        "FloorMod",
        "Maximum",
        "Minimum",
        "Mod",
        "Mul",
        "SquaredDifference",
        "Sub",
        "TruncateDiv",
        "TruncateMod",
    ]:
        case(f"{name}_{kind}", each(name, "x y"), a, b)
    case(f"compare_{kind}", each("Equal Greater GreaterEqual Less LessEqual NotEqual", "x y"), a.round(), b.round())
case("large_integers", each("Div FloorDiv FloorMod Mod", "x y"), np.array([2**60 + 1, -(2**60) - 3]), np.array([7, 5]))
case("RealDiv", each("RealDiv", "x y"), X, noise(4))
case("Pow", each("Pow", "x y"), np.abs(X), noise(4))
case("Pow_int", lambda x: x**3, whole(3, 4))
case("zero_safe", each("DivNoNan MulNoNan Xdivy Xlogy", "x y"), floats(0, 0, 2, 3), floats(0, 2, 0, 5))
case("Atan2", each("Atan2", "y x"), *np.meshgrid(floats(-2, -0.0, 0, 3), floats(-1, -0.0, 0, 5)))
case("bitwise", each("BitwiseAnd BitwiseOr BitwiseXor", "x y"), whole(3, 4), whole(4))
case("logical", lambda a, b: [a & b, a | b, ~a, tf.equal(a, b), tf.where(a, b, ~b)], X > 0, noise(3, 4) > 0)
case("unequal_shapes", lambda x: raw.Equal(x=x, y=X[0, :, :3], incompatible_shape_error=False), X, open_axes=[0])
case("AddN", lambda x, n: [tf.add_n([x, x * 2, x * x]), tf.add_n([n, n, n])], X, whole(3))
case("BiasAdd", lambda x: [tf.nn.bias_add(x, noise(4)), tf.nn.bias_add(x, noise(3), "NCW")], X)
case("BiasAddV1", lambda x: raw.BiasAddV1(value=x, bias=noise(4)), X)
case("Cast", lambda x: [tf.cast(x, kind) for kind in ("int32", "int64", "bool", "float16", "float64")], X.round(1))
case("ClipByValue", lambda x: raw.ClipByValue(t=x, clip_value_min=-1.0, clip_value_max=2.0), X)
case("Select", lambda c, x: [v1.where(c, x, -x), v1.where(x > 0, x, x * 3)], [True, False], noise(2, 2, 2))
case("SelectV2", lambda c, x: tf.where(c, x, 7), [True, False], whole(2, 2, 2))
case("Bucketize", lambda x: raw.Bucketize(input=x, boundaries=[-1, 0, 2]), X.round())
case("copies", each("GuaranteeConst Identity PreventGradient Snapshot StopGradient", "input"), X)
case("DeepCopy", each("DeepCopy", "x"), X)
case("checks", lambda x: [raw.CheckNumerics(tensor=x, message=""), raw.CheckNumericsV2(tensor=x, message="")], X)
case("EnsureShape", lambda x: tf.ensure_shape(x, [2, None, 4]), X)
case("Print", lambda x: raw.Print(input=x, data=[x], first_n=0), X)
case("IdentityN", lambda x: tf.identity_n([x, x + 1, tf.as_string(x)])[:2], X)

# Along axes
for name, axes, keep in product(["Sum", "Mean", "Max", "Min", "Prod"], [[], -1, [2, 0]], [False, True]):
    reduce = partial(getattr(raw, name), axis=tf.constant(axes, tf.int32).numpy(), keep_dims=keep)
    case(f"{name}_{axes}_{keep}", lambda x, n, reduce=reduce: [reduce(input=x), reduce(input=n)], X, whole(2, 3, 2))
case("EuclideanNorm", lambda x: [tf.math.reduce_euclidean_norm(x, axes) for axes in (1, None)], X)
case(
    "any_all", lambda x: [f(x, axes) for f in (tf.reduce_any, tf.reduce_all) for axes in (-1, [0, 1], [], None)], X > -1
)
case("reduce_nothing", lambda x: [tf.reduce_any(x > 0, 0), tf.reduce_all(x > 0, 0), tf.reduce_sum(x, 0)], X[:0])
case("L2Loss", tf.nn.l2_loss, X)
case("arg_extremes", lambda x: [tf.argmax(x, -1), tf.argmin(x, 1, tf.int32), tf.argmax(x > 0, 0)], X.round())
case("TopKV2", lambda x, k: [*tf.math.top_k(x, 2), *tf.math.top_k(x, k)], X.round(), np.int32(3))
case("Cumsum", lambda x: [tf.cumsum(x, -2, *flags) for flags in product([False, True], repeat=2)], X)
case("Unique", lambda x, n: [*tf.unique(x), *tf.unique(n, tf.int64)], noise(9).round() + 0, whole(12, low=-3, high=3))

for kind in ("uint8", "int16", "uint32"):
    case(
        f"along_{kind}",
        lambda x: [tf.reduce_sum(x, 1), tf.reduce_max(x, 0), tf.argmin(x, 1), tf.cumsum(x), *tf.math.top_k(x, 2)],
        whole(3, 9, low=0, high=255, kind=kind),
    )

# Matrix products
case("SparseMatMul", lambda x: raw.SparseMatMul(a=x, b=noise(5, 4), transpose_b=True, a_is_sparse=True), noise(3, 4))
case("MatMul_after_squeeze", lambda x: tf.raw_ops.MatMul(a=tf.squeeze(x), b=noise(3, 4)), noise(2, 1, 1, 3))
case(
    "MatMul",
    lambda a, b: [tf.matmul(a, b, True), tf.matmul(b, a, True), tf.matmul(a, a, False, True)],
    noise(3, 4),
    noise(3, 5),
)
case("MatMul_int", tf.matmul, whole(3, 4), whole(4, 5))
case("BatchMatMul", lambda a, b: raw.BatchMatMul(x=a, y=b, adj_y=True), X, noise(2, 5, 4))
case("BatchMatMulV2", lambda a, b: tf.matmul(a, b, adjoint_a=True), X, noise(6, 1, 3, 5))
case(
    "BatchMatMulV3",
    lambda a, b: tf.matmul(a, b, output_type=tf.int32),
    whole(2, 3, 4, kind=np.int8),
    whole(2, 4, 5, kind=np.int8),
)
case("tensordot", lambda x: tf.tensordot(x, noise(4, 5), 1), X)
for equation in [
    *("abc,cd->abd", "abc,cde->abde", "abcd,cde->abe", "aecd,abcd->acbe", "acbe,aecd->abcd", "...c,cd->...d"),
    *("a,a->", "a,b->ab", "ab,b->a", "ab,ab->ab", "ab,bc->c", "aa,ab->b", "abc->cb", "aa->a", "aB,BC->Ca"),
    "...ab,...bc->...ac",
]:
    sizes = dict(zip("abcdeBC", (2, 3, 4, 5, 6, 7, 8), strict=True))
    terms = equation.split("->")[0].replace("...", "ed", 1).replace("...", "d").split(",")
    terms = [term.replace("edc", "abc") for term in terms]
    arrays = [noise(*map(sizes.get, term)) for term in terms]
    case(f"Einsum_{equation}", lambda *xs, equation=equation: raw.Einsum(inputs=xs, equation=equation), *arrays)

# Shapes and rearranging
case(
    "shapes",
    lambda x: [raw.Shape(input=x), raw.Size(input=x, out_type=tf.int64), raw.Rank(input=x), *tf.shape_n([x, x[0]])],
    X,
)
case(
    "Reshape",
    lambda x: [
        tf.reshape(x, [-1, 6]),
        tf.reshape(x, [tf.shape(x)[2], -1]),
        tf.reshape(x, tf.reverse(tf.shape(x), [0])),
    ],
    X,
)
case("Reshape_empty", lambda x: [tf.reshape(x, [3, 0, 5]), tf.reshape(x, tf.reverse(tf.shape(x), [0]))], X[:0])
case("Reshape_scalar", lambda x: [tf.reshape(x, []), tf.reshape(x[0, 0], [1, 1])], noise(1, 1))
case("Squeeze", lambda x: [tf.squeeze(x, [-1]), tf.squeeze(x, [1, 3])], noise(2, 1, 3, 1))
case("Squeeze_all", lambda x: [tf.squeeze(x), tf.squeeze(x[0, 0, :, 0])], noise(1, 1, 3, 1), open_axes=())
case("ExpandDims", lambda x: [tf.expand_dims(x, axis) for axis in (0, -1, -2, [2])], X)
case("Transpose", lambda x: [tf.transpose(x), tf.transpose(x, raw.InvertPermutation(x=[1, 2, 0]))], X)
case("ConcatV2", lambda x: [tf.concat([x, x * 2, x[:, :0]], -2), tf.concat([x[:0], x[:0]], 0)], X)
case("Concat", lambda x: raw.Concat(concat_dim=1, values=[x, -x]), X)
case("Pack", lambda x: [tf.stack([x, -x], axis) for axis in (0, -1, 2)] + [raw.Pack(values=[x])], X)
case("Fill", lambda x: [tf.fill(tf.shape(x), 3), tf.fill([2, 1], x[0, 0, 0]), tf.fill(tf.shape(x)[:0], True)], X)
case("filled_like", each("ZerosLike OnesLike", "x"), whole(2, 3))
case(
    "BroadcastTo",
    lambda x, y: tf.broadcast_to(y, tf.broadcast_dynamic_shape(tf.shape(x), tf.shape(y))),
    X[:, :1],
    noise(3, 1),
)
case("Tile", lambda x: [tf.tile(x, [1, 2, 3]), tf.tile(x, tf.shape(x)), tf.tile(x, [1, 0, 1])], X)
case(
    "Range",
    lambda x: [
        tf.range(tf.shape(x)[2]),
        tf.range(tf.shape(x)[1], -4, -2),
        tf.range(0.5, x[0, 0, 0] + 9, 0.75),
        tf.range(0),
    ],
    X,
)
case("LinSpace", lambda x: [raw.LinSpace(start=-1.0, stop=x[0, 0, 0], num=n) for n in (1, tf.shape(x)[2])], X)
case(
    "Pad",
    lambda x, p: [tf.pad(x, [[0, 0], [1, 2], [3, 0]]), tf.pad(x, p, constant_values=-2.0)],
    X,
    whole(3, 2, low=0, high=3),
    open_axes=(),
)
case("Pad_int", lambda x: tf.pad(x, [[0, 1], [tf.shape(x)[0], 0]]), whole(2, 3))
for mode, sides in product(["REFLECT", "SYMMETRIC"], [[[0, 0], [1, 1], [0, 1]], [[1, 0], [0, 2], [3, 2]]]):
    case(f"MirrorPad_{mode}_{sides}", partial(tf.pad, paddings=sides, mode=mode), X)
case("ReverseV2", lambda x: [tf.reverse(x, axes) for axes in ([-1], [0, 1], tf.constant([], tf.int32))], X)
case("Reverse", lambda x: raw.Reverse(tensor=x, dims=[True, False, True]), X)
case("ReverseSequence", lambda x, n: tf.reverse_sequence(x, n, seq_axis=2, batch_axis=1), X, ints(0, 4, 2))
case("Roll", lambda x, n: [tf.roll(x, [-1, 9], [1, -1]), tf.roll(x, 2, 0), tf.roll(x, n, 2)], X, np.int32(-5))

# Slices
INDICES = np.s_[
    1, -1, 1:, :-1, ::-1, ::2, -2::-2, 9:, -9::-1, 9:-9:-1, 2:0, None, (..., -1), (..., None, slice(1, 3)),
    (None, 0, ..., None, slice(None, None, -3)), (0, 1, 2), (slice(None), -2, None),
]  # fmt: skip
for index in INDICES:
    case(f"StridedSlice_{index}", lambda x, index=index: x[index], X)
case(
    "StridedSlice_computed",
    lambda x, n: [x[n], x[:, n:], x[..., :n], x[:, :, n::-1], x[:, n * 9 :: -1], x[n, :, -n]],
    X,
    np.int32(-2),
)
case("Slice", lambda x: [tf.slice(x, [0, 1, 1], [-1, 2, -1]), tf.slice(x, [0, 0, 4], [2, 3, 0])], X)
case(
    "Slice_computed",
    lambda x, b, n: [tf.slice(x, b, n), tf.slice(x, b * 0, tf.shape(x) - 1)],
    X,
    ints(1, 0, 2),
    ints(1, -1, 2),
    open_axes=(),
)
case("Split", lambda x: [*tf.split(x, 2, -1), *raw.Split(axis=1, value=x, num_split=1), *tf.split(tf.shape(x), 3)], X)
case("SplitV", lambda x: [*tf.split(x, [1, -1, 0], -1), *tf.split(x, tf.stack([tf.shape(x)[0], -1]), 1)], X)
case("Unpack", lambda x: [*tf.unstack(x, 3, -2), *tf.unstack(tf.shape(x)), *tf.unstack(x[:1], 1)], X)

# Indexing
INDEX = whole(2, 3, 5, low=0, high=3)
case(
    "GatherV2",
    lambda x, i: [tf.gather(x, i, axis=-1), tf.gather(x, 1, axis=1), tf.gather(x, i[0, :0], axis=1)],
    X,
    INDEX,
)
case(
    "GatherV2_batch",
    lambda x, i: [tf.gather(x, i, axis=a, batch_dims=b) for a, b in ((1, 1), (2, 1), (2, 2), (2, -1))],
    X,
    INDEX,
)
case("Gather", lambda x, i: raw.Gather(params=x[0], indices=i), X, INDEX)
case("GatherNd", tf.gather_nd, X, whole(5, 2, low=0, high=2), open_axes=[0])
case("ScatterNd", lambda i, u: tf.scatter_nd(i, u, [4, 3]), [[2], [0], [2]], noise(3, 3), open_axes=[0])
case(
    "scatters",
    each("TensorScatterUpdate TensorScatterAdd TensorScatterMax TensorScatterMin", "tensor indices updates"),
    X,
    [[1, 2], [0, 0]],
    noise(2, 4),
    open_axes=[0],
)
case("UnsortedSegmentSum", lambda x, i: tf.math.unsorted_segment_sum(x, i, 4), X, ints([0, -1, 2], [2, 2, 0]))
case(
    "Where", lambda x: [tf.where(x > 0), tf.where(tf.round(x)), tf.boolean_mask(x, x[:, :, 0] > 0), tf.where(x > 99)], X
)
case(
    "OneHot",
    lambda i: [tf.one_hot(i, 3), tf.one_hot(i, 4, 5, -1, axis=0), tf.one_hot(i, 2, True, False, axis=1)],
    whole(2, 5, low=-2, high=5),
)
case("MatrixBandPart", lambda x: [tf.linalg.band_part(x, *band) for band in ((-1, 0), (0, -1), (1, 1), (0, 2))], X)

case("MatrixDiagV3", lambda x: [tf.linalg.diag(x, padding_value=2), tf.eye(tf.shape(x)[1])], X)

# Windows
KERNEL = noise(3, 2, 6, 5)
for padding, strides in product(["SAME", "VALID"], [(1, 1), (2, 2), (1, 3), (4, 3)]):
    window, tag = {"padding": padding, "strides": [1, *strides, 1]}, f"{padding}_{strides}"
    case(f"Conv2D_{tag}", partial(tf.nn.conv2d, filters=KERNEL, **window), IMAGE)
    case(f"MaxPool_{tag}", partial(tf.nn.max_pool2d, ksize=[3, 2], **window), IMAGE - 9)
    case(f"AvgPool_{tag}", partial(tf.nn.avg_pool2d, ksize=[3, 2], **window), IMAGE)
    case(f"patches_{tag}", partial(tf.image.extract_patches, sizes=[1, 3, 2, 1], rates=[1, 2, 1, 1], **window), IMAGE)
    case(
        f"deconv_{tag}",
        lambda x, w=window: tf.nn.conv2d_transpose(tf.nn.conv2d(x, KERNEL, **w), KERNEL, tf.shape(x), **w),
        IMAGE,
    )
SIDES = [[0, 0], [2, 0], [0, 1], [0, 0]]
case("Conv2D_explicit", lambda x: tf.nn.conv2d(x, KERNEL, 2, SIDES), IMAGE)
case("Conv2D_dilated", lambda x: [tf.nn.conv2d(x, KERNEL, step, "SAME", dilations=[2, 3]) for step in (1, 2)], IMAGE)
case("Conv2D_grouped", lambda x: tf.nn.conv2d(x, noise(3, 3, 2, 9), 1, "SAME"), IMAGE, open_axes=range(3))
case("Conv2D_fed_kernel", lambda x, w: tf.nn.conv2d(x, w, 1, "SAME"), IMAGE, KERNEL, open_axes=())
case("conv1d", lambda x: tf.nn.conv1d(x, noise(2, 4, 5), 2, "SAME"), X)
case("Conv3D", lambda x: tf.nn.conv3d(x, noise(2, 3, 4, 3, 5), [1, 1, 2, 3, 1], "SAME"), VOLUME)
case("depthwise", lambda x: tf.nn.depthwise_conv2d(x, noise(3, 2, 6, 2), [1, 2, 2, 1], "SAME"), IMAGE)
case("depthwise_fed_kernel", lambda x, w: tf.nn.depthwise_conv2d(x, w, [1] * 4, SIDES), IMAGE, KERNEL, open_axes=())
case(
    "deconv_doubling",
    lambda x: tf.nn.conv2d_transpose(
        x, noise(3, 1, 5, 6), [tf.shape(x)[0], tf.shape(x)[1] * 2, tf.shape(x)[2] * 2, 5], 2
    ),
    IMAGE,
)
case(
    "deconv_explicit",
    lambda x: tf.nn.conv2d_transpose(tf.nn.conv2d(x, KERNEL, 2, SIDES), KERNEL, tf.shape(x), 2, SIDES),
    IMAGE,
)
case("deconv_3d", lambda x: tf.nn.conv3d_transpose(x, noise(2, 3, 4, 5, 3), [2, 9, 14, 11, 5], 2), VOLUME)
case(
    "deconv_depthwise",
    lambda x: tf.nn.depthwise_conv2d_backprop_input([2, 17, 16, 3], noise(3, 3, 3, 2), x, [1, 2, 2, 1], "SAME"),
    IMAGE,
)
case("MaxPool_explicit", lambda x: tf.nn.max_pool2d(x, 3, 2, SIDES), IMAGE - 9)
case("maxout", lambda x: tf.nn.max_pool2d(x, [1, 1, 1, 2], [1, 1, 1, 2], "VALID"), IMAGE)
case("MaxPoolV2", lambda x: raw.MaxPoolV2(input=x, ksize=[1, 2, 3, 1], strides=[1, 2, 2, 1], padding="SAME"), IMAGE)
case("pool_3d", lambda x: [pool(x, [2, 3, 2], 2, "SAME") for pool in (tf.nn.max_pool3d, tf.nn.avg_pool3d)], VOLUME)
for padding in ("SAME", "VALID"):
    case(
        f"atrous_{padding}",
        partial(tf.nn.atrous_conv2d, filters=KERNEL, rate=3, padding=padding),
        IMAGE,
        open_axes=range(3),
    )
    case(
        f"atrous_1d_{padding}",
        partial(v1.nn.convolution, filter=noise(3, 6, 4), padding=padding, dilation_rate=[2]),
        IMAGE[0],
        open_axes=range(2),
    )
case(
    "atrous_depthwise",
    lambda x: tf.nn.depthwise_conv2d(x, KERNEL, [1] * 4, "SAME", dilations=[2, 3]),
    IMAGE,
    open_axes=range(3),
)
case(
    "atrous_pool", lambda x: tf.nn.pool(x, [2, 2], "MAX", dilations=[2, 3], padding="VALID"), IMAGE, open_axes=range(3)
)
case("SpaceToBatchND", lambda x: tf.space_to_batch(x, [2, 3], [[1, 0], [3, 1]]), IMAGE)
case("BatchToSpaceND", lambda x: tf.batch_to_space(x, [2], [[1, 2]]), IMAGE)
case(
    "space_and_batch",
    lambda x: raw.BatchToSpace(
        input=raw.SpaceToBatch(input=x, paddings=[[0, 1], [2, 0]], block_size=2), crops=[[1, 0], [0, 3]], block_size=2
    ),
    IMAGE,
)
case("space_and_depth", lambda x: [tf.nn.space_to_depth(x, 2), tf.nn.depth_to_space(x, 2)], noise(2, 4, 6, 12))

case(
    "blocks_of_integers",
    lambda x: [tf.nn.space_to_depth(x, 2), tf.nn.depth_to_space(x > 0, 2)],
    whole(2, 4, 6, 12, high=2**31),
)
case(
    "MaxPoolWithArgmax",
    lambda x: [
        list(tf.nn.max_pool_with_argmax(x, [3, 2], 2, padding, include_batch_in_index=padding == "SAME"))
        for padding in ("SAME", "VALID")
    ],
    IMAGE.round(),
)
FUSED = {"paddings": [[0, 0], [1, 2], [2, 0], [0, 0]], "filter": KERNEL, "strides": [1, 2, 1, 1], "padding": "SAME"}
case("FusedPadConv2D", lambda x: raw.FusedPadConv2D(input=x, mode="REFLECT", **FUSED), IMAGE[:1])
case(
    "FusedResizeAndPadConv2D",
    lambda x: raw.FusedResizeAndPadConv2D(input=x, size=[13, 11], mode="SYMMETRIC", resize_align_corners=True, **FUSED),
    IMAGE[:1],
)

# Normalization
STATISTICS = {
    "scale": noise(6),
    "offset": noise(6, seed=1),
    "mean": noise(6, seed=2),
    "variance": noise(6, seed=3) ** 2,
}
for name, training in product(["FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"], [False, True]):
    norm = partial(getattr(raw, name), is_training=training, **STATISTICS)
    case(f"{name}_{training}", lambda x, norm=norm: [*norm(x=x)[:3], *norm(x=x, exponential_avg_factor=0.1)[:3]], IMAGE)
case("batch_norm_nchw", lambda x: raw.FusedBatchNormV3(x=x, data_format="NCHW", **STATISTICS)[0], noise(2, 6, 3, 4))
case(
    "batch_norm_3d",
    lambda x: raw.FusedBatchNormV3(x=x, data_format="NDHWC", is_training=False, **STATISTICS)[0],
    noise(2, 3, 4, 5, 6),
)
case(
    "batch_norm_half",
    lambda x: raw.FusedBatchNormV3(x=x, is_training=False, **STATISTICS)[0],
    IMAGE.astype(np.float16),
    tolerance=1e-3,
)
case("LRN", lambda x: [tf.nn.lrn(x), tf.nn.lrn(x, 1, 2.0, 0.3, 0.75)], IMAGE)

# Images
for flags, size in product([{}, {"align_corners": True}, {"half_pixel_centers": True}], [(18, 32), (21, 13), (6, 1)]):
    tag = f"{size}_{''.join(flags)}"
    case(f"bilinear_{tag}", lambda x, f=flags, s=size: raw.ResizeBilinear(images=x, size=s, **f), IMAGE)
    case(f"nearest_{tag}", lambda x, f=flags, s=size: raw.ResizeNearestNeighbor(images=x, size=s, **f), IMAGE)
    case(f"bicubic_{tag}", lambda x, f=flags, s=size: raw.ResizeBicubic(images=x, size=s, **f), IMAGE, open_axes=[0])
    if "half_pixel_centers" not in flags:
        case(f"area_{tag}", lambda x, f=flags, s=size: raw.ResizeArea(images=x, size=s, **f), IMAGE, open_axes=[0])
case(
    "upsampling",
    lambda x: [tf.image.resize(x, tf.shape(x)[1:3] * [2, 3], how) for how in ("nearest", "bilinear")],
    IMAGE,
)
case(
    "resize_bytes",
    lambda x: [tf.image.resize(x, (18, 16), how) for how in ("nearest", "bilinear")],
    whole(1, 9, 8, 3, low=0, kind=np.uint8),
)
case(
    "nearest_on_the_edge",
    lambda x: [v1.image.resize_nearest_neighbor(x, (n, n + 40)) for n in range(2, 62, 4)],
    noise(1, 26, 14, 1),
)
case("AdjustContrastv2", lambda x: tf.image.adjust_contrast(x, 1.7), IMAGE)
BOXES = floats([0.1, 0.2, 0.8, 0.9], [0, 0, 1, 1], [-0.3, 0.4, 0.6, 1.2], [0.9, 0.7, 0.2, 0.1])
for method, size in product(["bilinear", "nearest"], [(5, 3), (1, 4)]):
    crop = partial(tf.image.crop_and_resize, crop_size=size, method=method, extrapolation_value=-7)
    case(f"CropAndResize_{method}_{size}", crop, IMAGE, BOXES, ints(1, 0, 0, 1))
case("CropAndResize_none", partial(tf.image.crop_and_resize, crop_size=(2, 3)), IMAGE, BOXES[:0], ints(), open_axes=[0])
CORNERS = np.random.default_rng(0).uniform(0, 0.6, (2, 30, 1, 2)).astype(np.float32)
CROWD, SCORES = np.concatenate([CORNERS, CORNERS + 0.5], -1), noise(2, 30, 3)


def suppressions(boxes, scores):
    given = {"boxes": boxes, "scores": scores, "max_output_size": 9, "iou_threshold": 0.3}
    padded = {"score_threshold": 1.0, "pad_to_max_output_size": True}
    return [
        raw.NonMaxSuppression(**given),
        raw.NonMaxSuppressionV2(**given),
        raw.NonMaxSuppressionV3(**given, score_threshold=1.0),
        *raw.NonMaxSuppressionV4(**given, **padded),
        *raw.NonMaxSuppressionV5(**given, score_threshold=1.0, soft_nms_sigma=0.0),
    ]


case("NonMaxSuppression", suppressions, CROWD[0, :, 0], SCORES[0, :, 0], open_axes=[0])
case("NonMaxSuppression_ties", suppressions, CROWD[0, :, 0], SCORES[0, :, 0].round(), open_axes=[0])
case("NonMaxSuppression_none", suppressions, CROWD[0, :0, 0], SCORES[0, :0, 0], open_axes=[0])
for most, pad in [(5, False), (200, False), (200, True)]:
    combined = partial(
        tf.image.combined_non_max_suppression,
        max_output_size_per_class=4,
        max_total_size=most,
        score_threshold=0.5,
        pad_per_class=pad,
        clip_boxes=pad,
    )
    case(
        f"CombinedNonMaxSuppression_{most}_{pad}",
        lambda b, s, f=combined: list(f(b, s)),
        CROWD,
        SCORES,
        open_axes=[0, 1],
    )

case(
    "CombinedNonMaxSuppression_own_boxes",
    lambda b, s: list(tf.image.combined_non_max_suppression(b, s, 4, 30, 0.3, 0.2)),
    np.concatenate([np.roll(CROWD, shift, 1) for shift in range(SCORES.shape[2])], 2),
    SCORES,
)
for name, scores in {"positive": np.abs(SCORES), "signed": SCORES - SCORES.mean(), "none": SCORES[:, :0]}.items():
    case(
        f"soft_NonMaxSuppression_{name}",
        lambda b, s: [
            tf.image.non_max_suppression_with_scores(b, s, most, 0.3, least, sigma)
            for most, least, sigma in [(5, 0.3, 0.5), (100, -np.inf, 0.1), (100, 0.2, 0.05), (3, 99.0, 1.0)]
        ],
        CROWD[0, : scores.shape[1], 0],
        scores[0, :, 0],
        open_axes=[0],
    )


def partitioned(x, parts):
    rows, places = (tf.dynamic_partition(each, parts, 4) for each in (x, tf.range(tf.size(parts))))
    negated = [-part for part in rows]
    return (
        rows,
        tf.dynamic_stitch(places + places[:1], rows + negated[:1]),
        raw.ParallelDynamicStitch(indices=places, data=negated),
    )


case("DynamicPartition", partitioned, noise(5, 3), ints(3, 0, 1, 0, 3))

# Quantization
for mode, kind in product(["MIN_COMBINED", "MIN_FIRST", "SCALED"], [tf.quint8, tf.qint8, tf.quint16]):
    stored = whole(3, 4, low=0, high=127) - 60 * (kind == tf.qint8)
    case(
        f"Dequantize_{mode}_{kind.name}",
        lambda x, m=mode, k=kind, s=stored: x * tf.quantization.dequantize(tf.constant(s, k), -1.3, 2.9, m),
        X,
    )
case(
    "Dequantize_by_axis",
    lambda x: (
        x
        * tf.quantization.dequantize(
            tf.constant(whole(3, 4), tf.qint8), floats(-1, -4, 0), floats(2, 1, 3), "SCALED", axis=0, narrow_range=True
        )
    ),
    X,
)
quantization = tf.quantization
case(
    "FakeQuantWithMinMaxArgs",
    lambda x: [
        quantization.fake_quant_with_min_max_args(x),
        quantization.fake_quant_with_min_max_args(x, 0.5, 3, 4, True),
    ],
    IMAGE,
)
case(
    "FakeQuantWithMinMaxVars",
    lambda x: [quantization.fake_quant_with_min_max_vars(x, *ends) for ends in ((-1.3, 2.9), (0.0, 0.0), (-3.0, -1.0))],
    IMAGE,
)
case(
    "FakeQuantPerChannel",
    lambda x: quantization.fake_quant_with_min_max_vars_per_channel(x, floats(-1, -2, 0, -3), floats(1, 5, 2, 0.5), 6),
    X,
)

for name, settings in product(
    ["QuantizeAndDequantizeV2", "QuantizeAndDequantizeV4"],
    [{}, {"signed_input": False, "num_bits": 4}, {"narrow_range": True, "round_mode": "HALF_UP"}],
):
    rounding = partial(getattr(raw, name), range_given=True, **settings)
    case(
        f"{name}_{settings}",
        lambda x, f=rounding: f(input=x, input_min=-3.0, input_max=2.0),
        X,
    )

# Sequences and sound
STATE = {"cs_prev": noise(3, 5), "h_prev": noise(3, 5, seed=1)}
CELL = {"w": noise(9, 20), "b": noise(20), **{name: noise(5, seed=i) for i, name in enumerate(["wci", "wcf", "wco"])}}
case(
    "LSTMBlockCell",
    lambda x: [
        *raw.LSTMBlockCell(x=x, **STATE, **CELL),
        *raw.LSTMBlockCell(x=x, **STATE, **CELL, use_peephole=True, cell_clip=-1, forget_bias=0.3),
    ],
    X[0],
)
case(
    "BlockLSTM",
    lambda x: [
        list(block(seq_len_max=np.int64(2), x=x, **STATE, **CELL)) for block in (raw.BlockLSTM, raw.BlockLSTMV2)
    ],
    X,
    open_axes=[1],
)
case(
    "GRUBlockCell",
    lambda x: list(
        raw.GRUBlockCell(x=x, h_prev=STATE["h_prev"], w_ru=noise(9, 10), w_c=noise(9, 5), b_ru=noise(10), b_c=noise(5))
    ),
    X[0],
)
case(
    "RFFT",
    lambda x: [part(tf.signal.rfft(x, [n])) for part in (tf.abs, tf.math.real, tf.math.imag) for n in (6, 16)],
    IMAGE[..., 0],
    open_axes=[0],
)


def complex_arithmetic(x, y):
    z, w = tf.complex(x, y), tf.exp(tf.complex(y / 9, x))
    moved = [-z + w, raw.Add(x=z, y=w) - 2j, tf.math.conj(z) / w, z * tf.cast(x, z.dtype), tf.reshape(z, tf.shape(w))]
    moved += [tf.concat(tf.split(z, 2, 2) + tf.split(w, [1, 3], 2), 2), tf.stack(tf.unstack(z, 4, 2)), z[:, 1:]]
    moved += [tf.pad(tf.transpose(z), [[1, 0]] * 3), tf.squeeze(tf.expand_dims(z, 1), 1), tf.reverse(z, [1])]
    moved += [tf.tile(tf.slice(z, [0, 1, 0], [1, 1, 2]), [1, 2, 1]), tf.reduce_sum(z, 1), tf.reduce_mean(z, 1)]
    return [[tf.math.real(each), tf.math.imag(each)] for each in moved], tf.math.angle(z), tf.cast(z, tf.float64)


case("complex", complex_arithmetic, X, X[::-1])
case(
    "FFT",
    lambda x: [
        part(transform(tf.complex(x, x[::-1])))
        for transform in (tf.signal.fft, tf.signal.ifft)
        for part in (tf.math.real, tf.math.imag)
    ],
    X,
    open_axes=[0],
)
case(
    "DenseToDenseSetOperation",
    lambda a, b: [
        tf.sparse.to_dense(tf.SparseTensor(*raw.DenseToDenseSetOperation(set1=a, set2=other, set_operation=name)))
        for name in ("intersection", "union", "a-b", "b-a")
        for other in (b, b + 100, b[:, :0])
    ],
    np.array([[7, 2, 2, -1, 5]], np.int32),
    np.array([[5, 9, 2, 9]], np.int32),
    open_axes=[1],
)
case("ListDiff", lambda x: [tf.gather(x, part % 2) for part in raw.ListDiff(x=[3, 0, 1, 0, 4], y=[1, 7])], X)
case("IRFFT", lambda x: [tf.signal.irfft(tf.complex(x, x[::-1]), [n]) for n in (4, 5, 6, 7)], X, open_axes=[0])
case("inverse_stft", lambda x: tf.signal.inverse_stft(tf.signal.stft(x, 32, 8), 32, 8), noise(2, 100), open_axes=[0, 1])
for merges, blank in [(False, None), (True, None), (True, 0)]:

    def greedy(x, lengths, merges=merges, blank=blank):
        (text,), cost = tf.nn.ctc_greedy_decoder(x, lengths, merges, blank)
        return text.indices, tf.sparse.to_dense(text, -1), cost

    case(f"CTCGreedyDecoder_{merges}_{blank}", greedy, noise(9, 4, 3), ints(9, 0, 5, 8))
case("stft", lambda x: tf.abs(tf.signal.stft(x, 40, 10)), noise(2, 300), open_axes=[0])
case(
    "AudioSpectrogram",
    lambda x: [raw.AudioSpectrogram(input=x, window_size=n, stride=30, magnitude_squared=n == 64) for n in (50, 64)],
    noise(300, 2),
)
case(
    "Mfcc",
    lambda x: [
        raw.Mfcc(spectrogram=x, sample_rate=16000),
        raw.Mfcc(
            spectrogram=x,
            sample_rate=8000,
            lower_frequency_limit=300,
            filterbank_channel_count=20,
            dct_coefficient_count=10,
        ),
    ],
    noise(2, 3, 257) ** 2,
    open_axes=[0, 1],
)
