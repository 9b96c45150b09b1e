"""Writes untrained checkpoints for the nets of docs/network.md: model.h5, encoder.pt and decoder.pt."""

import h5py
import torch
from torch import nn

torch.manual_seed(0)

lenet = {"conv1": nn.Conv2d(1, 20, 5), "conv2": nn.Conv2d(20, 50, 5), "fc1": nn.Linear(800, 128)}
with h5py.File("model.h5", "w") as file:  # as Chainer saves it
    for name, layer in (lenet | {"fc2": nn.Linear(128, 10)}).items():
        file[f"predictor/{name}/W"], file[f"predictor/{name}/b"] = layer.weight.detach(), layer.bias.detach()

encoder = {"embedding": nn.Embedding(23, 12), "lstm": nn.LSTM(12, 16, bidirectional=True)}
decoder = {"embedding": nn.Embedding(23, 12), "lstm": nn.LSTM(12, 32), "out": nn.Linear(64, 23)}
torch.save(nn.ModuleDict(encoder).state_dict(), "encoder.pt")
torch.save(nn.ModuleDict(decoder).state_dict(), "decoder.pt")
