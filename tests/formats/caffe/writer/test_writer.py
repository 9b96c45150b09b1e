"""The written files: names, inputs and outputs, refusals and the guard on the prototxt."""

import re
import shlex

import numpy as np
import pytest

import modelport
from modelport.core.options import Options, WriteOptions
from modelport.formats.caffe.format import Caffe
from modelport.formats.caffe.writer.legalize.forks import FORK_LAYERS
from modelport.formats.onnx.writer import to_bytes
from modelport.formats.registry import identify
from modelport.pipeline.preparation import prepare
from tests.formats.caffe.writer.cases import IMAGE, one, positive
from tests.formats.caffe.writer.nets import saved, written_layers
from tests.support import docs
from tests.support.graphs import assert_close, build, noise
from tests.support.models import FROZEN, save_convnet


def conv_norm_relu(op, x):
    op.layer = "conv"
    x = op.Conv(x, noise(3, 4, 3, 3), pads=(1, 1, 1, 1))
    op.layer = "norm"
    x = op.BatchNormalization(x, *noise(3, 3), positive(3), epsilon=0.001)
    op.layer = "relu"
    return op.Relu(x)


def test_the_prototxt_reads_like_a_persons(tmp_path):
    source = saved(build(conv_norm_relu, data=IMAGE), tmp_path)
    report = modelport.convert(source, tmp_path / "net.caffemodel")
    assert report.rewrites == {"fold_batch_norm": 1}
    assert " ".join((tmp_path / "net.prototxt").read_text().partition("\n")[2].split()) == (
        'name: "net" '
        'layer { name: "data" type: "Input" top: "data" input_param { shape { dim: 2 dim: 4 dim: 6 dim: 8 } } } '
        'layer { name: "conv" type: "Convolution" bottom: "data" top: "norm" '
        "convolution_param { num_output: 3 pad: 1 kernel_size: 3 } } "
        'layer { name: "relu" type: "ReLU" bottom: "norm" top: "y" }'
    )


def test_kept_batch_norm_is_batchnorm_and_scale(tmp_path):
    source = saved(build(conv_norm_relu, data=IMAGE), tmp_path)
    assert modelport.convert(source, tmp_path / "net.caffemodel", keep_batchnorm=True).parity.passed
    layers = [(layer.name, layer.type) for layer in written_layers(tmp_path / "net.prototxt")]
    assert layers[1:4] == [("conv", "Convolution"), ("norm", "BatchNorm"), ("norm/scale", "Scale")]
    weights, (gamma, beta, mean) = modelport.load_weights(tmp_path / "net.caffemodel"), noise(3, 3)
    wanted = {"norm/0": mean, "norm/1": positive(3), "norm/2": [1], "norm/scale/0": gamma, "norm/scale/1": beta}
    assert_close({name: weights[name].numpy() for name in wanted}, wanted, tolerance=0)


def test_origins_name_each_value_of_a_blob_written_in_place(tmp_path):
    model = prepare(identify(save_convnet(tmp_path / "m.onnx")), Options(), Caffe())
    written = Caffe().write(model, tmp_path / "net.caffemodel", WriteOptions())
    origins = {blob: origin.tensor for blob, origin in written.origins.items()}
    assert origins == {"image": "image", "active@first": "first", "active": "active", "features": "features"}


def test_writing_leaves_the_legalized_graph_as_it_is(tmp_path):
    model = prepare(identify(saved(build(one("Softsign"), x=IMAGE), tmp_path)), Options(), Caffe())
    assert "Softsign" not in model.op_counts()
    before = to_bytes(model)
    Caffe().write(model, tmp_path / "net.caffemodel", WriteOptions())
    assert to_bytes(model) == before


def test_odd_names_stay_text(real_caffe):
    name = 'a "b"\\ } #é\n層'

    def function(op, x):
        op.layer = name
        return op.Conv(x, noise(1, 4, 1, 1))

    real_caffe.assert_agrees(build(function, **{f"in {name}": IMAGE}))


def test_every_port_is_a_blob_of_its_own(real_caffe):
    def function(op, x, unused):
        y = op.Abs(x)
        return [x, y, y, op.Relu(y), op.constant(noise(3)), op.Sigmoid(op.Flatten(x))]

    real_caffe.assert_agrees(build(function, x=IMAGE, unused=(3,)))


def test_nothing_writes_over_a_constant_or_a_view(real_caffe):
    def function(op, x):
        y = op.Neg(x)
        return op.Add(
            op.Reshape(op.Tanh(op.Flatten(y)), IMAGE), op.Relu(op.Concat(y, np.zeros((2, 0, 6, 8), "f"), axis=1))
        )

    real_caffe.assert_agrees(build(function, x=IMAGE))


def test_quantized_weights_are_written_as_floats(real_caffe):
    codes = np.arange(24, dtype=np.uint8).reshape(3, 8) * 10

    def function(op, x):
        return op.MatMul(x, op.Transpose(op.DequantizeLinear(codes, positive(3), np.uint8([0, 128, 255]), axis=0)))

    real_caffe.assert_agrees(build(function, x=(2, 8)))


def test_an_open_batch_becomes_one(real_caffe):
    def function(op, x):
        return op.Reshape(op.Transpose(x, perm=(1, 0, 2)), op.Concat([3], op.Shape(x, end=1), [2, 2], axis=0))

    model, feeds = build(function, x=("N", 3, 4)), {"x": noise(1, 3, 4)}
    real_caffe.assert_agrees(model, feeds)
    assert "batch size" in model.notes[0]


def test_open_sizes_are_asked_for(cli, tmp_path):
    source, output = saved(build(one("Relu"), image=("N", 3, "H", "W")), tmp_path), tmp_path / "net.caffemodel"
    refused = cli("convert", source, "-o", output)
    assert refused.code == 2 and "--inputs 'image[1,3,SIZE,SIZE]'" in refused.err
    assert cli("convert", source, "-o", output, "--inputs", "image[1,3,5,6]").code == 0


def test_a_refusal_lists_every_node_and_the_cut_that_works(cli, tmp_path):
    def function(op, x):
        op.layer = "it's"
        y = op.Relu(x)
        for index in range(6):
            op.layer = f"sine{index}"
            y = op.Sin(y)
        op.layer = "kernel"
        kernel = op.Tanh(x)
        op.layer = "correlate"
        return [op.Conv(x, kernel), op.Relu(y), op.Abs(x)]

    source, output = saved(build(function, x=IMAGE), tmp_path), tmp_path / "net.caffemodel"
    refused = cli("convert", source, "-o", output)
    assert refused.code == 2 and list(tmp_path.iterdir()) == [source]
    assert all(f"'{name}'" in refused.err for name in ("correlate", *(f"sine{index}" for index in range(6))))
    cut = shlex.split(re.search(r"--outputs .*", refused.err)[0])
    assert cut == ["--outputs", "it's,kernel,y2"]
    assert cli("convert", source, "-o", output, *cut).code == 0


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (one("Sin"), "no layers compute"),
        (lambda op, x: op.cast(op.cast(x, np.int32), np.float32), "no layers compute this Cast"),
        (lambda op, x: op.Relu(op.cast(x, np.float64)), "float64"),
        (one("ScatterND", [[0, 0], [1, 1]], noise(2, 6, 8)), "no layers compute this ScatterND"),
        (one("Einsum", equation="nchw->c"), "no layers compute this Einsum"),
        (one("NonZero"), "depends on the data"),
        (lambda op, x: op.Pow(op.Abs(x), x), "no layers compute this Pow"),
        (lambda op, x: op.Gather(x, op.ArgMax(x, axis=1)), "must be constant"),
        (lambda op, x: op.several("MaxPool", 2, x, kernel_shape=(2, 2))[0], "int64"),
        (one("Resize", None, None, [2, 4, 6, 1 << 24]), "matrix of"),
    ],
)
def test_what_caffe_cannot_compute_is_refused(function, reason, tmp_path):
    model = build(function, x=IMAGE)
    with pytest.raises(modelport.UnsupportedError, match=reason):
        Caffe().legalize(model, WriteOptions())
        Caffe().write(model, tmp_path / "net.caffemodel", WriteOptions())


def test_the_same_model_gives_the_same_bytes(cli, tmp_path):
    folders = [tmp_path / "a", tmp_path / "b"]
    for folder in folders:
        folder.mkdir()
        assert cli("convert", FROZEN, "-o", folder / "net.caffemodel", "--no-verify").code == 0
    first, second = ([path.read_bytes() for path in sorted(folder.iterdir())] for folder in folders)
    assert first == second


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda text: text, None),
        (lambda text: text.replace(b"\n", b"\r\n"), None),
        (lambda text: text.replace(b"ReLU", b"TanH"), "was edited"),
        (lambda text: b"# mine\n" + text, "was edited"),
        (lambda text: text.partition(b"\n")[2], "was not written by modelport"),
    ],
)
def test_only_our_own_unedited_prototxt_is_replaced(change, complaint, cli, tmp_path):
    command = ("convert", save_convnet(tmp_path / "m.onnx"), "-o", tmp_path / "net.caffemodel", "--no-verify")
    assert cli(*command).code == 0
    ours = (prototxt := tmp_path / "net.prototxt").read_bytes()
    prototxt.write_bytes(change(ours))
    if complaint:
        refused = cli(*command)
        assert refused.code == 2 and complaint in refused.err and prototxt.read_bytes() == change(ours)
    assert cli(*command, *["--force"] * bool(complaint)).code == 0
    assert prototxt.read_bytes() == ours


def test_the_manual_names_every_fork_layer():
    named = set(re.findall(r"`(\w+)`", docs.page("writing-caffe.md")))
    assert FORK_LAYERS.keys() <= named


def test_a_scale_of_lower_rank_does_not_tie_the_net_to_a_batch_of_one(tmp_path):
    source = saved(build(lambda op, x, gain: op.Mul(x, gain), x=(1, 3, 4, 5), gain=(3, 1, 1)), tmp_path)
    modelport.convert(source, tmp_path / "net.caffemodel")
    x, gain = noise(2, 3, 4, 5), noise(3, 1, 1)
    net = modelport.Predictor(tmp_path / "net.prototxt", inputs={"x": x.shape})
    assert_close(net.predict({"x": x, "gain": gain}), x * gain)
