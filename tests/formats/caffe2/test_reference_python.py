"""`--reference-python`: the channel to another interpreter, and real Caffe and Caffe2 behind it."""

import ast
import os
import shlex
import subprocess
import sys
import time
from pathlib import Path

import h5py
import numpy as np
import pytest

import modelport
from modelport import UnverifiedError
from modelport.core.errors import RejectedInputs
from modelport.core.worker import serve
from modelport.core.worker.channel import Channel
from tests.formats.caffe2.nets import Net, noise, operator, runner
from tests.support.graphs import assert_close

FORMATS = Path(serve.__file__).parents[2] / "formats"
WORKERS = [Path(serve.__file__), *sorted([*FORMATS.glob("*/worker.py"), *FORMATS.glob("*/execution/*.py")])]

STAND_IN = """
import os, time, numpy as np

class Worker:
    description = "Stand-in"

    def __init__(self, arrays, aborts):
        self.aborts = aborts

    def run(self, arrays, then=""):
        print("noise on the standard output", flush=True)
        exec(then)
        return {**arrays, "pid": np.array(os.getpid())}
"""


@pytest.fixture
def python(tmp_path):
    """This interpreter, serving a stand-in for whichever worker it is asked for."""
    main = "\nimport sys\nfrom modelport.core.worker import serve\n"
    main += "serve.import_worker = lambda name: sys.modules['__main__']\nserve.main()"
    (script := tmp_path / "stand_in.py").write_text(STAND_IN + main)
    path = tmp_path / "python"
    path.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} {shlex.quote(str(script))} "$@"\n')
    path.chmod(0o755)
    return path


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize("script", WORKERS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_workers_are_written_in_python_3_7(script):
    assert ast.parse(script.read_text(), feature_version=(3, 7)).body


def test_arrays_cross_unchanged_and_one_process_serves_all_runs(python):
    channel = Channel(python, "caffe.worker", "Caffe", {}, aborts=False)
    arrays = {"größe": noise(300, 200).T, "flags": noise(3) > 0, "scalar": np.array(7), "empty": np.zeros((0, 2))}
    actual = channel.run(arrays)
    assert actual.pop("pid") == channel.run({})["pid"]
    np.testing.assert_equal(actual, arrays)
    assert [value.dtype for value in actual.values()] == [value.dtype for value in arrays.values()]


ABORT = "print('F0101 00:00:00 1 net.cpp:1] Check failed: shapes\\n  @ frame', flush=True); os._exit(134)"


@pytest.mark.parametrize("aborts, then", [(False, "raise ValueError('Check failed: shapes')"), (True, ABORT)])
def test_the_worker_survives_inputs_that_it_rejects(aborts, then, python):
    channel = Channel(python, "caffe.worker", "Caffe", {}, aborts=aborts)
    with pytest.raises(RejectedInputs, match=r"^Check failed: shapes$"):
        channel.run({}, then=then)
    assert channel.run({"x": np.array(3)})["x"] == 3


@pytest.mark.parametrize("then", ["raise OSError('Check failed: shapes')", ABORT])
def test_any_other_failure_leaves_parity_unchecked(then, python):
    with pytest.raises(UnverifiedError, match="Check failed: shapes"):
        Channel(python, "caffe.worker", "Caffe", {}, aborts=False).run({}, then=then)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_worker_ends_with_its_channel(python):
    channel = Channel(python, "caffe.worker", "Caffe", {}, aborts=False)
    pid = channel.run({})["pid"]
    assert is_running(pid)
    del channel
    assert not is_running(pid)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("aborts", [False, True])
def test_a_busy_worker_does_not_outlive_a_killed_parent(aborts, python, tmp_path):
    os.mkfifo(pipe := tmp_path / "pid")
    then = f"open({str(pipe)!r}, 'w').write(str(os.getpid())); time.sleep(100)"
    call = f"Channel({str(python)!r}, 'caffe.worker', 'Caffe', {{}}, aborts={aborts}).run({{}}, then={then!r})"
    with subprocess.Popen([sys.executable, "-c", f"from {Channel.__module__} import Channel; {call}"]) as parent:
        pid = int(pipe.read_text())
        parent.kill()
    assert any(not is_running(pid) or time.sleep(0.05) for _ in range(600))


@pytest.mark.parametrize("interpreter, cause", [(sys.executable, "No module named 'caffe2'"), ("absent", "No such")])
def test_a_useless_interpreter_exits_with_3_and_writes_nothing(interpreter, cause, cli, tmp_path):
    paths = Net().add("MaxPool", "x", "y", kernel=2).save(tmp_path)
    outcome = cli("convert", *paths, "-o", tmp_path / "out.onnx", "--reference-python", interpreter)
    assert outcome.code == 3 and cause in " ".join(outcome.err.split())
    assert not (tmp_path / "out.onnx").exists()


def test_real_caffe2_runs_only_what_the_result_needs(caffe2_python, tmp_path):
    net = Net().given(w=noise(2, 3, 3, 3)).add("Conv", "x w", "y", kernel=3)
    net.setup.append(operator("Save", "w", "", db=str(tmp_path / "saved"), db_type="minidb", absolute_path=1))
    report = modelport.convert(net.save(tmp_path), tmp_path / "out.onnx", reference_python=caffe2_python)
    assert report.parity.passed and str(caffe2_python) in report.parity.reference
    assert not (tmp_path / "saved").exists()


PROTOTXTS = {
    "training": """
        layer { name: "db" type: "Data" top: "data" top: "label" data_param { source: "absent" batch_size: 1 } }
        layer { name: "conv" type: "Convolution" bottom: "data" top: "conv"
                convolution_param { num_output: 2 kernel_size: 1 pad: 1 bias_term: false } }
        layer { name: "relu" type: "TanH" bottom: "conv" top: "conv" include { phase: TRAIN } }
        layer { name: "relu" type: "ReLU" bottom: "conv" top: "conv" include { phase: TEST } }
        layer { name: "loss" type: "SoftmaxWithLoss" bottom: "conv" bottom: "label" top: "loss" }""",
    "v1": """
        input: "data" input_dim: 1 input_dim: 3 input_dim: 4 input_dim: 5
        layers { name: "conv" type: CONVOLUTION bottom: "data" top: "conv"
                 convolution_param { num_output: 2 kernel_size: 1 pad: 1 bias_term: false } }
        layers { name: "relu" type: RELU bottom: "conv" top: "conv" }""",
    "v0": """
        input: "data" input_dim: 1 input_dim: 3 input_dim: 4 input_dim: 5
        layers { layer { name: "pad" type: "padding" pad: 1 } bottom: "data" top: "padded" }
        layers { layer { name: "conv" type: "conv" num_output: 2 kernelsize: 1 biasterm: false }
                 bottom: "padded" top: "conv" }
        layers { layer { name: "relu" type: "relu" } bottom: "conv" top: "conv" }""",
}


def save_caffe(folder, text):
    (folder / "net.prototxt").write_text(text)
    with h5py.File(folder / "weights", "w") as file:
        file["data/conv/0"] = noise(2, 3, 1, 1)
    return [folder / "net.prototxt", folder / "weights"]


@pytest.mark.parametrize("text", PROTOTXTS.values(), ids=PROTOTXTS)
def test_real_caffe_runs_any_part_of_any_generation(text, caffe_python, tmp_path):
    real, x = runner(save_caffe(tmp_path, text), reference_python=caffe_python), noise(2, 3, 4, 5)
    conv = np.einsum("nchw,oc->nohw", np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), noise(2, 3, 1, 1)[..., 0, 0])
    with pytest.raises(RejectedInputs, match="Check failed"):
        real.run({"data": noise(2, 4, 4, 5)[0, 0]}, ["conv"])
    assert_close(real.run({"data": x}, ["conv@conv", "conv"]), {"conv@conv": conv, "conv": np.maximum(conv, 0)})
    assert_close(real.run({"data": x, "conv@conv": x}, ["conv"]), {"conv": np.maximum(x, 0)})


def test_real_caffe_still_works_in_place(caffe_python, tmp_path):
    """Where a sum is written over its first term, Caffe loses that term."""
    text = 'input: "a" input: "b" layer { name: "sum" type: "Eltwise" bottom: "a" bottom: "b" top: "a" }'
    real = runner(save_caffe(tmp_path, text), reference_python=caffe_python)
    assert_close(real.run({"a@input": noise(2, 3), "b": noise(2, 3, seed=1)}, ["a"]), {"a": noise(2, 3, seed=1)})


def test_real_caffe_takes_no_index_outside_a_table(caffe_python, tmp_path):
    text = """input: "x" layer { name: "embed" type: "Embed" bottom: "x" top: "y"
                                 embed_param { input_dim: 3 num_output: 2 } }"""
    with pytest.raises(RejectedInputs, match="none of its indices"):
        runner(save_caffe(tmp_path, text), reference_python=caffe_python).run({"x": np.float32([3])}, ["y"])


@pytest.mark.parametrize("kind, cause", [("ReLU6", "has no ReLU6"), ("Python", "--trust-source")])
def test_layers_that_real_caffe_lacks_or_must_not_run(kind, cause, caffe_python, tmp_path):
    paths = save_caffe(tmp_path, PROTOTXTS["training"].replace('"ReLU"', f'"{kind}"'))
    with pytest.raises(UnverifiedError, match=cause):
        runner(paths, reference_python=caffe_python).run({"data": noise(1, 3, 4, 5)}, ["conv"])
