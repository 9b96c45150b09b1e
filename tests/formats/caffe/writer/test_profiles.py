"""A user's own profile, the cost in the result, and `inspect` for a target."""

import json
import re
import shlex

import numpy as np
import pytest

import modelport
from modelport.core.options import options_of
from modelport.core.tables import table
from modelport.formats.caffe.writer.legalize.forks import FORK_LAYERS
from tests.formats.caffe.writer.cases import CASES, IMAGE, convolved, one
from tests.formats.caffe.writer.nets import layer_types, saved
from tests.support import docs
from tests.support.graphs import build
from tests.support.models import FROZEN

STOCK = f"[caffe]\nlayers = {json.dumps(table('caffe_writer')['stock_layers'])}\n"


def profile(folder, text):
    (path := folder / "mine.toml").write_text(text)
    return str(path)


@pytest.fixture
def nnie(tmp_path):
    return profile(tmp_path, docs.blocks("deploying.md", "toml")[0])


@pytest.mark.parametrize(
    ("rule", "layers"),
    [
        ("broadcast_for_eltwise", "Bias"),
        ("compute_constants", "Parameter DummyData Concat"),
        ("fill_dilated_kernel", "Deconvolution"),
        ("lrn_without_k", "LRN"),
        ("tile_as_concat", "Tile"),
    ],
)
def test_a_profile_with_all_of_caffe_gets_no_substitute(rule, layers, real_caffe, tmp_path):
    case, runtime = next(case for case in CASES if case.rule == rule), profile(tmp_path, STOCK)
    assert layer_types(model := case.model(), runtime) == layers and not model.rewrites
    real_caffe.assert_agrees(case.model(), runtime=runtime)


def test_only_the_listed_permute_order_is_used(nnie, real_caffe):
    assert layer_types(build(one("Transpose", perm=(0, 2, 3, 1)), x=IMAGE), nnie) == "Permute"
    real_caffe.assert_agrees(build(one("Transpose", perm=(0, 3, 1, 2)), x=IMAGE), runtime=nnie)


@pytest.mark.parametrize(
    ("limit", "function", "reason"),
    [
        ("max_rank = 4", one("Reshape", [2, 2, 2, 6, 8]), "5 axes, and the limit is 4"),
        ("min_rank = 2", one("Reshape", [-1]), "1 axes, and the least is 2"),
        ("max_kernel = 2", convolved, "kernel of 3, and the limit is 2"),
        ("max_stride = 1", one("MaxPool", kernel_shape=(2, 2), strides=(1, 2)), "stride of 2"),
        ("missing_parameters = ['Softmax.axis']", one("Softmax"), "Softmax with `axis`"),
    ],
)
def test_what_is_past_a_limit_is_refused_with_a_cut_that_works(limit, function, reason, cli, tmp_path):
    def net(op, x):
        x, op.layer = op.Relu(x), "culprit"
        return function(op, x)

    command = ["convert", saved(build(net, x=IMAGE), tmp_path), "-o", tmp_path / "net.caffemodel"]
    command += ["--runtime", profile(tmp_path, STOCK + limit)]
    refused = cli(*command)
    assert refused.code == 2 and all(words in refused.err for words in ("mine cannot", "'culprit'", reason))
    assert cli(*command, *shlex.split(re.search(r"--outputs .*", refused.err)[0])).code == 0


def test_a_cut_without_silence_is_refused(tmp_path):
    source = saved(build(one("Slice", [0], [3], [2]), x=IMAGE), tmp_path)
    with pytest.raises(modelport.UnsupportedError, match="Silence"):
        modelport.convert(source, tmp_path / "n.caffemodel", runtime=profile(tmp_path, "[caffe]\nlayers = ['Slice']"))


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("[onnx]", r"no \[caffe\] table"),
        ("[caffe]", "must list the layer types"),
        ("[cafe]", "Did you mean 'caffe'"),
        ("[caffe]\nlayers = 'ReLU'", "must be a list, each entry text"),
        ("[caffe]\nlayers = ['Relu6']", "Did you mean 'ReLU6'"),
        (STOCK + "max_rnak = 4", "Did you mean 'max_rank'"),
        (STOCK + "max_rank = true", "must be a whole number"),
        (STOCK + "max_kernel = -1", "cannot be negative"),
        (STOCK + "scale_axes = 'chanels'", "Did you mean 'channels'"),
        (STOCK + "permute_orders = [[1, 2]]", "each axis once"),
    ],
)
def test_a_mistake_in_a_profile_is_named(text, complaint, tmp_path):
    with pytest.raises(modelport.InputError, match=rf"mine\.toml.*{complaint}"):
        modelport.convert(FROZEN, tmp_path / "net.caffemodel", runtime=profile(tmp_path, text))


def test_the_result_and_inspect_tell_the_cost(tmp_path):
    source = saved(build(lambda op, x: op.Flatten(op.Softsign(x)), x=(1, 10, 500, 500)), tmp_path)
    expected = {"layers": 5, "source_layers": 2, "blob_megabytes": 40.0}  # the Flatten shares its bottom's memory
    assert expected.items() <= modelport.convert(source, tmp_path / "net.caffemodel", verify=False).facts.items()
    assert expected.items() <= modelport.inspect(source, target="caffe").facts.items()


def test_inspect_answers_for_a_target_and_runtime(tmp_path):
    source = saved(build(lambda op, x: op.Log(op.Abs(x)), x=IMAGE), tmp_path)
    assert modelport.inspect(source, target="caffe").facts["unsupported"] == 0
    report = modelport.inspect(source, target="caffe", runtime="rknn")
    assert [row[1:] for row in report.tables[-1].rows] == [["Log", "it takes the layer Log"]]
    assert "--outputs" in report.notes[-1]
    with pytest.raises(modelport.InputError, match="--runtime needs --target"):
        modelport.inspect(source, runtime="rknn")


def test_the_help_and_the_table_list_every_fork_layer():
    assert set(table("caffe_writer")["fork_layers"]) == FORK_LAYERS.keys()
    assert FORK_LAYERS.keys() <= set(re.findall(r"\w+", options_of("convert")["caffe_layers"].help))


@pytest.mark.parametrize(
    "branch",
    [
        one("Log"),
        one("Reciprocal"),
        one("Pow", -2.0),
        lambda op, x: op.Div(op.Tanh(x), op.Abs(x)),
        lambda op, x: op.Sigmoid(op.Sqrt(x)),
        lambda op, x: op.Softmax(op.Pow(x, 0.5)),
    ],
)
def test_a_mask_that_would_make_nan_is_refused(branch):
    model = build(lambda op, x: op.Where(np.eye(4, dtype=bool), branch(op, x), x), x=(1, 2, 4, 4))
    with pytest.raises(modelport.UnsupportedError, match=r"Where.*may be infinite"):
        layer_types(model, "opencv")
