"""ONNX's reference runtime judges here: unlike ONNX Runtime on a CPU, it really computes in float16."""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import modelport
from tests.support.graphs import noise, run_onnx
from tests.support.running import dense, initializers, relative_rms, residual_net, weight


def error(source, result, x):
    return relative_rms(ReferenceEvaluator(str(result)).run(None, {"x": x})[0], run_onnx(source, {"x": x})["y"])


def types(path):
    """The operators that compute in float16, and those that compute in float32."""
    graph = onnx.shape_inference.infer_shapes(onnx.load(path)).graph
    kinds = {value.name: value.type.tensor_type.elem_type for value in (*graph.value_info, *graph.output)}
    return [
        [node.op_type for node in graph.node if kinds.get(node.output[0]) == kind and node.op_type != "Cast"]
        for kind in (onnx.TensorProto.FLOAT16, onnx.TensorProto.FLOAT)
    ]


def scaled_chain(*factors):
    def net(op, x):
        for seed, factor in enumerate(factors):
            x = op.Relu(op.Gemm(x, weight(16, 16, seed=seed) * np.float32(factor)))
        return x

    return net


def test_a_net_is_halved_between_two_casts(shrink):
    source, result, _ = shrink(lambda op, x: op.Softmax(residual_net(op, x)), ["n", 3, 8, 8], precision="fp16")
    assert types(result)[1] == ["Softmax"]
    assert [node.op_type for node in onnx.load(result).graph.node].count("Cast") == 2
    assert {w.dtype for w in initializers(result).values()} == {np.dtype(np.float16)}
    assert 0 < error(source, result, noise(2, 3, 8, 8)) < 0.005


@pytest.mark.parametrize(("factor", "reason"), [(1e3, "it reaches"), (1e-2, "it stays below")])
def test_what_would_overflow_or_vanish_stays_in_float32(shrink, factor, reason):
    x = noise(30, 16)
    net = scaled_chain(1, factor, factor, 1 / factor, 1 / factor, 1)
    source, result, report = shrink(net, ["n", 16], precision="fp16", calibration=x)
    half, full = types(result)
    assert half.count("Gemm") >= 2 and full.count("Gemm") >= 2
    assert any(row[1].startswith(reason) for row in report.tables[0].rows)
    assert error(source, result, x) < 0.005


@pytest.mark.parametrize(("shape", "peak"), [([2, 1, 4, 4], 4000), ([2, 16], 32768)])
def test_without_data_it_is_safe_on_large_real_inputs(shrink, shape, peak):
    source, result, _ = shrink(lambda op, x: scaled_chain(8, 8, 1)(op, op.Flatten(x)), shape, precision="fp16")
    x = noise(*shape)
    assert error(source, result, x * np.float32(peak / np.abs(x).max())) < 0.005
    assert {w.dtype for w in initializers(result).values() if w.ndim == 2} == {np.dtype(np.float16)}


@pytest.mark.parametrize("number", [1e-10, 1e6])
def test_no_constant_is_clamped(shrink, number):
    def net(op, x):
        hidden = op.Relu(dense(op, x, 8, 8))
        return dense(op, op.Log(op.Add(hidden, number)) if number < 1 else op.Min(hidden, number), 8, 8, seed=1)

    x = noise(20, 8)
    source, result, _ = shrink(net, ["n", 8], precision="fp16", calibration=x)
    assert np.float32(number) in [w.item() for w in initializers(result).values() if w.size == 1]
    assert error(source, result, x) < 0.01


def test_a_small_difference_of_large_numbers_stays_in_float32(shrink):
    def net(op, x):
        w = weight(16, 16)
        return scaled_chain(1, 1, 1)(op, op.Gemm(x, w, np.float32(-1000) * w.sum(axis=0)))

    x = noise(20, 16) + 1000
    source, result, report = shrink(net, ["n", 16], precision="fp16", calibration=x)
    assert "x" in dict(report.tables[0].rows) and "Gemm" in types(result)[0]
    assert error(source, result, x) < 0.005


def test_an_overflow_that_a_cpu_would_hide_is_a_mismatch(shrink):
    x = noise(20, 16)
    with pytest.raises(modelport.MismatchError, match="infinities"):
        shrink(scaled_chain(100, 1, 0.01), ["n", 16], precision="fp16", calibration=x, data=x * 1000)


def test_embeddings_and_recurrent_layers_are_halved(shrink):
    def net(op, x):
        steps = op.Gather(noise(200, 8), op.ArgMax(x, axis=2, keepdims=0))
        return op.LSTM(steps, weight(1, 16, 8) * 4, weight(1, 16, 4), hidden_size=4)

    source, result, _ = shrink(net, [5, 2, 200], precision="fp16")
    assert types(result) == [["Gather", "LSTM"], []]
    assert error(source, result, noise(5, 2, 200)) < 0.005
