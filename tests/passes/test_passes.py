"""Each pass keeps the numbers that ONNX Runtime gives for the graph before it, and leaves the ops that it promises."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from modelport.graph import dims, rank
from modelport.passes import simplify
from modelport.passes.channels_first import make_channels_first
from tests.support.graphs import assert_close, build, noise, run_onnx

NHWC, NCHW = ("n", 5, 6, 4), ("n", 4, 5, 6)


def simplified(function, shape, **options):
    model, feeds = build(function, x=shape), {"x": noise(*(2 if size == "n" else size for size in shape))}
    wanted = run_onnx(model, feeds)
    simplify(model, **options)
    assert_close(run_onnx(model, feeds), wanted)
    return model.op_counts()


def conv(op, x, channels=4):
    return op.Conv(x, noise(channels, dims(x)[1], 3, 3), pads=[1] * 4)


def nhwc_conv(op, x):
    return op.relayout(conv(op, op.relayout(x, "NHWC", "NCHW")), "NCHW", "NHWC")


def batch_norm(op, x):
    n = dims(x)[1]
    return op.BatchNormalization(x, noise(n), noise(n, seed=1), noise(n, seed=2), abs(noise(n)) / 99, epsilon=0.01)


def shuffle(op, x):
    return op.Reshape(op.Transpose(op.Reshape(x, [0, 5, 6, 2, 2]), perm=[0, 1, 2, 4, 3]), [0, 5, 6, 4])


BETWEEN_CONVOLUTIONS = {
    "activation": lambda op, x: op.Clip(x, 0, 6),
    "width vector": lambda op, x: op.Mul(op.Relu(x), noise(6, 1)),
    "concat": lambda op, x: op.Concat(x, op.Relu(x), axis=-1),
    "softmax": lambda op, x: op.Softmax(x),
    "pad": lambda op, x: op.Pad(x, [0, 1, 2, 0, 0, 0, 1, 0], mode="reflect"),
    "slice": lambda op, x: op.Slice(x, [1, 0], [4, 3], [1, 3]),
    "split": lambda op, x: op.Add(*op.several("Split", 2, x, axis=3, num_outputs=2)),
    "pad of listed axes": lambda op, x: op.Pad(x, [1, 0, 2, 1], None, [-1, 1]),
    "running sum": lambda op, x: op.CumSum(x, 1),
    "tile": lambda op, x: op.Tile(x, [1, 2, 1, 3]),
    "gather": lambda op, x: op.Gather(x, [3, 0], axis=3),
    "gate": lambda op, x: op.Mul(x, op.Reshape(op.ReduceMean(x, [1, 2], keepdims=0), [-1, 1, 1, 4])),
    "resize": lambda op, x: op.Resize(x, None, [1, 2, 3, 1]),
}


@pytest.mark.parametrize("middle", BETWEEN_CONVOLUTIONS.values(), ids=BETWEEN_CONVOLUTIONS)
def test_only_the_outer_transposes_stay(middle):
    assert simplified(lambda op, x: nhwc_conv(op, middle(op, nhwc_conv(op, x))), NHWC)["Transpose"] == 2


def test_a_channel_shuffle_keeps_only_its_own_transpose():
    assert simplified(lambda op, x: nhwc_conv(op, shuffle(op, nhwc_conv(op, x))), NHWC)["Transpose"] == 3


def test_an_op_without_a_rule_reads_a_real_transpose():
    assert simplified(lambda op, x: nhwc_conv(op, op.Trilu(nhwc_conv(op, x))), NHWC)["Transpose"] == 4


@pytest.mark.parametrize("transposed", [0, 1])
def test_flatten_order_moves_into_the_dense_weights(transposed):
    def net(op, x):
        weight = noise(7, 120) if transposed else noise(120, 7)
        return op.Gemm(op.Reshape(nhwc_conv(op, x), [-1, 120]), weight, transB=transposed)

    assert simplified(net, NHWC) == {"Transpose": 1, "Conv": 1, "Flatten": 1, "Gemm": 1}


@st.composite
def shuffled_shapes(draw):
    shape = draw(st.lists(st.sampled_from([1, 2, 3, 4, 6]), min_size=2, max_size=5))
    perm = draw(st.permutations(range(len(shape))))
    factors = [
        f for axis in perm for f in {4: [2, 2], 6: draw(st.permutations([2, 3]))}.get(shape[axis], [shape[axis]])
    ]
    target = [1]
    for factor in draw(st.permutations(factors)) if draw(st.booleans()) else factors:
        target[-1:] = [target[-1] * factor] if draw(st.booleans()) else [target[-1], factor]
    return shape, perm, target


@settings(max_examples=300)
@given(shuffled_shapes(), st.booleans())
def test_any_reshape_after_any_transpose(case, dynamic):
    shape, perm, target = case
    if dynamic and 2 in shape:
        shape[shape.index(2)] = "n"
        target[target.index(max(target))] = -1
    simplified(lambda op, x: op.Relu(op.Reshape(op.Transpose(x, perm=perm), target)), shape)


LAYERS = {
    "Conv": lambda op, x: conv(op, x, 6),
    "ConvTranspose": lambda op, x: op.ConvTranspose(x, noise(4, 3, 2, 2), noise(6), group=2, strides=[2, 2]),
    "Gemm": lambda op, x: op.Gemm(op.Flatten(x), noise(6, 120), noise(6), transB=1, alpha=0.5, beta=3.0),
}


@pytest.mark.parametrize("layer", LAYERS)
def test_batch_norm_and_channel_arithmetic_fold(layer):
    def net(op, x):
        y = batch_norm(op, LAYERS[layer](op, x))
        k = noise(6).reshape(6, *[1] * (rank(y) - 2))
        return op.Div(op.Sub(op.Add(k, op.Mul(k, y)), 2), k + 9)

    assert simplified(net, NCHW).keys() - {"Flatten"} == {layer}


def test_batch_norm_folds_through_added_axes():
    def net(op, x):
        return op.Reshape(batch_norm(op, op.Reshape(LAYERS["Gemm"](op, x), [-1, 6, 1, 1])), [-1, 6])

    assert simplified(net, NCHW) == {"Flatten": 1, "Gemm": 1}


def test_batch_norm_can_be_kept():
    counts = simplified(lambda op, x: op.Mul(batch_norm(op, conv(op, x)), 3), NCHW, keep_batchnorm=True)
    assert counts == {"Conv": 1, "BatchNormalization": 1}


def test_nothing_folds_into_a_result_that_has_a_second_reader():
    def net(op, x):
        y = conv(op, x)
        return batch_norm(op, y), y

    assert simplified(net, NCHW) == {"Conv": 1, "BatchNormalization": 1}


def test_a_factor_along_the_width_does_not_fold():
    assert simplified(lambda op, x: op.Mul(conv(op, x, 6), noise(6)), NCHW) == {"Conv": 1, "Mul": 1}


def test_padding_of_an_nhwc_input_folds_into_the_first_convolution():
    counts = simplified(lambda op, x: nhwc_conv(op, op.Pad(x, [0, 1, 2, 0, 0, 3, 0, 0])), NHWC)
    assert counts == {"Conv": 1, "Transpose": 2}


def test_a_tiny_addend_stays():
    assert simplified(lambda op, x: op.Log(op.Add(op.Relu(x), 1e-10)), NCHW)["Add"] == 1


@pytest.mark.parametrize(("before", "pads"), [("Relu", 0), ("Neg", 1)])
def test_zero_padding_folds_into_max_pooling_only_after_a_relu(before, pads):
    def net(op, x):
        return op.MaxPool(op.Pad(op.apply(before, x), [0, 0, 1, 0, 0, 0, 1, 1]), kernel_shape=[2, 2])

    assert simplified(net, NCHW)["Pad"] == pads


@pytest.mark.parametrize(
    ("function", "moved"), [(nhwc_conv, {"x", "y"}), (conv, set()), (lambda op, x: op.Relu(x), {"x", "y"})]
)
def test_channels_first_follows_the_ops_beside_each_port(function, moved):
    model, x = build(function, x=(2, 5, 6, 4)), noise(2, 5, 6, 4)
    wanted = run_onnx(model, {"x": x})["y"]
    model.usual_layout = "NHWC"
    make_channels_first(model)
    simplify(model)
    perm = (0, 3, 1, 2) if moved else (0, 1, 2, 3)
    assert model.channels_first == moved
    assert "Transpose" not in model.op_counts()
    assert_close(run_onnx(model, {"x": np.ascontiguousarray(x.transpose(perm))})["y"], wanted.transpose(perm))


def test_joining_attention_heads_keeps_its_one_transpose():
    def net(op, x):
        return op.MatMul(op.Reshape(op.Transpose(x, perm=[0, 2, 1, 3]), [0, 5, 24]), noise(24, 7))

    assert simplified(net, NCHW)["Transpose"] == 1
