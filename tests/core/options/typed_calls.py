"""Calls for `mypy --strict`, which fails if one of the errors that are ignored here is no longer found."""

# mypy does not follow an editable install, so it knows the package by its folder. This file is never run.
# ruff: noqa: TID251
import converters as modelport
from converters.testing import assert_parity


def accepted() -> None:
    modelport.convert(["a.prototxt", "a.caffemodel"], "a.onnx", inputs={"x": [1, 3]}, mean=[1, 2, 3], opset=13)
    modelport.Predictor("a.onnx", outputs="y", batch_size=4)


def rejected() -> None:
    modelport.convert("a.pb", "a.onnx", tolerence=0.1)  # type: ignore[call-arg]
    modelport.convert("a.pb", "a.onnx", swap_rb="yes")  # type: ignore[arg-type]
    modelport.inspect("a.pb", opset=13)  # type: ignore[call-arg]
    modelport.load("a.pb", output="y")  # type: ignore[call-arg]
    modelport.load_weights("a.pb", mean=1)  # type: ignore[call-arg]
    modelport.record("a.pb", "a.npz", report="a.html")  # type: ignore[call-arg]
    modelport.run("a.pb", "a.npz", batchsize=4)  # type: ignore[call-arg]
    modelport.transplant("a.npz", "a.onnx", "b.onnx", dryrun=True)  # type: ignore[call-arg]
    modelport.verify("a.pb", "a.onnx", verify=False)  # type: ignore[call-arg]
    modelport.Predictor("a.onnx", output="y")  # type: ignore[call-arg]
    assert_parity("a.pb", "a.onnx", tolerence=0.1)  # type: ignore[call-arg]
    modelport.convret("a.pb", "a.onnx")  # type: ignore[attr-defined]
