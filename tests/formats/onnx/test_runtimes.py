"""ONNX files in OpenCV 5, and what a runtime's profile refuses."""

import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest

import modelport
from modelport.formats.onnx.writer import to_bytes
from tests.support.graphs import assert_close, build, noise, run_onnx

IN_OPENCV = """
import cv2, numpy as np
net = cv2.dnn.readNetFromONNX("out.onnx")
for name, value in np.load("inputs.npz").items():
    net.setInput(value, name)
np.save("y.npy", net.forward())
"""


def convert(model, folder, **options):
    (folder / "source.onnx").write_bytes(to_bytes(model))
    modelport.convert(folder / "source.onnx", folder / "out.onnx", verify=False, **options)
    return folder / "out.onnx"


def in_opencv(python, folder, feeds):
    np.savez(folder / "inputs.npz", **feeds)
    subprocess.run([python, "-c", IN_OPENCV], cwd=folder, check=True)
    return np.load(folder / "y.npy")


def test_opencv_loads_a_resize_of_the_default_mode(opencv5_python, tmp_path):
    x, settings = noise(1, 2, 3, 4), {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    convert(build(lambda op, x: op.Resize(x, None, np.float32([1, 1, 2, 2]), **settings), x=x.shape), tmp_path)
    assert_close(in_opencv(opencv5_python, tmp_path, {"x": x}), x.repeat(2, axis=2).repeat(2, axis=3))


@pytest.mark.parametrize(("size", "bins"), [((13, 16), (3, 7)), ((1, 38), (6, 6))])
def test_roi_pooling_is_exact_for_any_region(size, bins, opencv5_python, tmp_path):
    """The regions reach past the image, lie outside it, are reversed, and end on halves."""
    random = np.random.default_rng(0)
    rois = np.hstack([random.integers(0, 2, (500, 1)), random.integers(-20, 90, (500, 4))]).astype(np.float32)
    feeds = {"x": noise(2, 3, *size), "rois": rois}
    model = build(
        lambda op, x, rois: op.MaxRoiPool(x, rois, pooled_shape=bins, spatial_scale=0.5), x=(2, 3, *size), rois=(500, 5)
    )
    expected, path = run_onnx(model, feeds)["y"], convert(model, tmp_path)
    assert "MaxRoiPool" not in {node.op_type for node in onnx.load(path).graph.node}
    assert_close(onnxruntime.InferenceSession(path).run(None, feeds)[0], expected, tolerance=0)
    assert_close(in_opencv(opencv5_python, tmp_path, feeds), expected, tolerance=0)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda op, x: op.several("MaxPool", 2, x, kernel_shape=(2, 2)), "only the first output of MaxPool"),
        (lambda op, x: op.MaxPool(x, kernel_shape=(2, 2), dilations=(1, 2)), "`dilations` is"),
        (lambda op, x: op.Resize(x, None, np.float32([1, 1, 2, 2]), mode="cubic"), "must be linear or nearest"),
        (lambda op, x: op.CumSum(x, op.ArgMax(op.ReduceMax(x, [0, 2, 3], keepdims=0), keepdims=0)), "be a constant"),
        (lambda op, x: op.Det(x), "it has no Det"),
    ],
)
def test_what_tensorrt_lacks_is_refused(function, reason, tmp_path):
    model = build(lambda op, x: function(op, op.Relu(x)), x=(1, 2, 4, 4))
    with pytest.raises(modelport.UnsupportedError, match=rf"(?s)TensorRT cannot.*{reason}.*--outputs"):
        convert(model, tmp_path, runtime="tensorrt")
    assert modelport.inspect(tmp_path / "source.onnx", target="onnx", runtime="tensorrt").facts["unsupported"] == 1
    convert(model, tmp_path)


def test_tensorrt_is_not_given_a_sources_unsigned_quantization(tmp_path):
    grid = np.float32(0.1), np.uint8(128)
    model = build(lambda op, x: op.DequantizeLinear(op.QuantizeLinear(x, *grid), *grid), x=(2,))
    with pytest.raises(modelport.UnsupportedError, match="must be int8"):
        convert(model, tmp_path, runtime="tensorrt")
    assert not (tmp_path / "out.onnx").exists()


def test_tensorrt_takes_a_float_model_up_to_its_opset(tmp_path):
    model = build(lambda op, x: op.Relu(x), x=(2,))
    convert(model, tmp_path, runtime="tensorrt", opset=20)
    with pytest.raises(modelport.UnsupportedError, match="no opset above 20"):
        convert(model, tmp_path, runtime="tensorrt", opset=21)


@pytest.mark.parametrize(
    ("line", "complaint"),
    [("missing_operators = ['Rellu']", "Did you mean 'Relu'"), ("constant_inputs = ['Pad.pad']", "mean 'pads'")],
)
def test_a_mistake_in_a_profile_is_named(line, complaint, tmp_path):
    (path := tmp_path / "mine.toml").write_text(f"[onnx]\n{line}")
    with pytest.raises(modelport.InputError, match=complaint):
        convert(build(lambda op, x: op.Relu(x), x=(2,)), tmp_path, runtime=path)


def test_mish_is_written_and_predicted_without_softplus(tmp_path):
    x = np.linspace(-30, 30, 601, dtype=np.float32)[None]
    expected = x * np.tanh(np.log1p(np.exp(x.astype(np.float64))))
    written = convert(build(lambda op, x: op.Mish(x), x=x.shape), tmp_path)
    assert {node.op_type for node in onnx.load(written).graph.node}.isdisjoint({"Mish", "Softplus"})
    for actual in (run_onnx(written, {"x": x})["y"], modelport.Predictor(tmp_path / "source.onnx").predict(x)):
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5)
