"""A module as the architecture, pairing by place, and the names of a state dict."""

import numpy as np
import pytest

import modelport
from modelport import InputError, MismatchError
from tests.formats.pytorch.modules import image, nn, seeded, torch
from tests.support.graphs import assert_close

pytestmark = pytest.mark.filterwarnings("ignore")


class Source(nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b, self.c = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Conv2d(4, 4, 3, padding=1)
        self.d, self.e, self.f = nn.Conv2d(4, 4, 3, padding=1), nn.Conv2d(4, 4, 1), nn.Linear(96, 5)

    def forward(self, x):
        x = self.b(self.a(x)).relu()
        return self.f((self.d(self.c(x).relu()) + self.e(x)).flatten(1))


class Renamed(nn.Module):
    """The same net, with its layers named, declared and run in another order."""

    def __init__(self, activation=torch.relu):
        super().__init__()
        self.head, self.second, self.shortcut = nn.Linear(96, 5), nn.Conv2d(4, 4, 3, padding=1), nn.Conv2d(4, 4, 1)
        self.first, self.norm, self.stem = nn.Conv2d(4, 4, 3, padding=1), nn.BatchNorm2d(4), nn.Conv2d(3, 4, 3)
        self.activation = activation

    def forward(self, pixels):
        x = self.norm(self.stem(pixels)).relu()
        return self.head((self.shortcut(x) + self.second(self.activation(self.first(x)))).flatten(1))


@pytest.fixture(scope="module")
def caffe(tmp_path_factory):
    folder = tmp_path_factory.mktemp("caffe")
    modelport.convert(seeded(Source), folder / "net.caffemodel", data=image(), keep_batchnorm=True, verify=False)
    return [folder / "net.prototxt", folder / "net.caffemodel"]


def state_dict(path):
    return {name: torch.tensor(weight.numpy()) for name, weight in modelport.load_weights(path).items()}


def assert_is_source(module, path):
    module.load_state_dict(state_dict(path), strict=True)
    with torch.no_grad():
        assert_close(module.eval()(image()).numpy(), seeded(Source)(image()).numpy())


def test_layers_of_other_names_are_paired_by_place(caffe, tmp_path):
    module = Renamed()
    before = module.head.weight.clone()
    report = modelport.transplant(caffe, module, tmp_path / "state.safetensors")
    assert report.parity.passed
    assert any("by their place" in note for note in report.notes)
    assert torch.equal(module.head.weight, before)
    assert_is_source(module, tmp_path / "state.safetensors")


def test_parity_judges_the_pairs(caffe, tmp_path):
    with pytest.raises(MismatchError):
        modelport.transplant(caffe, Renamed(torch.tanh), tmp_path / "state.safetensors")
    with pytest.raises(InputError, match="does not fit"):
        modelport.transplant(caffe, Renamed(), tmp_path / "state.safetensors", verify=False)
    assert not list(tmp_path.iterdir())


def test_a_module_fills_a_prototxt(caffe, tmp_path):
    assert modelport.transplant(seeded(Renamed), caffe[0], tmp_path / "net.caffemodel", data=image()).parity.passed


def test_a_checkpoint_fills_a_module_with_tied_weights(tmp_path):
    def tied():
        module = nn.Sequential(nn.Embedding(7, 4), nn.Linear(4, 7))
        module[1].weight = module[0].weight
        return module

    torch.save((trained := seeded(tied)).state_dict(), tmp_path / "trained.pt")
    modelport.record(trained, tmp_path / "record.npz", data=torch.tensor([[1, 6]]))
    modelport.transplant(
        tmp_path / "trained.pt", tied(), tmp_path / "out.npz", inputs="input[1,2]", expect=tmp_path / "record.npz"
    )
    (module := tied()).load_state_dict(state_dict(tmp_path / "out.npz"), strict=True)
    assert all(map(torch.equal, module.parameters(), trained.parameters()))


def test_the_pytorch_layout_is_a_state_dict(caffe, tmp_path):
    modelport.convert(caffe, tmp_path / "state.safetensors", layout="pytorch")
    assert_is_source(Source(), tmp_path / "state.safetensors")
    assert modelport.verify(caffe, tmp_path / "state.safetensors").ok


def test_an_export_that_kept_the_source_names_still_verifies(caffe, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("modelport.commands.export.as_state_dict", lambda weights: weights)
        modelport.convert(caffe, tmp_path / "old.npz", layout="pytorch")
    assert "a/0" in np.load(tmp_path / "old.npz")
    assert modelport.verify(caffe, tmp_path / "old.npz").ok


@pytest.mark.parametrize("cell", [nn.LSTM, nn.GRU])
def test_a_recurrent_layer_goes_back_into_a_state_dict(tmp_path, cell):
    def make():
        return cell(3, 4, bidirectional=True)

    torch.onnx.export(trained := seeded(make), (image(5, 1, 3),), tmp_path / "cell.onnx", dynamo=False)
    modelport.convert(tmp_path / "cell.onnx", tmp_path / "state.npz", layout="pytorch")
    actual = {name.rpartition(".")[2]: tensor for name, tensor in state_dict(tmp_path / "state.npz").items()}
    assert all(torch.equal(actual[name], tensor) for name, tensor in trained.state_dict().items())
    modelport.transplant(tmp_path / "cell.onnx", make(), tmp_path / "filled.npz", map={"skip": ["/Constant*"]})
    assert all(torch.equal(tensor, actual[name]) for name, tensor in state_dict(tmp_path / "filled.npz").items())
