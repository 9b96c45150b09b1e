"""The command line's contract: exit codes, streams, and an output that is whole or untouched."""

import json
import os
import pty
import resource
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest

from modelport.graph import Builder, lazy, operands
from tests.support.graphs import noise
from tests.support.models import CAFFE, FROZEN, save_convnet

PROGRAM = [sys.executable, "-m", "modelport"]


@pytest.fixture
def output(tmp_path):
    (folder := tmp_path / "out").mkdir()
    (folder / "model.onnx").write_text("old")
    return folder / "model.onnx"


def is_untouched(output):
    return output.read_text() == "old" and list(output.parent.iterdir()) == [output]


def test_the_result_names_the_reference_the_inputs_and_each_error(cli, output):
    code, out, err = cli("convert", *reversed(CAFFE), "-o", output, "--json")
    result = json.loads(out)
    assert (code, err, result["ok"], result["written"]) == (0, "", True, [str(output)])
    assert "NumPy" in result["parity"]["reference"] and result["parity"]["inputs"]
    assert [each["name"] for each in result["parity"]["outputs"]] == ["probabilities"]
    assert result["inputs"][0]["shape"] == [-1, 3, 20, 20]


def test_a_wrong_conversion_is_not_written(cli, output, monkeypatch):
    def flip_a_kernel(model, **_):
        conv = next(node for node in model.graph if node.op_type == "Conv")
        kernel = operands(conv)[1]
        conv.replace_input_with(1, Builder(model).constant(lazy(kernel).numpy()[..., ::-1]))

    monkeypatch.setattr("modelport.passes.simplify", flip_a_kernel)
    code, out, err = cli("convert", *CAFFE, "-o", output)
    assert code == 1 and "conv1" in out and "not written" in err and is_untouched(output)


def test_a_written_file_with_one_kernel_flipped_fails_verify(cli, output):
    assert cli("convert", *CAFFE, "-o", output).code == 0
    assert cli("verify", *CAFFE, "--against", output).code == 0
    model = onnx.load(output)
    kernel = next(tensor for tensor in model.graph.initializer if list(tensor.dims) == [16, 8, 3, 3])
    kernel.raw_data = onnx.numpy_helper.to_array(kernel)[..., ::-1].tobytes()
    onnx.save(model, output)
    assert cli("verify", *CAFFE, "--against", output).code == 1


BAD_FILES = {
    "empty": (b"", "empty"),
    "cut off": (FROZEN.read_bytes()[:-3000], "cut off"),
    "noise": (noise(99).tobytes(), "not a format"),
    "prose": (b"Dear reader,\n", "not a format"),
    "lfs pointer": (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "git lfs pull"),
    "web page": (b"\n<!DOCTYPE html><html>", "web page"),
    "solver": (b'net: "train.prototxt"\nbase_lr: 0.01\n', "solver"),
    "utf-16": (CAFFE[0].read_text().encode("utf-16"), "UTF-8"),
    "archive": (b"\x1f\x8b\x08\x00rest", "Unpack"),
    "no weights": (CAFFE[0].read_bytes(), "no weights"),
}


@pytest.mark.parametrize(("content", "cause"), BAD_FILES.values(), ids=BAD_FILES)
def test_a_bad_file_is_named_with_its_cause(cli, output, tmp_path, content, cause):
    (source := tmp_path / "my model.bin").write_bytes(content)
    code, out, err = cli("convert", source, "-o", output)
    assert (code, out) == (2, "") and "my model.bin" in err and cause in err and is_untouched(output)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["nowhere.pb"], "nowhere.pb: no such file"),
        ([FROZEN, CAFFE[0]], "do not make one model"),
        ([*CAFFE, "--outputs", "logit"], "Did you mean 'logits'"),
        ([FROZEN, "--outputs", "probabilites"], "Did you mean 'probabilities'"),
        ([FROZEN, "--inputs", "image[1,0,20,3]"], "--inputs"),
        ([FROZEN, "--inputs", "image[1,20"], "--inputs"),
        ([FROZEN, "--set", "image"], "NAME=VALUE"),
        ([FROZEN, "--opset", "12"], "--opset"),
        ([FROZEN, "--tolerance", "nan"], "--tolerance"),
        ([FROZEN, "--caffe-layers", "Permute"], "--caffe-layers"),
        ([FROZEN, "--layout", "caffe"], "--layout"),
    ],
)
def test_bad_usage(cli, output, arguments, words):
    code, out, err = cli("convert", *arguments, "-o", output, "--json")
    assert code == 2 and words in err and words in json.loads(out)["error"] and is_untouched(output)


@pytest.mark.parametrize(("name", "words"), [("model.pt", "suffix"), ("lost/model.onnx", "does not exist")])
def test_a_bad_output_path(cli, tmp_path, name, words):
    code, _, err = cli("convert", *CAFFE, "-o", tmp_path / name)
    assert code == 2 and words in err and not list(tmp_path.iterdir())


def test_an_output_that_is_also_a_source_is_refused(cli, tmp_path):
    before = save_convnet(tmp_path / "net.onnx").read_bytes()
    (tmp_path / "link.onnx").symlink_to("net.onnx")
    code, _, err = cli("convert", tmp_path / "link.onnx", "-o", tmp_path / "net.onnx")
    assert code == 2 and "also a source" in err and (tmp_path / "net.onnx").read_bytes() == before


def test_the_sources_prototxt_is_not_replaced_even_by_force(cli, tmp_path):
    prototxt = shutil.copy(CAFFE[0], tmp_path / "net.prototxt")
    code, _, err = cli("convert", prototxt, CAFFE[1], "-o", tmp_path / "net.caffemodel", "--force")
    assert code == 2 and "also a source" in err and prototxt.read_bytes() == CAFFE[0].read_bytes()


def test_a_full_disk_leaves_the_old_output(output):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    done = subprocess.run([*PROGRAM, "convert", *CAFFE, "-o", output], capture_output=True, text=True, preexec_fn=limit)
    assert done.returncode == 2 and "could not be written" in done.stderr and is_untouched(output)


def test_ctrl_c_leaves_the_old_output(cli, output, monkeypatch):
    def interrupt(file, parts):
        file.write(b"half")
        raise KeyboardInterrupt

    monkeypatch.setattr("modelport.core.protobuf.streaming.stream_parts", interrupt)
    assert cli("convert", *CAFFE, "-o", output).code == 130 and is_untouched(output)


@pytest.mark.parametrize("name", ["m.onnx", "m.caffemodel", "m.npz", "m.safetensors"])
def test_the_same_input_gives_the_same_bytes(tmp_path, name):
    written = []
    for seed in "12":
        (folder := tmp_path / seed).mkdir()
        command = [*PROGRAM, "convert", FROZEN, "-o", folder / name, "--no-verify"]
        subprocess.run(command, check=True, capture_output=True, env=os.environ | {"PYTHONHASHSEED": seed})
        written.append({file.name: file.read_bytes() for file in folder.iterdir()})
    assert written[0] == written[1] and name in written[0]


@pytest.mark.parametrize(
    ("arguments", "absent"),
    [
        (["--help"], ["numpy", "google.protobuf", "rich"]),
        (["convert", FROZEN, "-o", "m.onnx", "--no-verify"], ["tensorflow", "onnxruntime", "sympy", "h5py", "rich"]),
    ],
)
def test_a_command_imports_only_what_it_needs(tmp_path, arguments, absent):
    command = [sys.executable, "-X", "importtime", *PROGRAM[1:], *arguments]
    log = subprocess.run(command, check=True, capture_output=True, text=True, cwd=tmp_path).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "modelport.core.options" in imported and imported.isdisjoint(absent)


def test_a_terminal_sees_progress(output):
    screen, terminal = pty.openpty()
    command = [*PROGRAM, "convert", *CAFFE, "-o", output]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=terminal, env=os.environ | {"TERM": "xterm"})
    assert b"Checking parity" in os.read(screen, 1 << 16)


def test_inspect_lists_ops_weights_and_what_is_not_supported(cli, tmp_path):
    (prototxt := tmp_path / "net.prototxt").write_text(CAFFE[0].read_text().replace('"Softmax"', '"Frob\\033[2J"'))
    code, out, _ = cli("inspect", prototxt, CAFFE[1], "--json")
    result = json.loads(out)
    tables = {table["title"]: table["rows"] for table in result["tables"]}
    assert code == 0 and ["Convolution", 2] in tables["Operators"]
    assert tables["Unsupported"] == [["probabilities", "Frob\x1b[2J", "not supported"]]
    assert ["conv2/0", "float32", [16, 8, 3, 3], "conv", "OIHW"] in tables["Weights"]
    assert result["facts"]["parameters"] == sum(np.prod(row[2]) for row in tables["Weights"])
    assert (
        "\x1b" not in cli("inspect", prototxt).out + cli("convert", prototxt, CAFFE[1], "-o", tmp_path / "m.onnx").err
    )


@pytest.mark.parametrize("arguments", ["m.onnx", "m.onnx --precision int8-dynamic", "m.caffemodel", "m.npz"])
def test_an_output_folder_whose_name_is_not_utf8(cli, tmp_path, arguments):
    (folder := tmp_path / os.fsdecode(b"caf\xe9")).mkdir()
    name, *options = arguments.split()
    code, _, err = cli("convert", *CAFFE, "-o", folder / name, *options)
    assert (code, err) == (0, "") and (folder / name).exists()
