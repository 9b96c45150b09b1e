import shlex
from collections import Counter

import numpy as np
import onnx
import onnxruntime
import pytest

import modelport
from modelport.compression import tensorrt
from tests.support.graphs import noise, run_onnx
from tests.support.running import dense, initializers, relative_rms, residual_net, saved, weight

SHAPE, X = ["n", 3, 8, 8], noise(200, 3, 8, 8)
UNSEEN = {"x": noise(20, 3, 8, 8, seed=1)}


def error(source, result, feeds):
    return relative_rms(run_onnx(result, feeds)["y"], run_onnx(source, feeds)["y"])


def kept(report):
    return {name: reason for table in report.tables if table.title == "Kept in float32" for name, reason in table.rows}


def test_the_cpu_recipe_fuses_into_integer_kernels(shrink, tmp_path):
    source, result, report = shrink(residual_net, SHAPE, precision="int8", calibration=X)
    assert 0 < error(source, result, UNSEEN) < 0.03
    assert report.facts["precision"] == "4 of 4 layers compute in int8"

    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    settings.optimized_model_filepath = str(tmp_path / "fused.onnx")
    onnxruntime.InferenceSession(result, settings)
    fused = Counter(node.op_type for node in onnx.load(tmp_path / "fused.onnx").graph.node)
    assert fused == {"QuantizeLinear": 1, "QLinearConv": 3, "MaxPool": 1, "QLinearAdd": 1, "Flatten": 1, "QGemm": 1}


def test_weights_cannot_saturate_an_x86_without_vnni(shrink):
    _, result, _ = shrink(residual_net, SHAPE, precision="int8", calibration=X)
    stored = [w for w in initializers(result).values() if w.dtype == np.int8 and w.ndim > 1]
    rows = {w.shape: np.sort(w.reshape(len(w), -1).astype(int)) for w in stored}
    assert np.abs(rows.pop((8, 1, 3, 3))).max() == 127  # depthwise kernels are not affected
    assert len(rows) == 3
    for row in rows.values():
        assert 124 <= max(-row[:, :2].sum(axis=1).min(), row[:, -2:].sum(axis=1).max()) <= 128


def test_the_bias_makes_up_for_an_error_that_never_changes(shrink):
    x = noise(64, 64) / 100 + noise(64)
    source, result, _ = shrink(lambda op, x: dense(op, x, 64, 32), ["n", 64], precision="int8", calibration=x)
    assert relative_rms(*(run_onnx(file, {"x": x})["y"].mean(axis=0) for file in (result, source))) < 1e-3


def test_filters_keep_their_response_to_a_flat_image(shrink):
    w = weight(32, 1, 5, 5)
    _, result, _ = shrink(lambda op, x: op.Conv(x, w), ["n", 1, 5, 5], precision="int8", calibration=noise(9, 1, 5, 5))
    stored = {(array.dtype.name, array.size): array for array in initializers(result).values()}
    steps, exact = stored["int8", w.size], w / stored["float32", 32].reshape(-1, 1, 1, 1)
    assert np.abs(steps - exact).max() < 1
    assert np.abs((steps - exact).sum(axis=(1, 2, 3))).max() <= 0.5001


@pytest.mark.parametrize("runtime", ["cpu", "tensorrt"])
def test_each_channel_has_its_own_scale_even_if_it_is_all_zero(shrink, runtime):
    w = weight(4, 16) * np.float32([[1e3], [1e-3], [0], [1e-30]])
    bias, x = np.float32([0, 0, 5, 7]), noise(50, 16)
    _, result, _ = shrink(
        lambda op, x: op.Gemm(x, w, bias, transB=1), ["n", 16], precision="int8", calibration=x, runtime=runtime
    )
    actual = onnxruntime.InferenceSession(result).run(None, {"x": x})[0]
    assert max(map(relative_rms, actual.T, (x @ w.T + bias).T)) < 0.03


def test_a_tensor_that_holds_boxes_and_scores_stays_in_float(shrink):
    def net(op, x):
        hidden = op.Relu(dense(op, op.Relu(dense(op, x, 8, 16)), 16, 16, seed=1))
        boxes, scores = op.Mul(dense(op, hidden, 16, 4), 1000.0), op.Sigmoid(dense(op, hidden, 16, 4, seed=2))
        op.layer = "joined"
        joined = op.Concat(boxes, scores, axis=1)
        op.layer = "head"
        return op.Gemm(joined, weight(3, 8) * np.float32([1e-4] * 4 + [1] * 4), transB=1)

    x = noise(100, 8)
    source, result, report = shrink(net, ["n", 8], precision="int8", calibration=x)
    assert list(kept(report)) == ["joined"]
    assert report.facts["precision"] == "4 of 5 layers compute in int8"
    assert error(source, result, {"x": x}) < 0.02


def test_scores_beside_large_boxes_in_an_output_are_not_rounded(shrink):
    def net(op, x):
        hidden = op.Relu(op.Conv(x, weight(8, 3, 3, 3)))
        boxes, scores = op.Conv(hidden, 500 * weight(4, 8, 1, 1)), op.Sigmoid(op.Conv(hidden, weight(1, 8, 1, 1)))
        return op.Concat(boxes, scores, axis=1)

    source, result, _ = shrink(net, SHAPE, precision="int8", calibration=X)
    assert relative_rms(*(run_onnx(file, UNSEEN)["y"][:, 4] for file in (result, source))) < 0.02


def test_a_tensor_that_is_not_finite_stays_in_float(shrink):
    def net(op, x):
        op.layer = "logs"
        logs = op.Log(op.Relu(x))
        return op.Tanh(op.Gemm(logs, np.abs(weight(4, 4)))), dense(op, x, 4, 4)

    _, _, report = shrink(net, ["n", 4], precision="int8", calibration=noise(50, 4), verify=False)
    assert list(kept(report).values()) == ["not finite"]


def test_a_shared_weight_is_stored_once(shrink):
    def net(op, x):
        w, bias = op.constant(weight(32, 32, 1)), op.constant(weight(32))
        return op.Conv(op.Tanh(op.Conv(x, w, bias)), w, bias)

    _, result, report = shrink(net, ["n", 32, 5], precision="int8", calibration=noise(40, 32, 5))
    assert report.facts["precision"] == "2 of 2 layers compute in int8"
    assert [w.dtype for w in initializers(result).values() if w.ndim == 3] == [np.int8]


def test_ranges_span_every_batch_of_a_file(shrink, tmp_path):
    x = noise(1000, 4) / 2
    x[-1] = 12
    np.save(tmp_path / "x.npy", x)
    source, result, _ = shrink(
        lambda op, x: dense(op, x, 4, 4), [7, 4], precision="int8", calibration=tmp_path / "x.npy"
    )
    assert error(source, result, {"x": x[-7:]}) < 0.02


def test_the_tensorrt_recipe(shrink):
    source, result, report = shrink(residual_net, SHAPE, precision="int8", calibration=X, runtime="tensorrt")
    assert 0 < error(source, result, UNSEEN) < 0.04
    graph, constants = onnx.load(result).graph, initializers(result)
    makers = {node.output[0]: node.op_type for node in graph.node}
    reads = {node.op_type: [makers.get(name) for name in node.input] for node in graph.node}
    assert reads["Add"] == ["Conv", "DequantizeLinear"]
    assert reads["Gemm"] == ["DequantizeLinear", "DequantizeLinear", None]
    zeros = [constants[node.input[2]] for node in graph.node if node.op_type.endswith("Linear")]
    assert len(zeros) == 12 and all(zero.dtype == np.int8 and not zero.any() for zero in zeros)
    assert shlex.split(report.facts["build_engine"]) == [
        "trtexec",
        f"--onnx={result}",
        "--stronglyTyped",
        f"--saveEngine={result.with_suffix('.engine')}",
        *(f"--{profile}Shapes=x:{batch}x3x8x8" for profile, batch in [("min", 1), ("opt", 8), ("max", 32)]),
    ]


def test_the_cpu_recipe_breaks_the_rules_of_tensorrt(shrink):
    _, result, _ = shrink(residual_net, SHAPE, precision="int8", calibration=X)
    with pytest.raises(modelport.UnsupportedError) as raised:
        tensorrt.check_rules(result)
    reasons = {problem.reason for problem in raised.value.problems}
    assert reasons == {
        "the type must be int8, not uint8",
        "the type must be int8, not int32",
        "the zero point must be 0",
    }


@pytest.mark.parametrize(
    ("function", "shape", "reason"),
    [
        (lambda op, x: op.QuantizeLinear(x, np.float32(0), np.int8(0)), [2], "must be positive"),
        (lambda op, x: op.QuantizeLinear(x, np.float32(1), np.int8(0)), [], "a scalar"),
        (lambda op, x: op.QuantizeLinear(x, np.float32([1, 2]), np.int8([0, 0])), [1, 2], "single scale"),
        (lambda op, x: op.QuantizeLinear(x, op.Abs(x), np.int8(0)), [], "as constants"),
        (lambda op, x: op.several("DynamicQuantizeLinear", 3, x), [2], "only as QuantizeLinear"),
    ],
)
def test_each_rule_of_tensorrt_is_checked(tmp_path, function, shape, reason):
    with pytest.raises(modelport.UnsupportedError, match=reason):
        tensorrt.check_rules(saved(tmp_path / "net.onnx", function, x=shape))


def test_a_model_without_layers_is_refused(shrink):
    with pytest.raises(modelport.UnsupportedError, match="nothing to put in int8"):
        shrink(lambda op, x: op.Tanh(x), SHAPE, precision="int8", calibration=X)
