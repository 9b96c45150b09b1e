"""What cannot be converted exactly is refused by name, and nothing is written."""

import pytest

import modelport
from modelport.core.errors import RejectedInputs
from tests.formats.caffe.cases import X, one
from tests.support.caffe import inputs, interpreted, layer, write_net
from tests.support.graphs import noise

SUM_OF_ONE_MEMORY = one("TanH", tops="t") + layer("Split", "t", "y z") + layer("Eltwise", "y z", "y", name="sum")
CONV = one("Convolution", "num_output: 1 kernel_h: 2 kernel_w: 3 bias_term: false")
KERNEL = noise(1, 4, 2, 3)

REFUSED = {
    "all_at_once": (
        one("Frobnicate", tops="a")
        + one("Pooling", "kernel_size: 2 torch_pooling: true", "a", "b")
        + one("Eltwise", "operation: DIV", "b b"),
        {},
        ["Frobnicate", "pooling_param.torch_pooling", "operation: DIV"],
    ),
    "list_for_one_value": (one("LRN", "local_size: 5 local_size: 3"), {}, ["local_size with several values"]),
    "block_of_a_fork": (layer("ReLU6", text="relu_param { negative_slope: 1 }"), {}, ["relu_param"]),
    "field_of_the_net": ("quantize: true " + one("TanH"), {}, ["quantize"]),
    "syntax": ("\nlayer { name 'y' }", {}, ["net.prototxt", "line 3"]),
    "cut_off": ("layer { name: 'y' ", {}, ["end of the file"]),
    "nesting": ("layer { " * 1000, {}, ["nest"]),
    "bad_number": (one("Tile", "tiles: two"), {}, ["line 2", "tiles", "two"]),
    "misspelt_bottom": (one("TanH", tops="conv1") + one("TanH", "", "conv_1"), {}, ["conv_1", "Did you mean 'conv1'"]),
    "two_writers": (one("TanH") + one("Sigmoid"), {}, ["'y'", "exists already"]),
    "in_place": (layer("LRN", "x", "x", name="norm"), {}, ["norm", "in place"]),
    "bn_of_another_fork": (
        one("BN", "scale_filler { value: 1 }"),
        {f"y/{index}": noise(1, 4, 1, 1) for index in range(4)},
        ["neither SegNet's"],
    ),
    "bn_with_an_eps_and_no_statistics": (one("BN", "eps: 0.1"), {"y/0": noise(4), "y/1": noise(4)}, ["neither"]),
    "sum_of_one_memory": (SUM_OF_ONE_MEMORY, {}, ["'sum'", "two of its bottoms share"]),
    "random": (layer("Dropout", text="phase: TRAIN"), {}, ["random"]),
    "empty_average": (one("Pooling", "pool: AVE kernel_size: 1 stride: 5"), {}, ["outside the image"]),
    "no_broadcast": (
        one("Pooling", "kernel_size: 2", tops="p") + one("Eltwise", "", "x p"),
        {},
        ["must agree", "fork"],
    ),
    "huge": (one("InnerProduct", "num_output: 4000000000"), {}, ["limit"]),
    "renamed_layer": (CONV, {"y_old/0": KERNEL}, ["no weights are stored for 'y'", "y_old"]),
    "blob_shape": (CONV, {"y/0": noise(1, 4, 3, 2)}, ["[1, 4, 2, 3]", "[1, 4, 3, 2]"]),
    "blob_count": (CONV, {"y/0": KERNEL, "y/1": [1]}, ["needs 1 blobs, but 2"]),
    "twins": (CONV + CONV.replace('top: "y"', 'top: "z"'), {"y/0": KERNEL}, ["several layers are named 'y'"]),
}


@pytest.mark.parametrize(("text", "blobs", "words"), REFUSED.values(), ids=REFUSED)
def test_refusal(cli, tmp_path, text, blobs, words):
    files = write_net(tmp_path, X + text, blobs)
    code, _, message = cli("convert", *files, "-o", tmp_path / "net.onnx")
    assert code == 2 and not (tmp_path / "net.onnx").exists()
    assert [word for word in words if word not in " ".join(message.split())] == []


def test_only_the_layers_that_are_converted_count(tmp_path):
    files = write_net(tmp_path, X + one("TanH", tops="t") + one("Frobnicate", "", "t", "f") + CONV, {})
    assert modelport.convert(files, tmp_path / "net.onnx", outputs="t").parity.passed


@pytest.mark.parametrize(("index", "missing"), [(0, "no weights"), (1, "needs its prototxt")])
def test_one_file_of_the_two(tmp_path, index, missing):
    with pytest.raises(modelport.InputError, match=missing):
        modelport.convert(write_net(tmp_path, X + CONV)[index], tmp_path / "net.onnx")


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (
            one("TanH", tops="t")
            + one("Sigmoid", "", "t", "s")
            + layer("ReLU", "t", "t", name="relu")
            + one("TanH", "", "t"),
            "second reader",
        ),
        (one("TanH") + layer("AbsVal", "y", "y", name="abs"), "in place"),
        (SUM_OF_ONE_MEMORY, "second bottom"),
        (one("TanH") + one("Sigmoid"), "several layers"),
        (one("TanH", "gain: 2").replace("tanh_param", "gain_param"), "gain_param"),
    ],
)
def test_the_interpreter_runs_no_net_that_caffe_would_not(tmp_path, text, reason):
    with pytest.raises(modelport.UnverifiedError, match=reason):
        interpreted(write_net(tmp_path, X + text, {}), {"x": noise(2, 4, 5, 7)}, "y")


@pytest.mark.parametrize(
    ("text", "feeds"),
    [
        (one("InnerProduct", "num_output: 2"), {"x": noise(2, 4)}),
        (one("Embed", "num_output: 2 input_dim: 3"), {"x": [[0, 1, -1]]}),
        (inputs(z=(2, 3)) + one("Eltwise", "", "x z"), {"x": noise(2, 3), "z": noise(1, 3)}),
    ],
)
def test_the_interpreter_rejects_inputs_that_do_not_fit(tmp_path, text, feeds):
    with pytest.raises(RejectedInputs):
        interpreted(write_net(tmp_path, inputs(x=(2, 3)) + text), feeds, "y")
