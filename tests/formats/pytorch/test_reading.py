"""Modules, exported programs and TorchScript as sources."""

import copy
import subprocess
import sys

import numpy as np
import onnx
import pytest

import modelport
from modelport import InputError, UnsupportedError
from modelport.testing import assert_parity
from tests.formats.caffe.writer.nets import written_layers
from tests.formats.pytorch.modules import Net, assert_computes, freeze, image, nn, script, seeded, torch, trace
from tests.support.graphs import assert_close, run_onnx

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, net = tmp_path_factory.mktemp("pytorch"), seeded()
    shapes = {"image": {0: torch.export.Dim("batch")}}
    torch.export.save(torch.export.export(net, (image(2, 3, 8, 6),), dynamic_shapes=shapes), folder / "net.pt2")
    trace(net, image()).save(folder / "traced.pt")
    script(net).save(folder / "scripted.pt")
    with torch.no_grad():
        net.layer2[1].conv1.weight[0] *= -1
    torch.onnx.export(net, (image(),), folder / "faulty.onnx", dynamo=False)
    return folder


def test_a_module_in_training_is_converted_as_in_eval_and_left_as_it_was(tmp_path):
    net = seeded().train()
    net.layer2[0].eval()
    before, modes = copy.deepcopy(net.state_dict()), [part.training for part in net.modules()]
    report = modelport.convert(net, tmp_path / "net.onnx", data=image(), inputs={"image": [-1, 3, -1, -1]})
    assert report.parity.passed
    assert modes == [part.training for part in net.modules()]
    assert all(torch.equal(before[name], tensor) for name, tensor in net.state_dict().items())
    assert not any(part._forward_hooks or part._forward_pre_hooks for part in net.modules())
    assert_computes(tmp_path / "net.onnx", net.eval(), image=image(3, 3, 11, 9))


@pytest.mark.parametrize("kind", ["observer", "traced in training"])
def test_a_module_that_writes_to_its_buffers_is_refused_and_left_as_it_was(tmp_path, kind):
    module = torch.ao.quantization.FakeQuantize() if kind == "observer" else trace(nn.BatchNorm2d(3), image())
    before = copy.deepcopy(module.state_dict())
    with pytest.raises(UnsupportedError, match="writes to its buffers"):
        modelport.convert(module, tmp_path / "net.onnx", data=image(), verify=False)
    assert all(torch.equal(before[name], tensor) for name, tensor in module.state_dict().items())


def test_buffers_that_are_only_read_may_be_of_any_kind(tmp_path):
    module = nn.Sequential(nn.LazyBatchNorm2d())
    module.register_buffer("missing", torch.tensor([torch.nan, -torch.inf]))
    module.register_buffer("mask", torch.tensor([True, False]))
    module.register_buffer("small", torch.ones(2).to(torch.float8_e4m3fn))
    module.register_buffer("sparse", torch.eye(2).to_sparse())
    torch.onnx.export(nn.BatchNorm2d(3).eval(), (image(),), tmp_path / "net.onnx", dynamo=False)
    assert_parity(module, tmp_path / "net.onnx", data=image())


def test_layers_are_named_by_module_path(tmp_path):
    modelport.convert(seeded(), tmp_path / "net.caffemodel", data=image(), verify=False)
    names = {layer.name for layer in written_layers(tmp_path / "net.prototxt")}
    assert {"stem", "layer2.0.conv1", "layer2.1.conv2", "fc"} <= names


@pytest.mark.parametrize("name", ["net.pt2", "traced.pt", "scripted.pt"])
def test_a_file_is_converted_only_if_it_is_trusted(files, tmp_path, name):
    with pytest.raises(InputError, match="--trust-source"):
        modelport.convert(files / name, tmp_path / "net.onnx")
    modelport.convert(files / name, tmp_path / "net.onnx", trust_source=True, inputs="image[-1,3,8,6]")
    assert "layer2.1.conv1" in [node.name for node in onnx.load(tmp_path / "net.onnx").graph.node]
    assert_computes(tmp_path / "net.onnx", seeded(), image=image(3, 3, 8, 6))


@pytest.mark.parametrize("name", [None, "net.pt2", "traced.pt"])
def test_a_fault_is_named_by_its_module(files, name):
    source, given = (files / name, {"inputs": "image[1,3,8,6]"}) if name else (seeded(), {"data": image()})
    report = modelport.verify(source, files / "faulty.onnx", trust_source=True, **given)
    assert not report.ok
    assert report.parity.fault.source.name in ("layer2.1.conv1", "layer2.1.bn1")  # the export has folded them


class Branching(nn.Module):
    def forward(self, x):
        return x * 2 if x.abs().max() < 4 else x.relu()


def test_what_tracing_froze_is_caught(tmp_path):
    torch.onnx.export(Branching(), (image(),), tmp_path / "frozen.onnx", dynamo=False)
    with pytest.raises(AssertionError, match="results differ"):
        assert_parity(Branching(), tmp_path / "frozen.onnx", data=[image(), 9 * image()])
    with pytest.raises(UnsupportedError, match="exporter cannot make a graph"):
        modelport.convert(Branching(), tmp_path / "out.onnx", data=image())


class FixedBatch(nn.Module):
    def forward(self, x):
        return x.sum(0) / len(x)


def test_sizes_that_the_file_leaves_open_are_tried(tmp_path):
    settings = {"dynamo": False, "input_names": ["x"], "dynamic_axes": {"x": [0]}}
    torch.onnx.export(FixedBatch(), (image(),), tmp_path / "frozen.onnx", **settings)
    assert not modelport.verify(FixedBatch(), tmp_path / "frozen.onnx", data=image()).ok
    assert not modelport.verify(FixedBatch(), tmp_path / "frozen.onnx").ok
    torch.onnx.export(net := seeded(), (image(),), tmp_path / "net.onnx", **settings)
    assert_parity(net, tmp_path / "net.onnx")


def test_it_is_cut_at_a_module(tmp_path):
    modelport.convert(net := seeded(), tmp_path / "net.onnx", data=image(), outputs=["layer2.0", "output"])
    with torch.no_grad():
        expected = {"layer2.0": net.layer2[0](net.stem(image())).numpy(), "output": net(image()).numpy()}
    assert_close(run_onnx(tmp_path / "net.onnx", {"image": image().numpy()}), expected)


def test_an_op_that_only_the_older_exporter_has(tmp_path):
    module = seeded(lambda: nn.Sequential(nn.Sequential(nn.Conv2d(3, 2, 1)), nn.AdaptiveMaxPool2d(2)))
    modelport.convert(module, tmp_path / "net.onnx", data=image())
    assert [node.name for node in onnx.load(tmp_path / "net.onnx").graph.node][:2] == ["0.0", "1"]
    assert_computes(tmp_path / "net.onnx", module, input=image())


class Text(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(20, 6), nn.Linear(6, 20)
        self.head.weight = self.embed.weight

    def forward(self, ids, unused=None, mask=None, *, halve=False):
        left, right = (self.embed(ids) * mask[..., None]).chunk(2, -1)
        logits = self.head(torch.cat([right, left], -1))
        return {"logits": logits / 2 if halve else logits, "loss": None, "states": (left, torch.log(right**2 + 1e-10))}


def test_keywords_and_dicts_give_the_names(tmp_path):
    example = {"mask": torch.tensor([[1, 1, 0]]), "ids": torch.tensor([[3, 19, 0]]), "halve": True}
    report = modelport.convert(module := seeded(Text), tmp_path / "text.onnx", data=example)
    assert [tensor.name for tensor in report.inputs] == ["ids", "mask"]
    actual = run_onnx(tmp_path / "text.onnx", {name: example[name].numpy() for name in ("ids", "mask")})
    with torch.no_grad():
        logits, _, states = module(**example).values()
    assert_close(actual, {"logits": logits.numpy(), "states": states[0].numpy(), "states_1": states[1].numpy()})


def test_a_table_is_swept_without_running_the_whole_module_on_it(tmp_path):
    module, batches = seeded(lambda: nn.Sequential(nn.Embedding(9000, 4), nn.Linear(4, 900), nn.Linear(900, 900))), []
    module[2].register_forward_hook(lambda _, inputs, y: batches.append(0 if torch.compiler.is_exporting() else len(y)))
    report = modelport.convert(module, tmp_path / "m.onnx", data=torch.tensor([[1, 2]]), inputs="input[-1,2]")
    assert report.parity.coverage.covered == report.parity.coverage.weights
    assert max(batches) < 4000


def test_torchscript_with_indices_and_an_op_of_the_newer_exporter(tmp_path):
    module = seeded(lambda: nn.Sequential(nn.Embedding(9, 4), nn.ChannelShuffle(2)))
    trace(module, ids := torch.tensor([[[1], [8], [0], [3]]])).save(tmp_path / "m.pt")
    modelport.convert(tmp_path / "m.pt", tmp_path / "m.onnx", trust_source=True, inputs="ids[1,4,1]")
    assert_computes(tmp_path / "m.onnx", module, ids=ids)


def test_refusals_say_what_to_do(files, tmp_path):
    output = tmp_path / "net.onnx"
    with pytest.raises(InputError, match=r"Net: .*--inputs 'image\[..\]'"):
        modelport.convert(Net(), output)
    with pytest.raises(InputError, match=r"does not run on the example.*3 channels"):
        modelport.convert(Net(), output, data=image(1, 2, 8, 8))
    with pytest.raises(InputError, match="no input is named 'x'"):
        modelport.convert(Net(), output, data=image(), inputs="x[1,3,8,8]")
    with pytest.raises(InputError, match="dynamic_shapes"):
        modelport.convert(files / "net.pt2", output, trust_source=True, inputs="image[1,3,-1,6]")
    with pytest.raises(UnsupportedError, match="training mode"):
        modelport.convert(torch.export.export(Net(), (image(),)), output)


def test_the_weights_of_torchscript_are_read_without_torch(files, tmp_path):
    program = "import sys, modelport; modelport.convert(*sys.argv[1:]); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", program, files / "scripted.pt", tmp_path / "w.npz"], check=True)
    with np.load(tmp_path / "w.npz") as stored:
        Net().load_state_dict({name: torch.tensor(array) for name, array in stored.items()})
        np.testing.assert_array_equal(stored["fc.weight"], seeded().fc.weight.detach())


def test_recurrent_and_frozen_torchscript_keep_their_weights(tmp_path):
    script(lstm := nn.LSTM(2, 3)).save(tmp_path / "lstm.pt")
    assert set(modelport.load_weights(tmp_path / "lstm.pt")) == set(lstm.state_dict())
    freeze(script(nn.Linear(2, 3).eval())).save(tmp_path / "frozen.pt")
    assert sorted(weight.shape for weight in modelport.load_weights(tmp_path / "frozen.pt").values()) == [(3,), (3, 2)]
