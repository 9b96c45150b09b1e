"""An option either acts or is refused."""

import sys
from pathlib import Path

import numpy as np
import pytest

import modelport
from tests.support.models import CAFFE, EXAMPLES, FROZEN, save_convnet

SOURCES = {"CAFFE": CAFFE, "FROZEN": [FROZEN], "PROTOTXT": CAFFE[:1], "CAFFEMODEL": CAFFE[1:]}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_convnet("m.onnx")
    np.savez("w.npz", w=np.ones(3))


def words_of(line):
    return [part for word in line.split() for part in SOURCES.get(word, [word])]


@pytest.mark.parametrize(
    ("line", "option"),
    [
        ("convert CAFFE -o o.onnx", "--engine tf2onnx"),
        ("convert CAFFE -o o.onnx", "--signature other"),
        ("convert CAFFE -o o.npz", "--outputs pool2"),
        ("convert CAFFE -o o.npz", "--plugin p.py"),
        ("convert FROZEN -o o.onnx", "--signature other"),
        ("convert FROZEN -o o.onnx", "--assume crop=aligned"),
        ("convert FROZEN -o o.npz", "--engine tf2onnx"),
        ("convert m.onnx -o o.onnx", "--plugin p.py"),
        ("convert m.onnx -o o.onnx", "--reference-python python"),
        ("convert m.onnx -o o.onnx --no-verify", "--tolerance 0"),
        ("convert m.onnx -o o.onnx --no-verify", "--data d.npy"),
        ("convert m.onnx -o o.caffemodel --no-verify", "--reference-python python"),
        ("convert m.onnx -o o.npz", "--keep-batchnorm"),
        ("convert m.onnx -o o.npz", "--timeout 5"),
        ("inspect w.npz", "--inputs x"),
        ("inspect CAFFEMODEL", "--plugin p.py"),
        ("verify m.onnx --against m.onnx", "--assume crop=aligned"),
        ("verify m.onnx --against w.npz", "--mean 3"),
        ("verify m.onnx --expect w.npz", "--reference-python python"),
        ("record m.onnx -o r.npz", "--signature other"),
        ("run m.onnx --data w.npz -o r.npz", "--engine tf2onnx"),
        ("transplant w.npz --into m.onnx -o o.onnx", "--plugin p.py"),
        ("transplant w.npz --into PROTOTXT -o o.caffemodel", "--caffe-layers Permute"),
        ("transplant CAFFE --into m.onnx -o o.onnx --expect w.npz", "--reference-python python"),
    ],
)
def test_an_option_that_would_be_ignored_is_refused(cli, line, option):
    code, _, error = cli(*words_of(f"{line} {option}"))
    assert code == 2 and option.split()[0] in error and "Leave it out" in error


@pytest.mark.parametrize("function", [modelport.load, modelport.load_weights, modelport.Predictor])
def test_python_refuses_them_too(function):
    with pytest.raises(modelport.InputError, match="--signature"):
        function("m.onnx", signature="other")


def test_every_reader_but_tf2onnx_is_native():
    assert modelport.convert(CAFFE, "o.onnx", engine="native", force=True, trust_source=True, verify=False)


@pytest.mark.parametrize("python", ["/bin/false", "/bin/true", "missing", sys.executable])
def test_an_interpreter_that_serves_neither_side_is_an_error(cli, python):
    code, _, error = cli("convert", "m.onnx", "-o", "o.caffemodel", "--reference-python", python)
    assert code == 3 and "Caffe" in error and not Path("o.caffemodel").exists()


def test_a_written_net_runs_in_real_caffe(caffe_python):
    real = f"in {caffe_python}"
    assert real in modelport.convert("m.onnx", "o.caffemodel", reference_python=caffe_python).parity.target
    verdict = modelport.verify("m.onnx", ["o.prototxt", "o.caffemodel"], reference_python=caffe_python).parity
    assert verdict.passed and real in verdict.target
    verdict = modelport.convert(CAFFE, "both.caffemodel", reference_python=caffe_python).parity
    assert real in verdict.reference and real in verdict.target


def test_an_interpreter_may_have_the_framework_of_the_source_alone():
    pytest.importorskip("tensorflow")
    verdict = modelport.convert(FROZEN, "o.caffemodel", reference_python=sys.executable).parity
    assert sys.executable in verdict.reference and "NumPy interpreter" in verdict.target


def test_shared_defaults_go_only_to_the_entries_that_take_them():
    Path("modelport.toml").write_text(f"""
        version = 1
        [defaults]
        tolerance = 1e-3
        signature = "other"
        engine = "tf2onnx"
        force = true
        opset = 13
        reference-python = '{sys.executable}'
        [[convert]]
        source = "m.onnx"
        output = "a.caffemodel"
        [[convert]]
        source = "m.onnx"
        output = "b.onnx"
        verify = false
        [[convert]]
        source = "m.onnx"
        output = "c.npz"
        [[convert]]
        source = "m.onnx"
        output = "d.onnx"
        signature = "its own"
    """)
    outcomes = modelport.check(jobs=1).outcomes
    assert [outcome.result for outcome in outcomes] == ["passed", "done", "done", "refused"]
    assert outcomes[0].report.parity.tolerance == 1e-3 and "--signature" in outcomes[3].message


@pytest.mark.parametrize("line", ["verify m.onnx --against CAFFE", "transplant w.npz --into PROTOTXT --dry-run"])
def test_a_misspelt_assumption_is_refused_for_a_second_model_too(cli, line):
    code, _, error = cli(*words_of(line), "--assume", "corp=aligned")
    assert code == 2 and "Did you mean 'crop'" in error


def test_an_assumption_reaches_the_architecture_of_a_transplant():
    Path("net.prototxt").write_text("""
        input: "x" input_shape { dim: [1, 1, 4, 4] }
        layer { name: "wide" type: "Convolution" bottom: "x" top: "wide"
                convolution_param { num_output: 1 kernel_size: 1 pad: 2 bias_term: false } }
        layer { name: "y" type: "Crop" bottom: "wide" bottom: "x" top: "y" }""")
    np.savez("w.npz", **{"wide/0": np.float32([[[[2]]]])})
    modelport.transplant(
        "w.npz", "net.prototxt", "o.onnx", assume="crop=aligned", verify=False, map={"framework": "caffe"}
    )
    x = np.arange(16, dtype=np.float32).reshape(1, 1, 4, 4)
    np.testing.assert_array_equal(modelport.Predictor("o.onnx").predict(x), 2 * x)


@pytest.mark.parametrize(
    ("files", "choice"),
    [(["shapes.cfg", "shapes.weights"], "classes=linear"), (["shapes.keras"], "upsampling=nearest")],
)
def test_an_assumption_about_a_layer_that_the_model_lacks_is_refused(files, choice):
    with pytest.raises(modelport.InputError, match="does not apply: the model has no"):
        modelport.load([EXAMPLES / file for file in files], assume=choice)
