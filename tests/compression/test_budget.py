"""How a lossy result is judged, and which options go together."""

import json
import math

import numpy as np
import onnxruntime
import pytest
from numpy.linalg import norm

import modelport
from modelport.compression.cost import Cost
from modelport.compression.measures import Deviation
from modelport.passes import affine
from tests.support.graphs import noise, run_onnx
from tests.support.models import FROZEN
from tests.support.running import relative_rms, saved, weight

W, X = weight(16, 4), noise(50, 16)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved(tmp_path / "net.onnx", lambda op, x: op.Mul(op.Gemm(x, W), 2.0), x=[8, 16])
    np.save("x.npy", X)
    return tmp_path


def test_error_agreement_and_accuracy_are_those_of_the_examples(folder):
    exact, pruned = X @ W, X @ np.where(np.abs(2 * W) < 0.8, 0, W)
    labels = np.where(np.arange(50) < 40, exact.argmax(axis=1), exact.argmin(axis=1))
    report = modelport.convert("net.onnx", "out.onnx", prune=0.8, budget=0.9, data=X, labels=labels)
    classes = pruned.argmax(axis=1)
    assert dict(zip(report.tables[-1].columns, *report.tables[-1].rows, strict=True)) == {
        "output": "y",
        "error": pytest.approx(relative_rms(pruned, exact), rel=1e-4),
        "budget": 0.9,
        "top-1 agreement": np.mean(classes == exact.argmax(axis=1)),
        "cosine similarity": pytest.approx(
            np.mean((pruned * exact).sum(1) / norm(pruned, axis=1) / norm(exact, axis=1))
        ),
        "source's accuracy": 0.8,
        "accuracy": np.mean(classes == labels),
    }


@pytest.mark.parametrize(
    "arguments", ["--prune 0.8", "--precision int8 --calibration x.npy --budget 1e-4", "--precision fp16 --budget 1e-6"]
)
def test_over_the_budget_the_output_stays_untouched(folder, cli, arguments):
    (folder / "out.onnx").write_text("before")
    code, out, err = cli("convert", "net.onnx", "-o", "out.onnx", "--json", *arguments.split())
    assert code == 1 and "over the budget" in err
    assert not json.loads(out)["ok"] and json.loads(out)["tables"][-1]["rows"]
    assert (folder / "out.onnx").read_text() == "before"
    assert {file.name for file in folder.iterdir()} == {"net.onnx", "x.npy", "out.onnx"}


@pytest.mark.parametrize(
    ("options", "budget"),
    [({"precision": "fp16"}, 0.01), ({"precision": "int8"}, 0.1), ({"precision": "fp16", "prune": 0}, 0.1)],
)
def test_default_budgets(folder, options, budget):
    assert modelport.convert("net.onnx", "out.onnx", calibration=X, **options).tables[-1].rows[0][2] == budget


def test_a_wrong_conversion_cannot_hide_in_the_budget(folder, monkeypatch):
    right = affine._along_outputs
    monkeypatch.setattr(affine, "_along_outputs", lambda *arguments: right(*arguments) * 1.01)
    with pytest.raises(modelport.MismatchError, match="The results differ"):
        modelport.convert("net.onnx", "out.onnx", precision="int8", calibration=X)


def test_data_is_judged_rather_than_the_calibration(folder):
    with pytest.raises(modelport.MismatchError, match="over the budget"):
        modelport.convert("net.onnx", "out.onnx", precision="int8", calibration=X / 10, data=X)


def test_the_same_inputs_give_the_same_bytes_even_from_a_generator(folder):
    modelport.convert("net.onnx", "a.onnx", precision="int8", calibration="x.npy")
    modelport.convert("net.onnx", "b.onnx", precision="int8", calibration=(X[i : i + 8] for i in range(0, 50, 8)))
    assert (folder / "a.onnx").read_bytes() == (folder / "b.onnx").read_bytes()


@pytest.mark.parametrize("precision", ["fp16", "int8"])
@pytest.mark.parametrize("opset", [13, 21])
def test_with_another_layout_preprocessing_and_opset(tmp_path, precision, opset):
    x, result = noise(30, 20, 20, 3) * 30 + 128, tmp_path / "result.onnx"
    options = {"channels_first": True, "mean": 128, "scale": 0.004, "opset": opset}
    modelport.convert(FROZEN, result, precision=precision, calibration=x, **options)
    actual = onnxruntime.InferenceSession(result).run(None, {"image": x.transpose(0, 3, 1, 2)})[0]
    assert relative_rms(actual, modelport.Predictor(FROZEN).predict((x - 128) * 0.004)) < 0.05


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("out.onnx --precision int8", "needs real inputs"),
        ("out.onnx --precision int8 --data x.npy", "needs real inputs"),
        ("out.onnx --calibration x.npy", "--calibration is only for"),
        ("out.onnx --runtime tensorrt --precision int8 --calibration x.npy --sparse", "does not go with --sparse"),
        ("out.onnx --budget 0.1 --sparse", "--budget is for judging a lossy step"),
        ("out.onnx --prune 0.1 --budget 0.1 --no-verify", "which --no-verify skips"),
        ("out.onnx --prune 0.1 --labels x.npy", "needs the examples"),
        ("out.caffemodel --precision fp16", "only when writing ONNX"),
        ("out.caffemodel --prune 0.1", "only when writing ONNX"),
        ("out.npz --sparse", "only when writing ONNX"),
    ],
)
def test_no_option_is_ignored(folder, cli, arguments, message):
    code, _, err = cli("convert", "net.onnx", "-o", *arguments.split())
    assert code == 2 and message in err
    assert not list(folder.glob("out.*"))


@pytest.mark.parametrize(
    ("actual", "wanted", "share"),
    [
        ([3.0, 5.0], [3.0, 4.0], 0.2),
        ([1, 2, 3, 9], [1, 2, 3, 4], 0.25),
        ([-np.inf, np.nan, 1.0], [-np.inf, np.nan, 2.0], 0.5),
        ([np.nan, 1.0], [1.0, 1.0], math.inf),
        ([0.0, 1.0], [np.inf, 1.0], math.inf),
        ([1.0], [1.0, 1.0], math.inf),
        ([1.0], [0.0], math.inf),
        ([0.0], [0.0], 0),
    ],
)
def test_deviation(actual, wanted, share):
    deviation = Deviation()
    deviation.add(np.array(actual), np.array(wanted))
    assert deviation.share == pytest.approx(share)


def test_detections_are_found_again_in_any_order():
    cat, dog, faint = [0, 1, 0.9, 0.1, 0.1, 0.4, 0.4], [0, 2, 0.8, 0.5, 0.5, 0.9, 0.9], [0, 1, 0.01, 0, 0.6, 0.2, 0.8]

    def error(*rows):
        cost = Cost(None, detections=["y"])
        cost.add({"y": np.float32([[rows]])}, {"y": np.float32([[[cat, dog]]])}, 1, 1)
        return cost.deviations["y"].share

    assert error(dog, cat) == 0
    assert error(dog, faint, cat) == 0
    assert error(cat) == pytest.approx(1 / 3)
    assert error(cat, [0, 3, *dog[2:]]) == error(cat, [0, 2, 0.6, *dog[3:]]) == error(cat, [*dog[:3], *cat[3:]]) == 0.5


def test_a_selection_is_judged_by_what_it_selects_from(shrink):
    def net(op, x):
        op.layer = "scores"
        return op.NonZero(op.Relu(op.Gemm(x, W)))

    source, result, report = shrink(net, ["n", 16], prune=0.05, data=noise(500, 16))
    assert len({run_onnx(file, {"x": noise(500, 16)})["y"].shape for file in (source, result)}) == 2
    ((name, error, *_),) = report.tables[-1].rows
    assert name.endswith("(before selection)") and 0.01 < error < 0.1
    with pytest.raises(modelport.MismatchError, match="before selection"):
        shrink(net, ["n", 16], prune=0.3, data=X)
