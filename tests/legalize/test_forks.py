"""--caffe-layers. BVLC Caffe cannot run these layers, so parity's interpreter judges the numbers."""

import pytest

import modelport
from tests.legalize.cases import IMAGE, one, resize, shuffle_channels, shuffle_pixels
from tests.legalize.nets import saved, written_layers
from tests.support.graphs import build

EVERY_FORK = "Axpy,Clip,Interp,Normalize,Permute,ReLU6,ShuffleChannel,Swish,Upsample"


def normalize(axis):
    return lambda op, x: op.Div(x, op.Sqrt(op.Add(op.ReduceSumSquare(x, [axis]), 0.5)))


def types(function, folder, **options):
    report = modelport.convert(saved(build(function, x=IMAGE), folder), folder / "net.caffemodel", **options)
    assert report.parity.passed
    return " ".join(layer.type for layer in written_layers(folder / "net.prototxt")[1:])


@pytest.mark.parametrize(
    ("function", "layers"),
    [
        (one("Transpose", perm=(0, 2, 3, 1)), "Permute"),
        (one("Clip", 0, 6), "ReLU6"),
        (one("Clip", -1, 2), "Clip"),
        (one("HardSigmoid"), "Power Clip"),
        (resize((1, 1, 3, 3), "nearest"), "Upsample"),
        (resize((1, 1, 1.5, 3), coordinates="align_corners"), "Interp"),
        (shuffle_channels, "ShuffleChannel"),
        (lambda op, x: op.Mul(op.Sigmoid(x), x), "Swish"),
        (lambda op, x: op.Add(op.Relu(x), op.Mul(x, op.GlobalMaxPool(x))), "ReLU Pooling Axpy"),
        (one("LpNormalization", axis=1), "Normalize"),
        (normalize(1), "Normalize"),
    ],
)
def test_a_fork_layer_replaces_its_stock_rewrite(function, layers, tmp_path):
    assert types(function, tmp_path, caffe_layers=EVERY_FORK) == layers
    assert not set(types(function, tmp_path).split()) & set(EVERY_FORK.split(","))


@pytest.mark.parametrize(
    "function",
    [
        one("Clip", 0),
        resize((1, 1, 2, 3), "nearest"),
        resize((1, 1, 2, 2)),
        shuffle_pixels,
        lambda op, x: op.Mul(op.Sigmoid(op.Neg(x)), x),
        lambda op, x: op.Add(op.Relu(x), op.Mul(x, op.ReduceMax(x, [1]))),
        one("LpNormalization", axis=1, p=1),
        normalize(2),
    ],
)
def test_a_near_miss_stays_stock(function, tmp_path):
    assert types(function, tmp_path, caffe_layers=EVERY_FORK) == types(function, tmp_path)


def test_only_the_named_layers_are_used(tmp_path):
    assert types(one("Clip", 0, 6), tmp_path, caffe_layers="Clip,Permute") == "Clip"


def test_an_unknown_layer_is_refused(tmp_path):
    with pytest.raises(modelport.InputError, match=r"--caffe-layers.*Did you mean 'ReLU6'"):
        types(one("Relu"), tmp_path, caffe_layers="Relu6")
