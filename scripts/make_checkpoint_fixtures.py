"""Records the PyTorch files of the tests' fixtures. Run it with an interpreter that has PyTorch 1.6 or later.

Each holds tensors whose values follow from a formula, which the tests repeat.
"""

import argparse
import datetime
from pathlib import Path

import torch

FOLDER = Path(__file__).resolve().parents[1] / "tests/formats/checkpoints/fixtures"


def training_checkpoint():
    base = torch.arange(24, dtype=torch.float32).reshape(4, 6)
    views = {
        "whole": base,
        "tied": base,
        "transposed": base.t(),
        "window": base[1::2, 2:5],
        "element": base[2, 3],
        "expanded": base[1].expand(2, 6),
        "empty": base[:0],
        "half": base.half(),
        "brain": base.bfloat16(),
        "mask": base > 11,
        "channels_last": base.reshape(1, 2, 3, 4).contiguous(memory_format=torch.channels_last),
    }
    return {
        "state_dict": views,
        "centres": [torch.nn.Parameter(base[0].clone())],
        "optimizer": {"state": {0: {"step": 3, "exp_avg": base[3].clone()}}},
        "arguments": argparse.Namespace(rate=0.1, device=torch.device("cpu")),
        "saved": datetime.datetime(2020, 1, 2),
    }


def counted(module):
    for tensor in module.state_dict().values():
        tensor.copy_(torch.arange(tensor.numel()).reshape(tensor.shape))
    return module


def recurrent(kind):
    """A layer in both directions, with an input and what PyTorch makes of it."""
    torch.manual_seed(0)
    layer, x = kind(3, 2, bidirectional=True), torch.randn(4, 1, 3)
    return {"rnn": layer.state_dict(), "x": x, "y": layer(x)[0].detach()}


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    net = counted(torch.nn.Sequential(torch.nn.Conv2d(1, 2, 2), torch.nn.Sequential(torch.nn.BatchNorm2d(2))))
    torch.save(training_checkpoint(), FOLDER / "zip.pt")
    torch.save(training_checkpoint(), FOLDER / "legacy.pt", _use_new_zipfile_serialization=False)
    torch.save({"model": net}, FOLDER / "module.pt")
    torch.save({"w": torch.eye(2).to_sparse()}, FOLDER / "sparse.pt")
    torch.save(recurrent(torch.nn.LSTM), FOLDER / "lstm.pt")
    torch.save(recurrent(torch.nn.GRU), FOLDER / "gru.pt")
