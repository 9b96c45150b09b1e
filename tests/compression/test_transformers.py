"""Embeddings in int8, and dynamic int8."""

import numpy as np
import onnx
import pytest

import modelport
from tests.support.graphs import assert_close, noise, run_onnx
from tests.support.running import dense, initializers, relative_rms, saved, weight

TABLE, X = noise(500, 32), np.float32(np.arange(480).reshape(60, 8))


def encoder(op, x):
    hidden = op.Relu(op.MatMul(op.Gather(TABLE, op.cast(x, np.int64)), weight(32, 33)))
    return dense(op, op.ReduceMean(hidden, [1], keepdims=0), 33, 16)


@pytest.mark.parametrize("options", [{"precision": "int8", "calibration": X}, {"precision": "int8-dynamic", "data": X}])
def test_tables_and_layers_are_stored_in_int8(shrink, options):
    source, result, report = shrink(encoder, ["n", 8], **options)
    assert [w.dtype for w in initializers(result).values() if w.size > 500] == [np.int8] * 3
    assert 0 < relative_rms(*(run_onnx(file, {"x": X})["y"] for file in (result, source))) < 0.03
    assert report.facts["precision"] == "2 of 2 layers compute in int8"
    assert report.facts["megabytes"]["written"] == result.stat().st_size / 1e6
    assert report.facts["megabytes"]["written"] < report.facts["megabytes"]["float32"] / 2
    assert report.facts["milliseconds"].keys() == {"float32", "written"}
    onnx.checker.check_model(result, full_check=True)


def test_a_table_that_feeds_no_layer_stays_exact(shrink):
    def net(op, x):
        return op.Gather(TABLE, op.cast(x, np.int64)), dense(op, x, 8, 4)

    _, result, _ = shrink(net, ["n", 8], precision="int8-dynamic", data=X)
    np.testing.assert_array_equal(run_onnx(result, {"x": X})["y"], TABLE[X.astype(int)])


@pytest.mark.parametrize("opset", [13, 21])
def test_dynamic_weights_cannot_saturate_an_x86_without_vnni(shrink, opset):
    w = weight(64, 40) * (np.arange(40) > 0).astype(np.float32)
    _, result, _ = shrink(lambda op, x: op.Gemm(x, w.T, transB=1), ["n", 64], precision="int8-dynamic", opset=opset)
    (steps,) = (stored.astype(int) for stored in initializers(result).values() if stored.ndim == 2)
    assert 126 <= np.abs(steps[::2] + steps[1::2]).max() <= 128


def test_external_float_weights_are_not_left_behind(tmp_path, monkeypatch):
    source = saved(tmp_path / "source.onnx", lambda op, x: dense(op, x, 64, 64), x=["n", 64])
    monkeypatch.setattr("modelport.formats.onnx.writer.MAX_MESSAGE_BYTES", 5000)
    report = modelport.convert(source, result := tmp_path / "result.onnx", precision="int8-dynamic")
    assert report.written == [str(result)]
    assert report.facts["megabytes"]["written"] == result.stat().st_size / 1e6


@pytest.mark.parametrize(
    "first",
    [
        lambda op, x, w: op.Gemm(x, w),
        lambda op, x, w: op.Gemm(x, w, transB=1),
        lambda op, x, w: op.Gather(w, op.ArgMax(x, axis=1, keepdims=0)),
    ],
)
def test_a_shared_weight_that_is_read_transposed(shrink, first):
    def net(op, x):
        w = op.constant(weight(16, 16))
        return op.Gemm(op.Tanh(first(op, x, w)), w, transB=1)

    source, result, _ = shrink(net, ["n", 16], precision="int8-dynamic", verify=False)
    assert relative_rms(*(run_onnx(file, {"x": noise(9, 16)})["y"] for file in (result, source))) < 0.05


@pytest.mark.parametrize("options", [{"calibration": X}, {"sparse": True}, {"runtime": "tensorrt"}])
def test_what_dynamic_does_not_go_with(shrink, options):
    with pytest.raises(modelport.InputError):
        shrink(encoder, ["n", 8], precision="int8-dynamic", **options)


def test_a_dynamic_model_is_split_only_when_asked(shrink):
    _, result, _ = shrink(encoder, ["n", 8], precision="int8-dynamic", data=X)
    assert "--batch-size" in modelport.Predictor(result).obstacle
    expected = np.concatenate([run_onnx(result, {"x": part})["y"] for part in np.split(X, 3)])
    assert_close(modelport.Predictor(result, batch_size=20).predict(X), expected)
