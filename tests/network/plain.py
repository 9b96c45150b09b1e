"""Layers by their definitions, one window or one step at a time."""

import numpy as np


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def patches(x, size, stride=1):
    """(N, C, rows, columns, size, size)"""
    return np.lib.stride_tricks.sliding_window_view(x, (size, size), (2, 3))[:, :, ::stride, ::stride]


def conv(x, kernel, bias=None, stride=1):
    y = np.einsum("nchwij,ocij->nohw", patches(x, kernel.shape[-1], stride), kernel)
    return y if bias is None else y + bias[:, None, None]


def lstm_step(x, state, w, r, *biases):
    """PyTorch's gate order."""
    h, c = state
    i, f, g, o = np.split(x @ w.T + h @ r.T + sum(biases), 4, -1)
    c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
    return sigmoid(o) * np.tanh(c), c


def gru_step(x, state, w, r, b_w, b_r, reset_after):
    """PyTorch's gate order."""
    (h,) = state
    (x_r, x_z, x_g), (h_r, h_z, h_g) = np.split(x @ w.T + b_w, 3), np.split(h @ r.T + b_r, 3)
    reset, update = sigmoid(x_r + h_r), sigmoid(x_z + h_z)
    history = reset * h_g if reset_after else np.split((reset * h) @ r.T + b_r, 3)[2]
    return ((1 - update) * np.tanh(x_g + history) + update * h,)


def unrolled(step, x, lengths, cells, starts):
    """The sequence and the last states. `starts` holds each state, as (directions, batch, units)."""
    sequence, states = np.zeros((*x.shape[:2], len(cells), starts[0].shape[2])), np.array(starts, float)
    for direction, cell in enumerate(cells):
        for example, length in enumerate(lengths):
            for time in range(length)[:: -1 if direction else 1]:
                states[:, direction, example] = step(x[example, time], states[:, direction, example], *cell)
                sequence[example, time, direction] = states[0, direction, example]
    return sequence.reshape(*x.shape[:2], -1), *states
