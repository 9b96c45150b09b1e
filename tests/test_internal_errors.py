"""A fault of our own is exit 4. It says where it happened, and never blames the user's files."""

import errno
import json
import pickle
import subprocess
import sys
from dataclasses import replace
from functools import wraps
from pathlib import Path

import pytest

import modelport
from modelport.commands.check import workers
from modelport.commands.check.config import Job
from modelport.core.errors import InputError, InternalError, reading
from modelport.formats.caffe.layers import lowers
from modelport.formats.caffe.reference import LAYERS
from tests.support.fallback import run_worker_here
from tests.support.models import CAFFE, FROZEN

PROGRAM = [sys.executable, "-m", "modelport"]


def failing(error):
    def fail(*_, **__):
        raise error

    return fail


def assert_ours(text, *places):
    assert all(place in text for place in places) and "Please report it" in text, text
    assert "malformed" not in text and "damaged" not in text


@pytest.mark.parametrize("kind", [NameError, TypeError, ValueError, KeyError, AttributeError, ZeroDivisionError])
def test_a_fault_in_a_lowering_names_the_file_the_op_and_the_node(monkeypatch, tmp_path, kind):
    bug, softmax = kind("oops"), lowers["Softmax"]
    monkeypatch.setitem(lowers, "Softmax", replace(softmax, function=wraps(softmax.function)(failing(bug))))
    with pytest.raises(modelport.InternalError) as raised:
        modelport.convert(CAFFE, tmp_path / "m.onnx")
    assert_ours(str(raised.value), "shapes.prototxt", "Softmax 'probabilities'", kind.__name__)
    assert raised.value.__cause__ is bug and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "function",
    [
        "modelport.passes.simplify",
        "modelport.formats.onnx.writer.write",
        "modelport.core.protobuf.parsing.read_field",
        "modelport.parity.judge.match_by_origin",
        "modelport.commands.convert.describe_model",
        "modelport.cli.as_text",
    ],
)
def test_a_fault_at_any_stage_is_exit_4(cli, monkeypatch, tmp_path, function):
    monkeypatch.setattr(function, failing(NameError("oops")))
    code, _, err = cli("convert", *CAFFE, "-o", tmp_path / "m.onnx")
    assert code == 4 and "Traceback" in err and "in fail" in err
    assert_ours(err.rpartition("modelport: ")[2], "shapes.caffemodel", "NameError: oops")


def test_the_traceback_is_shown_only_on_request(cli, monkeypatch, tmp_path):
    monkeypatch.delenv("MODELPORT_TRACEBACK")
    monkeypatch.setattr("modelport.passes.simplify", failing(KeyError("oops")))
    code, out, err = cli("convert", FROZEN, "-o", tmp_path / "m.onnx", "--no-verify", "--json")
    assert code == json.loads(out)["exit_code"] == 4 and "Traceback" not in err and err.count("shapes.pb") == 1


@pytest.mark.parametrize("kind", [TypeError, KeyError, NameError])
def test_a_fault_in_the_reference_interpreter_is_not_exit_3(cli, monkeypatch, tmp_path, kind):
    monkeypatch.setitem(LAYERS, "Softmax", failing(kind("oops")))
    code, _, err = cli("convert", *CAFFE, "-o", tmp_path / "m.onnx", "--timeout", "60")
    assert code == 4
    assert_ours(err, "checking parity", "Softmax 'probabilities'")


def test_a_fault_in_a_check_worker_is_exit_4(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MODELPORT_TRACEBACK", "1")
    monkeypatch.setattr("modelport.commands.convert.describe_model", failing(KeyError("oops")))
    arguments = {"source": CAFFE, "output": "m.onnx"}
    outcome = workers._run(Job(name="entry", command="convert", arguments=arguments, folder=tmp_path, timeout=60))
    assert (outcome.exit_code, outcome.result) == (4, "internal error")
    assert_ours(outcome.message, "entry", "Traceback")


def test_the_request_for_a_report_is_made_once():
    error = pickle.loads(pickle.dumps(InternalError(str(InternalError("oops")))))
    assert str(error).count("Please report") == 1


@pytest.mark.parametrize(
    ("lowering", "compute"), [("undefined", "x"), ("op.Relu(x)", "undefined"), ("op.Relu(x)", "x + None")]
)
def test_a_fault_in_a_plugin_is_the_plugins(cli, tmp_path, lowering, compute):
    (plugin := tmp_path / "plugin.py").write_text(
        f"import modelport\nlayer = modelport.caffe_layer('Softmax')(lambda op, layer, x: {lowering})\n"
        f"layer.numpy(lambda layer, x: {compute})\n"
    )
    code, _, err = cli("convert", *CAFFE, "-o", tmp_path / "m.onnx", "--plugin", plugin)
    assert code == 2 and "its plugin" in err and "fault in modelport" not in err


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (MemoryError(), "out of memory"),
        (OSError(errno.EMFILE, "Too many open files"), "Too many open files"),
        (ModuleNotFoundError("No module named 'h5py'", name="h5py"), "cannot be imported"),
    ],
)
def test_a_failure_of_the_machine_blames_neither_the_file_nor_modelport(cli, monkeypatch, error, words):
    monkeypatch.delenv("MODELPORT_TRACEBACK")
    monkeypatch.setattr("modelport.core.protobuf.parsing.read_field", failing(error))
    code, _, err = cli("inspect", *CAFFE)
    assert code == 2 and words in err and "damaged" not in err and "report it" not in err


def test_only_parsing_errors_blame_the_file():
    with pytest.raises(InputError, match="not a readable"), reading(Path("m.json"), "file"):
        json.loads("{")
    with pytest.raises(InternalError, match="TypeError"), reading(Path("m.json"), "file"):
        modelport.core.errors.listed(None)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_a_full_stream_is_not_exit_1(stream):
    source = CAFFE[0] if stream == "stdout" else "missing.pb"
    with Path("/dev/full").open("w") as full:
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, stream: full}
        done = subprocess.run([*PROGRAM, "inspect", source], text=True, **streams)
    assert done.returncode == 2
    assert stream == "stderr" or ("No space left" in done.stderr and "Traceback" not in done.stderr)


@pytest.mark.parametrize("is_ours", [True, False])
def test_the_fallback_worker_tells_its_own_faults_from_those_of_tf2onnx(cli, monkeypatch, tmp_path, is_ours):
    worker = pytest.importorskip("modelport.formats.tensorflow.fallback.worker")

    if is_ours:
        monkeypatch.delattr(worker, "freeze")
    else:
        monkeypatch.setattr(worker, "freeze", failing(KeyError("oops")))
    run_worker_here(monkeypatch)
    code, _, err = cli("convert", FROZEN, "-o", tmp_path / "m.onnx", "--engine", "tf2onnx", "--no-verify")
    assert (code, "in translate_graph" in err, "tf2onnx, failed" in err) == (
        (4, True, False) if is_ours else (2, False, True)
    )
