"""Random geometries, and random graphs, are exact in real Caffe."""

import os

from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests.formats.caffe.writer.cases import IMAGE, floats, one, shuffle_channels
from tests.formats.caffe.writer.nets import feeds_for
from tests.support.graphs import build, noise, run_onnx

many = settings(max_examples=int(os.environ.get("EXAMPLES", 150)))


@st.composite
def windows(draw, most_pad, dilated=True):
    """An input's spatial sizes, and the attributes of a window that fits it."""
    axes = []
    for _ in range(draw(st.sampled_from([2, 2, 2, 1, 3]))):
        kernel, stride = draw(st.integers(1, 5)), draw(st.integers(1, 4))
        dilation = draw(st.sampled_from([1, 1, 1, 2, 3])) if dilated else 1
        before, after = (draw(st.integers(0, most_pad(kernel))) for _ in range(2))
        size = max((kernel - 1) * dilation + 1 - before - after, dilation) + draw(st.integers(0, 7))
        axes.append((size, kernel, stride, dilation, before, after))
    sizes, kernel, strides, dilations, before, after = zip(*axes, strict=True)
    attributes = {"kernel_shape": kernel, "strides": strides, "pads": before + after}
    return sizes, attributes | ({"dilations": dilations} if dilated else {})


channels = st.sampled_from([(1, 2), (3, 1), (2, 12), (1, 40)])


@many
@given(windows(lambda kernel: kernel + 1), channels)
def test_convolution(real_caffe, window, grouping):
    (sizes, attributes), (groups, width) = window, grouping
    weight = noise(2 * groups, width, *attributes["kernel_shape"])
    conv = one("Conv", weight, noise(2 * groups), group=groups, **attributes)
    real_caffe.assert_agrees(build(conv, x=(2, groups * width, *sizes)))


@many
@given(windows(lambda kernel: kernel - 1), channels, st.data())
def test_transposed_convolution(real_caffe, window, grouping, data):
    (sizes, attributes), (groups, width) = window, grouping
    extra = [data.draw(st.integers(0, stride - 1)) for stride in attributes["strides"]]
    weight = noise(2 * groups, width, *attributes["kernel_shape"])
    deconv = one("ConvTranspose", weight, noise(width * groups), group=groups, output_padding=extra, **attributes)
    real_caffe.assert_agrees(build(deconv, x=(2, 2 * groups, *(size + 4 for size in sizes))))


@many
@given(windows(lambda kernel: kernel - 1))
def test_max_pooling(real_caffe, window):
    sizes, attributes = window
    real_caffe.assert_agrees(build(one("MaxPool", **attributes), x=(2, 2, *sizes)), tolerance=0)


@many
@given(windows(lambda kernel: kernel - 1, dilated=False), st.integers(0, 1), st.integers(0, 2))
def test_average_pooling(real_caffe, window, counts_padding, zeros):
    sizes, attributes = window

    def pool(op, x):
        x = op.Pad(x, [0, 0, *[zeros] * len(sizes)] * 2) if zeros else x
        return op.AveragePool(x, count_include_pad=counts_padding, **attributes)

    real_caffe.assert_agrees(build(pool, x=(2, 2, *sizes)))


@many
@given(
    st.tuples(st.integers(1, 24), st.integers(1, 24)),
    st.tuples(*[st.sampled_from([1, 2, 3, 4, 0.5, 0.3, 1.1, 2.5])] * 2),
    st.booleans(),
    st.sampled_from(["nearest", "linear", "cubic"]),
    st.sampled_from(["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]),
    st.sampled_from(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]),
)
def test_resizing(real_caffe, sizes, scales, by_size, mode, coordinates, rounding):
    new = [int(size * scale) for size, scale in zip(sizes, scales, strict=True)]
    assume(min(new) > 0)
    target = (None, [2, 3, *new]) if by_size else (floats(1, 1, *scales),)
    resize = one("Resize", None, *target, mode=mode, coordinate_transformation_mode=coordinates, nearest_mode=rounding)
    real_caffe.assert_agrees(build(resize, x=(2, 3, *sizes)))


@many
@given(st.lists(st.sampled_from([1, 2, 3, 9, 10]), min_size=2, max_size=5), st.data())
def test_transposition(real_caffe, shape, data):
    perm = data.draw(st.permutations(range(len(shape))))
    real_caffe.assert_agrees(build(one("Transpose", perm=perm), x=shape), tolerance=0)


@many
@given(st.lists(st.tuples(st.integers(1, 3), st.booleans(), st.booleans()), max_size=5), st.data())
def test_broadcasting(real_caffe, axes, data):
    a, b = ([axis[0] if axis[side] else 1 for axis in axes] for side in (1, 2))
    b = b[data.draw(st.integers(0, len(b))) :]
    op_type, order = (
        data.draw(st.sampled_from(["Add", "Sub", "Mul", "Div", "Min"])),
        data.draw(st.sampled_from([1, -1])),
    )
    if data.draw(st.booleans()):
        model = build(lambda op, *inputs: op.apply(op_type, *inputs[::order]), a=a, b=b)
    else:
        model = build(lambda op, x: op.apply(op_type, *(x, noise(*b, seed=1))[::order]), a=a)
    real_caffe.assert_agrees(model)


UNARY = [
    *map(one, ("Relu", "Neg", "Tanh", "Abs", "HardSwish", "Softmax")),
    *(one(op_type, operand) for op_type in ("Add", "Mul", "Sub") for operand in (0.7, noise(4, 1, 1), noise(8))),
    one("Clip", -1, 2),
    one("Pow", 2.0),
    one("MatMul", noise(8, 8) / 8),
    one("BatchNormalization", *noise(3, 4), floats(1, 2, 3, 4)),
    one("Gather", [2, 3, 0, 1], axis=1),
    shuffle_channels,
    lambda op, x: op.Mul(x, op.Sigmoid(op.ReduceMean(x, [2, 3]))),
    lambda op, x: op.Reshape(op.Relu(op.Flatten(x)), IMAGE),
]
BINARY = [one(op_type) for op_type in ("Add", "Sub", "Mul", "Max", "Min")]
earlier = st.sampled_from([1, 1, 1, 2, 3])


@many
@given(st.lists(st.tuples(st.sampled_from(UNARY + BINARY), earlier, earlier, earlier), min_size=2, max_size=8))
def test_layers_that_merge_or_work_in_place_leave_other_readers_their_values(real_caffe, steps):
    def function(op, x):
        values, outputs = [x] * 3, []
        for apply, first, second, kept in steps:
            values.append(apply(op, values[-first], *[values[-second]] * (apply in BINARY)))
            outputs += values[-1:] * (kept == 3)
        return [*outputs, values[-1]]

    model = build(function, x=IMAGE)
    assume(all(abs(y).max() > 0.01 for y in run_onnx(model, feeds_for(model)).values()))  # else it is all rounding
    real_caffe.assert_agrees(model, tolerance=1e-4)
