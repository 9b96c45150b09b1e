"""What a written file looks like, how it trains, and when it is run or replaced."""

import ast
import shutil
import subprocess
import sys

import numpy as np
import pytest

import modelport
from modelport.core.options import WriteOptions
from modelport.core.tables import table
from modelport.formats.onnx.writer import write as write_onnx
from modelport.formats.pytorch import authorship
from modelport.formats.pytorch.writer import layout, write
from modelport.formats.pytorch.writer.emit import elementwise
from tests.formats.pytorch.writing import assert_like_onnx_runtime, assert_ruff_accepts, load, torch
from tests.support.docs import blocks
from tests.support.graphs import build, noise
from tests.support.models import CAFFE, EXAMPLES, FROZEN

nn = torch.nn


def conv_bn(op, x, scope, inputs, outputs, **window):
    def weight(name, values):
        return op.constant(values, name=f"{scope}/{name}")

    op.layer = f"{scope}/Conv2D"
    x = op.Conv(x, weight("weights", noise(outputs, inputs, 3, 3) / 9), pads=(1, 1, 1, 1), **window)
    op.layer = f"{scope}/BatchNorm/FusedBatchNorm"
    names = ("gamma", "beta", "moving_mean", "moving_variance")
    x = op.BatchNormalization(x, *(weight(f"BatchNorm/{n}", abs(noise(outputs, seed=i))) for i, n in enumerate(names)))
    op.layer = f"{scope}/Relu"
    return op.Relu(x)


def residual_net(op, x):
    x = conv_bn(op, x, "net/stem", 3, 4, strides=(2, 2))
    for block in ("net/block_1", "net/block_2"):
        y = conv_bn(op, conv_bn(op, x, f"{block}/a", 4, 6), f"{block}/b", 6, 4)
        op.layer = f"{block}/add"
        x = op.Add(x, y)
    op.layer = "net/pool"
    x = op.Flatten(op.GlobalAveragePool(x))
    op.layer = "net/logits"
    x = op.Gemm(x, noise(4, 5), noise(5))
    op.layer = "net/prob"
    return op.Softmax(x)


@pytest.fixture
def source(tmp_path):
    write_onnx(build(residual_net, x=("batch", 3, "height", "width")), tmp_path / "net.onnx", WriteOptions())
    return tmp_path / "net.onnx"


@pytest.fixture
def written(source):
    modelport.convert(source, source.with_suffix(".py"), verify=False)
    return source.with_suffix(".py")


def test_scopes_are_submodules_and_alike_ones_share_a_class(written):
    _, model = load(written)
    assert [name for name, _ in model.named_children()] == ["stem", "block_1", "block_2", "pool", "logits", "prob"]
    assert type(model.block_1) is type(model.block_2) and type(model.stem) is type(model.block_2.b)
    assert (model.stem.conv.stride, model.block_1.a.conv.stride) == ((2, 2), (1, 1))
    assert_ruff_accepts(written)


def test_batch_norm_keeps_its_statistics(written):
    _, model = load(written)
    assert isinstance(model.stem.BatchNorm, nn.BatchNorm2d) and not model.training
    np.testing.assert_array_equal(model.stem.BatchNorm.running_mean, abs(noise(4, seed=2)))
    np.testing.assert_array_equal(model.stem.conv.weight.detach(), noise(4, 3, 3, 3) / 9)


def test_every_parameter_gets_a_gradient(written):
    _, model = load(written)
    model.train()(torch.from_numpy(noise(3, 3, 8, 6)))[:, 0].log().sum().backward()
    assert [name for name, parameter in model.named_parameters() if not parameter.grad.any()] == []


def test_it_exports_with_an_open_batch(written):
    _, model = load(written)
    program = torch.export.export(model, (torch.rand(2, 3, 8, 8),), dynamic_shapes=({0: torch.export.Dim("n")},))
    x = torch.rand(5, 3, 8, 8)
    torch.testing.assert_close(program.module()(x), model(x))


def test_it_has_only_what_it_uses(written):
    tree = ast.parse(written.read_text())
    assert [node.name for node in tree.body if isinstance(node, ast.FunctionDef)] == ["load"]
    assert "import math" not in written.read_text()
    assert sorted(file.name for file in written.parent.iterdir()) == ["net.onnx", "net.py", "net.safetensors"]


def test_a_scale_and_a_shift_become_no_batch_norm(tmp_path):
    def net(op, x):
        scale, shift = (op.constant(noise(4, 1, 1, seed=i), name=name) for i, name in enumerate(("scale", "shift")))
        return op.Add(op.Mul(op.Relu(op.Conv(x, noise(4, 3, 1, 1))), scale), shift)

    write_onnx(build(net, x=(2, 3, 4, 4)), tmp_path / "net.onnx", WriteOptions())
    modelport.convert(tmp_path / "net.onnx", tmp_path / "net.py")
    (_, model), x = load(tmp_path / "net.py"), torch.rand(2, 3, 4, 4)
    assert torch.equal(model(x), model.train()(x)) and len(list(model.parameters())) == 3


def test_tied_weights_stay_tied(tmp_path):
    def net(op, x):
        w = op.constant(noise(4, 4), name="w")
        layers = {"left": w, "right": w, "back": op.Transpose(w), "other": noise(4, 4)}
        for op.layer, weight in layers.items():
            x = op.Tanh(op.MatMul(x, weight))
        return x

    assert_like_onnx_runtime(build(net, x=(2, 4)), tmp_path / "net.py", {"x": noise(2, 4)})
    _, model = load(tmp_path / "net.py")
    assert model.left.weight is model.right.weight and len(list(model.parameters())) == 2


def test_a_layer_that_is_called_again_is_one_layer(tmp_path):
    def net(op, x):
        w, b = op.constant(noise(4, 4), name="cell/kernel"), op.constant(noise(4), name="cell/bias")
        for op.layer in ("cell/MatMul", "cell/MatMul_1", "other/MatMul"):
            x = op.Tanh(op.Add(op.MatMul(x, w), b))
        return x

    write_onnx(build(net, x=(2, 4)), tmp_path / "net.onnx", WriteOptions())
    assert modelport.convert(tmp_path / "net.onnx", tmp_path / "net.py").parity.passed
    _, model = load(tmp_path / "net.py")
    assert [name for name, _ in model.named_children()] == ["cell", "other"] and len(list(model.parameters())) == 2


def test_an_lstm_is_pytorchs_own(tmp_path):
    def net(op, x):
        y = op.LSTM(op.Transpose(x, perm=(1, 0, 2)), noise(1, 12, 4), noise(1, 12, 3), noise(1, 24), hidden_size=3)
        return op.Transpose(op.Squeeze(y, [1]), perm=(1, 0, 2))

    text = assert_like_onnx_runtime(build(net, x=("n", "t", 4)), tmp_path / "net.py", {"x": noise(2, 5, 4)})
    assert "nn.LSTM(4, 3, batch_first=True)" in text and "transpose" not in text and "squeeze" not in text


def test_a_scope_that_is_left_and_entered_again_still_runs(tmp_path):
    def net(op, x):
        for seed, op.layer in enumerate(("a/one", "b/one", "a/two", "b/two", "c")):
            x = op.Tanh(op.MatMul(x, noise(4, 4, seed=seed)))
        return x

    assert_like_onnx_runtime(build(net, x=(2, 4)), tmp_path / "net.py", {"x": noise(2, 4)})


NAMES = [
    *("forward", "training", "_modules", "__class__", "self", "class", "None", "x", "F", "torch", "max", "Model"),
    *("a-b", "a_b", "a b", "7", "", "ﬁ", "fi", "层", "_v0_", "_m0_", "{}", "load/nn", "load/Tensor", "pad_same"),
    *('"""\nraise SystemExit  #', "a'); import os; ('", "back\\slash", "long" * 40, "long" * 41, "deep/" * 40 + "x"),
]


def test_names_stay_data(tmp_path):
    def net(op, *inputs):
        x, results = op.Sum(*inputs), []
        for seed, op.layer in enumerate(NAMES):
            results.append(x := op.Tanh(op.MatMul(x, op.constant(noise(4, 4, seed=seed) / 4, name=op.layer))))
        return results

    names = [name for name in NAMES if name]
    model = build(net, **dict.fromkeys(names, (2, 4)))
    for value, name in zip(model.graph.outputs, NAMES, strict=True):
        value.name = f"{name}'"
    assert_like_onnx_runtime(model, tmp_path / "net.py", dict.fromkeys(names, noise(2, 4) / 30))
    namespace, module = load(tmp_path / "net.py")
    assert list(namespace["INPUTS"]) == names and len(list(module.parameters())) == len(NAMES)
    assert_ruff_accepts(tmp_path / "net.py")


def test_all_attributes_of_a_module_are_known():
    assert {name for name in dir(nn.Module()) if name[0] != "_"} <= set(table("pytorch")["names"]["module_attributes"])


def test_long_statements_are_laid_out_as_ruff_does(tmp_path):
    lines = []
    for length in range(3, 45):
        a, b = "a" * length, "b" * 20
        for code in (f"f({a}, {b}, k=[{a}, {b}])", f"{a}[{b} + 1 :, :{a}]", f"g({a}) * {b} + g({b}).h({a}, 1e+20)"):
            lines += layout.statement("", "y = ", code, lambda: "part")
    (tmp_path / "long.py").write_text("\n".join(["# ruff: noqa", *lines, ""]))
    assert max(map(len, lines)) == layout.WIDTH
    assert_ruff_accepts(tmp_path / "long.py")


def test_what_cannot_be_written_is_refused_by_name(tmp_path):
    def net(op, x):
        op.layer = "distinct"
        y = op.Unique(x)
        op.layer = "wide"
        return y, op.Add(op.cast(x, np.uint32), 1)

    with pytest.raises(modelport.UnsupportedError, match=r"(?s)Unique \(.?distinct.*Add \(.?wide.*uint32"):
        write(build(net, x=(4,)), tmp_path / "net.py")


@pytest.mark.parametrize("files", [CAFFE, [FROZEN]], ids=["caffe", "tensorflow"])
def test_other_frameworks_pass_parity(files, tmp_path):
    if files != CAFFE:
        pytest.importorskip("tensorflow")
    assert modelport.convert(files, tmp_path / "net.py").parity.passed


def test_parity_finds_a_fault_in_the_written_code(source, monkeypatch):
    monkeypatch.setitem(elementwise.emits, "Relu", lambda code, x: f"F.leaky_relu({code.tensor(x)})")
    with pytest.raises(modelport.MismatchError) as caught:
        modelport.convert(source, source.with_suffix(".py"))
    assert "stem" in str(caught.value.report) and not source.with_suffix(".py").exists()


def test_writing_needs_no_torch_and_a_later_process_needs_trust(source, monkeypatch):
    monkeypatch.setattr(authorship, "_written", set())
    code = "import sys, modelport; sys.modules['torch'] = None; modelport.convert(*sys.argv[1:], verify=False)"
    subprocess.run([sys.executable, "-c", code, source, source.with_suffix(".py")], check=True)
    with pytest.raises(modelport.InputError, match="--trust-source"):
        modelport.verify(source, source.with_suffix(".py"))
    assert modelport.verify(source, source.with_suffix(".py"), trust_source=True)


def test_an_edited_file_is_neither_run_nor_replaced_unasked(source, written):
    written.write_text(written.read_text() + "Path(__file__).with_name('ran').touch()\n")
    with pytest.raises(modelport.InputError, match="--trust-source"):
        modelport.verify(source, written)
    with pytest.raises(modelport.InputError, match=r"edited.*--force"):
        modelport.convert(source, written)
    assert not written.with_name("ran").exists()
    assert modelport.verify(source, written, trust_source=True) and written.with_name("ran").exists()
    assert modelport.convert(source, written, force=True)


def test_a_right_checksum_earns_no_trust(source, written):
    body = written.read_text().partition("\n")[2] + "raise SystemExit\n"
    authorship.checksums.write_with_checksum(written, body, authorship.MARK)
    with pytest.raises(modelport.InputError, match="--trust-source"):
        modelport.verify(source, written)


def test_trained_weights_are_not_replaced_unasked(source, written):
    from safetensors.torch import save_model

    _, model = load(written)
    nn.init.zeros_(model.logits.weight)
    save_model(model, written.with_name("new.safetensors"))
    del model
    written.with_name("new.safetensors").replace(written.with_suffix(".safetensors"))
    with pytest.raises(modelport.InputError, match=r"net\.safetensors.*--force"):
        modelport.convert(source, written)
    assert not modelport.verify(source, written)


def test_the_recipe_for_fine_tuning_runs(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(EXAMPLES, tmp_path / "models"))
    monkeypatch.syspath_prepend(".")
    assert cli("convert", "shapes.prototxt", "shapes.caffemodel", "-o", "shapes.py").code == 0
    (recipe,), names = blocks("writing-pytorch.md", "python"), {}
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        exec(recipe, names)
    tuned = sys.modules.pop("shapes").load("tuned.safetensors")
    assert (tuned(names["images"]).argmax(1) == names["labels"]).float().mean() > 0.9


@pytest.mark.parametrize("shape", [(5, 6, 3), (5, 3), (3,)])
def test_the_batch_norm_of_keras_is_restored(shape, tmp_path):
    pytest.importorskip("tensorflow")
    keras = pytest.importorskip("keras")
    forms = {"whole": {}, "no_scale": {"scale": False}, "no_shift": {"center": False}}
    layers = [keras.layers.BatchNormalization(name=name, **form) for name, form in forms.items()]
    net = keras.Sequential([keras.Input(shape), *layers])
    net.set_weights([abs(noise(3, seed=seed)) for seed in range(len(net.weights))])
    net.save(tmp_path / "net.keras")
    assert modelport.convert(tmp_path / "net.keras", tmp_path / "net.py").parity.passed
    _, model = load(tmp_path / "net.py")
    for layer in layers:
        np.testing.assert_array_equal(getattr(model, layer.name).running_var, layer.moving_variance.numpy())


@pytest.mark.parametrize(
    "indices",
    [
        lambda op, x: op.Add(op.ArgMax(x, axis=1), -2),
        lambda op, x: op.Flatten(op.Sub(op.ArgMax(x, axis=1), 2)),
        lambda op, x: op.cast(op.Clip(x, -4, 4), np.int32),
    ],
)
def test_an_embedding_takes_a_computed_index_from_the_end(indices, tmp_path):
    model = build(lambda op, x: op.Gather(op.constant(noise(9, 4), name="table"), indices(op, x)), x=(6, 3))
    assert "nn.Embedding" in assert_like_onnx_runtime(model, tmp_path / "net.py", {"x": noise(6, 3)})
    assert_ruff_accepts(tmp_path / "net.py")


@pytest.mark.parametrize("counts", [0, 1])
def test_a_volume_may_be_thinner_than_the_kernel_of_its_average(counts, tmp_path):
    settings, x = {"kernel_shape": (3, 3, 3), "pads": (1,) * 6, "count_include_pad": counts}, noise(1, 2, 2, 3, 4)
    model = build(lambda op, x: op.AveragePool(x, **settings), x=x.shape)
    assert_like_onnx_runtime(model, tmp_path / "net.py", {"x": x})


def test_a_file_that_would_hide_its_own_import_is_refused(source):
    with pytest.raises(modelport.InputError, match="would hide the module torch"):
        modelport.convert(source, source.with_name("torch.py"))
    assert not list(source.parent.glob("torch.*"))
