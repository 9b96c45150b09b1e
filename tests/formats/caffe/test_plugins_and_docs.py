"""Custom layers, the worked example, and the manual's table of forks."""

import re

import numpy as np
import pytest

import modelport
from modelport.core.tables import table
from modelport.formats.caffe.layers import lowers
from modelport.formats.caffe.reference import LAYERS
from tests.formats.caffe.cases import one
from tests.support import docs
from tests.support.caffe import converted, inputs, interpreted, layer, write_net
from tests.support.graphs import assert_close, noise, run_onnx

MANUAL = docs.page("caffe-forks.md")
(GAIN,) = docs.blocks("caffe.md", "python")
FEEDS = {"x": np.float32([[1, -2]])}


@pytest.fixture
def files(tmp_path):
    return write_net(tmp_path, inputs(x=(1, 2)) + one("Gain", "gain: 3"), {"y/0": [10, 20]})


def plugin(folder, source):
    (folder / "plugin.py").write_text(source)
    return folder / "plugin.py"


def test_the_manuals_plugin_converts_and_does_not_outlive_its_conversion(files, tmp_path):
    assert modelport.convert(files, tmp_path / "net.onnx", plugin=plugin(tmp_path, GAIN)).parity.passed
    assert_close(run_onnx(tmp_path / "net.onnx", FEEDS), {"y": [[13, 14]]})
    with pytest.raises(modelport.UnsupportedError, match="Gain"):
        modelport.load(files)


@pytest.mark.parametrize(
    ("source", "code", "words"),
    [
        (GAIN.replace("op.Add", "op.Sub"), 1, "differ"),
        (GAIN.partition("@gain.numpy")[0], 3, "NumPy function"),
        (GAIN.replace('["gain"]', '["gian"]'), 2, "KeyError"),
        (GAIN.replace("return op.Add", "op.Add"), 2, "must return"),
        (GAIN.replace('("Gain")', ""), 2, "@caffe_layer("),
        ("import modelport", 2, "defines no layer"),
        ("def (", 2, "SyntaxError"),
    ],
)
def test_a_faulty_plugin(cli, files, tmp_path, source, code, words):
    outcome = cli("convert", *files, "--plugin", plugin(tmp_path, source), "-o", tmp_path / "net.onnx")
    assert outcome.code == code and words in " ".join(outcome.err.split())


def test_a_name_wins_over_a_type(tmp_path):
    source = """import modelport
modelport.caffe_layer(name="b")(lambda op, layer, x: op.Neg(x))
modelport.caffe_layer("ReLU")(lambda op, layer, x: op.Abs(x))
"""
    files = write_net(tmp_path, inputs(x=(1, 2)) + one("ReLU", tops="a") + one("ReLU", tops="b"))
    assert_close(converted(files, FEEDS, plugin=plugin(tmp_path, source)), {"a": [[1, 2]], "b": [[-1, 2]]})


def test_the_worked_example(tmp_path):
    settings = """python_param { module: 'rpn.proposal_layer' layer: 'ProposalLayer' param_str: "'feat_stride': 16" }"""
    text = inputs(scores=(1, 18, 9, 12), moves=(1, 36, 9, 12), info=(1, 3)) + layer(
        "Python", "scores moves info", "y", settings
    )
    files, example = write_net(tmp_path, text, {}), docs.ROOT / "scripts/examples/caffe_plugin.py"
    feeds = {
        "scores": np.abs(noise(1, 18, 9, 12)),
        "moves": noise(1, 36, 9, 12) / 4,
        "info": np.float32([[144, 192, 2]]),
    }
    feeds["scores"][0, 9 + 3, 4, 5], feeds["moves"][0, 12:16, 4, 5] = 99, 0  # the square anchor of 128 pixels
    actual = converted(files, feeds, plugin=example)
    assert actual["y"][0].tolist() == [0, 24, 8, 152, 136] and len(actual["y"]) > 10
    assert_close(actual, interpreted(files, feeds, "y", plugin=example))


def test_the_converter_and_the_interpreter_have_the_same_layers():
    assert set(lowers) == set(LAYERS)


def test_the_manual_gives_each_forks_layer_its_origin():
    rows = re.findall(r"\| (.*) \|\n", MANUAL.partition("| From | Layers |")[2].partition("\n\n")[0] + "\n")
    listed = {name.split()[0] for row in rows for name in row.partition(" | ")[2].split(", ")}
    stock = {*table("caffe_writer")["stock_layers"], "BatchReindex", "Filter", "SharedMemory"}
    assert listed == set(lowers) - stock
