"""--caffe-layers. BVLC Caffe cannot run these layers, so parity's interpreter judges the numbers."""

import pytest
from google.protobuf import text_format

import modelport
from modelport.formats.caffe.schema.text import parse_fields
from modelport.formats.caffe.writer.legalize.forks import FORK_LAYERS
from tests.formats.caffe.writer.cases import IMAGE, one, resize, shuffle_channels, shuffle_pixels
from tests.formats.caffe.writer.nets import saved, written_layers
from tests.support.graphs import build

EVERY_FORK = "Axpy,Clip,Interp,Normalize,Permute,ReLU6,ShuffleChannel,Swish,Upsample"


# How the forks' own caffe.proto files declare each field that is written.
INTEGER, FLOAT, BOOL = text_format.ParseInteger, text_format.ParseFloat, text_format.ParseBool
FORK_SCHEMAS = {
    "Axpy": {},
    "Clip": {"clip_param": {"min": FLOAT, "max": FLOAT}},
    "Interp": {"interp_param": {"height": INTEGER, "width": INTEGER}},
    "Normalize": {"norm_param": {"across_spatial": BOOL, "channel_shared": BOOL, "eps": FLOAT}},
    "Permute": {"permute_param": {"order": INTEGER}},
    "ReLU6": {},
    "ShuffleChannel": {"shuffle_channel_param": {"group": INTEGER}},
    "Swish": {},
    "Upsample": {"upsample_param": {"scale": INTEGER}},
}


def assert_forks_can_parse(prototxt):
    for entry in parse_fields(prototxt.read_text())[1:]:
        if (schema := FORK_SCHEMAS.get(entry.plain()["type"])) is not None:
            blocks = {field.name: field.value for field in entry.value if isinstance(field.value, list)}
            assert blocks.keys() == schema.keys()
            for name, fields in blocks.items():
                assert {field.name for field in fields} == schema[name].keys()
                for field in fields:
                    schema[name][field.name](field.value)


def test_every_fork_layer_has_a_schema():
    assert FORK_SCHEMAS.keys() == FORK_LAYERS.keys()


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
    assert_forks_can_parse(tmp_path / "net.prototxt")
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
