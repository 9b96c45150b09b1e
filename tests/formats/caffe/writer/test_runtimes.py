"""The built-in profiles, held to the real tools."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

import modelport
from modelport.core.options import WriteOptions
from modelport.formats.caffe.format import Caffe
from tests.formats.caffe.writer.cases import CASES, IMAGE, Case, convolved, one, resize, shuffle_channels
from tests.formats.caffe.writer.nets import feeds_for, layer_types, saved, written_layers
from tests.support.graphs import assert_close, build, noise, run_onnx

HALVING = {"kernel_shape": (3, 3), "strides": (2, 2)}
# What only a profile brings about, as the layers for OpenCV and for Rockchip's compiler.
PROFILED = [
    (one("MaxPool", pads=(1, 1, 1, 1), **HALVING), IMAGE, "Pooling", "Pooling"),
    (one("AveragePool", **HALVING), IMAGE, "Pooling", "Pooling"),
    (one("AveragePool", ceil_mode=1, **HALVING), IMAGE, "Pooling", "Pooling Convolution Scale"),
    (one("Clip", 0, 6), IMAGE, "ReLU6", "ReLU6"),
    (one("HardSigmoid"), IMAGE, "Power ReLU6 Power", "Power ReLU6 Power"),
    (one("Transpose", perm=(0, 2, 3, 1)), IMAGE, "Permute", "Permute"),
    (one("LpNormalization", axis=1), IMAGE, "Normalize", "Normalize"),
    (shuffle_channels, IMAGE, "ShuffleChannel", "Reshape Permute Reshape"),
    (
        lambda op, x: shuffle_channels(op, op.Relu(op.Conv(x, noise(4, 2, 1, 1), group=2))),
        IMAGE,
        "Convolution ReLU ShuffleChannel",
        "Convolution ReLU Convolution",
    ),
    (one("SpaceToDepth", blocksize=2), (1, 20, 4, 6), "Convolution Reshape Permute Reshape", "Convolution Convolution"),
    (resize((1, 1, 2, 2), "nearest"), IMAGE, "Deconvolution", "Upsample"),
    (lambda op, x: op.Mul(x, op.Sigmoid(x)), IMAGE, "Swish", "Sigmoid Eltwise"),
    (one("Abs"), IMAGE, "AbsVal", "ReLU"),
    (one("Exp"), IMAGE, "Exp", "Sigmoid Power Sigmoid Power Eltwise"),
    (one("Tile", [1, 2, 1, 1]), IMAGE, "Concat", "Tile"),
    (lambda op, x: op.Sum(x, op.Relu(x), x), IMAGE, "ReLU Eltwise", "ReLU Eltwise Eltwise"),
    (one("ConvTranspose", noise(4, 3, 2, 3), noise(6), group=2), IMAGE, "Deconvolution", "Convolution"),
    (one("ConvTranspose", noise(4, 3, 2, 2), pads=(2, 2, 2, 2)), IMAGE, "Deconvolution", "Convolution Convolution"),
    (one("Conv", noise(3, 4, 3), pads=(1, 1)), (2, 4, 6), *["Reshape Convolution Reshape"] * 2),
]


def tangled_outputs(op, x):
    y = op.Relu(convolved(op, x))
    return [op.Sigmoid(y), op.Slice(y, [0], [3], [2]), y, op.Tanh(x)]


EXTRA = [Case(None, function, (shape,), f"profiled{index}") for index, (function, shape, *_) in enumerate(PROFILED)]
EXTRA += [Case(None, tangled_outputs, (IMAGE,), "outputs")]
FIRST_OF_EACH_KIND = list({case.rule or case.layers: case for case in reversed(CASES)}.values())


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.rule or case.layers)


def serve(python, tool):
    command = [python, "-B", Path(__file__).with_name("runtime_server.py"), tool]
    with subprocess.Popen(command, text=True, stdin=-1, stdout=-1, stderr=subprocess.DEVNULL) as process:
        yield process


@pytest.fixture(scope="module")
def opencv(opencv4_python):
    yield from serve(opencv4_python, "opencv")


@pytest.fixture(scope="module")
def rknn(rknn_python):
    yield from serve(rknn_python, "rknn")


def assert_runs(process, case, runtime, folder, tolerance):
    model, options = case.model(), WriteOptions(runtime=runtime)
    feeds = feeds_for(model)
    expected = run_onnx(model, feeds)
    Caffe().legalize(model, options)
    Caffe().write(model, folder / "net.caffemodel", options)
    np.savez(folder / "inputs.npz", **feeds)
    print(folder, file=process.stdin, flush=True)
    assert process.stdout.readline() == "\n"
    actual = zip(expected.items(), np.load(folder / "outputs.npz").values(), strict=True)
    assert_close({name: own.reshape(wanted.shape) for (name, wanted), own in actual}, expected, tolerance)


def is_refused(case, runtime, reasons):
    """A refusal must be for one of the reasons."""
    Caffe().legalize(model := case.model(), WriteOptions(runtime=runtime))
    try:
        Caffe().cost(model)
    except modelport.UnsupportedError as error:
        assert any(reason in str(error) for reason in reasons)
        return True
    return False


LACKED = ("layer Threshold", "layer ArgMax", "layer Embed", "this Cast", "3-D Convolution", "blob of 0 axes")


@each([*CASES, *EXTRA])
def test_opencv_agrees_or_the_net_is_refused(case, opencv, tmp_path):
    if not is_refused(case, "opencv", LACKED):
        assert_runs(opencv, case, "opencv", tmp_path, 1e-4)


# Its simulator computes in half precision, which a power of ten overflows.
@each([*(case for case in FIRST_OF_EACH_KIND if case.rule != "power_of_constant_as_exp"), *EXTRA])
def test_rockchips_compiler_agrees_or_the_net_is_refused(case, rknn, tmp_path):
    if not is_refused(case, "rknn", (*LACKED, "layer Log")):
        assert_runs(rknn, case, "rknn", tmp_path, 2e-2)


@each([*EXTRA, *(case for case in CASES if case.rule in ("scale_along_channels", "compute_constants"))])
def test_opencv_takes_the_net_of_no_option(case, opencv, tmp_path):
    assert_runs(opencv, case, "cpu", tmp_path, 1e-4)


@pytest.mark.parametrize(("function", "shape", "for_opencv", "for_rknn"), PROFILED)
def test_a_runtimes_own_layers_are_used_and_pass_parity(function, shape, for_opencv, for_rknn, tmp_path):
    source = saved(build(function, x=shape), tmp_path)
    for runtime, expected in {"opencv": for_opencv, "rknn": for_rknn}.items():
        assert layer_types(build(function, x=shape), runtime) == expected
        assert modelport.convert(source, tmp_path / "net.caffemodel", runtime=runtime).parity.passed


def test_the_outputs_come_last_and_in_order(tmp_path):
    report = modelport.convert(saved(build(tangled_outputs, x=IMAGE), tmp_path), tmp_path / "net.caffemodel")
    assert report.parity.passed
    layers = written_layers(tmp_path / "net.prototxt")
    assert [list(layer.top) for layer in layers[-4:]] == [[output.name] for output in report.outputs]


def test_no_layer_is_named_like_anothers_blob(tmp_path):
    def function(op, x):
        for name, step in {"conv": convolved, "relu": one("Relu"), "last": convolved}.items():
            op.layer = name
            x = step(op, x)
        return x

    modelport.convert(saved(build(function, x=IMAGE), tmp_path), tmp_path / "net.caffemodel")
    names = [(layer.name, *layer.top) for layer in written_layers(tmp_path / "net.prototxt")]
    assert names == [("x", "x"), ("conv", "relu"), ("relu/relu", "relu"), ("last", "y")]
