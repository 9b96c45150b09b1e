"""Small modules with seeded weights."""

import pytest

from tests.support.graphs import assert_close, run_onnx

torch = pytest.importorskip("torch")
nn = torch.nn
# PyTorch 2.16 no longer has these in `torch.jit` itself.
trace, script, freeze = torch.jit._trace.trace, torch.jit._script.script, torch.jit._freeze.freeze


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1, self.bn1, self.relu = nn.Conv2d(4, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(inplace=True)
        self.conv2 = nn.Conv2d(4, 4, 1)

    def forward(self, x):
        y = self.conv2(self.relu(self.bn1(self.conv1(x))))
        y += x
        return self.relu(y)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.layer2 = nn.Conv2d(3, 4, 3), nn.Sequential(Block(), Block())
        self.drop, self.fc = nn.Dropout(), nn.Linear(4, 5)

    def forward(self, image):
        return self.fc(self.drop(self.layer2(self.stem(image)).mean((2, 3))))


def seeded(make=Net, seed=0):
    torch.manual_seed(seed)
    module = make().eval()
    for norm in (part for part in module.modules() if isinstance(part, nn.BatchNorm2d)):
        for tensor in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
            nn.init.uniform_(tensor, 0.5, 1.5)
    return module


def image(*shape):
    return torch.randn(shape or (1, 3, 8, 6), generator=torch.Generator().manual_seed(1))


def assert_computes(path, module, **inputs):
    (actual,) = run_onnx(path, {name: x.numpy() for name, x in inputs.items()}).values()
    assert_close(actual, module(*inputs.values()).detach().numpy())
