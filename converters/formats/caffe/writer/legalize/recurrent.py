"""Unrolls recurrent operators. Caffe's own LSTM keeps its state between calls, and needs an input of its own."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .....core.errors import UnsupportedError
from .....graph import Builder, Node, Value, attributes, constant, ints, operands, static_shape
from .....graph.recurrent import Activation, lstm_step
from .....graph.rewriting import Rules
from .....weights.gates import gate_order
from .axes import cut

rewrites = Rules()

_DEFAULT_ACTIVATIONS = {"LSTM": ("Sigmoid", "Tanh", "Tanh"), "GRU": ("Sigmoid", "Tanh"), "RNN": ("Tanh",)}
_COEFFICIENTS = {"Sigmoid": (), "Tanh": (), "Relu": (), "Softsign": (), "Softplus": ()} | {
    "LeakyRelu": ("alpha",),
    "Elu": ("alpha",),
    "HardSigmoid": ("alpha", "beta"),
}


@dataclass
class _Cell:
    """One direction's step: from the input's share of the gates and the states, to the next states."""

    op: Builder
    weights: Value
    bias: Value
    activations: Sequence[Activation]
    linear_before_reset: bool

    def rnn(self, x: Value, h: Value) -> list[Value]:
        return [self.activations[0](self.op.Add(x, self._recurrent(h, 0, 1)))]

    def lstm(self, x: Value, h: Value, c: Value) -> list[Value]:
        sums = self.op.Add(x, self._recurrent(h, 0, 4))
        step = lstm_step(self.op, sums, gate_order("lstm", "onnx"), c, activations=self.activations)
        return [step.hidden, step.cell]

    def gru(self, x: Value, h: Value) -> list[Value]:
        op, (gate, candidate), size = self.op, self.activations, static_shape(h)[1]
        gates = gate(op.Add(cut(op, x, 1, 0, 2 * size), self._recurrent(h, 0, 2)))
        z, r = op.several("Split", 2, gates, axis=1, num_outputs=2)
        if self.linear_before_reset:
            memory = op.Mul(r, self._recurrent(h, 2, 3))
        else:
            memory = self._recurrent(op.Mul(r, h), 2, 3)
        new = candidate(op.Add(cut(op, x, 1, 2 * size, 3 * size), memory))
        return [op.Add(op.Mul(op.Sub(1, z), new), op.Mul(z, h))]

    def _recurrent(self, h: Value, first_gate: int, stop: int) -> Value:
        size = static_shape(h)[1]
        weights, bias = (cut(self.op, part, 0, first_gate * size, stop * size) for part in (self.weights, self.bias))
        return self.op.Gemm(h, weights, bias, transB=1)


@rewrites(*_DEFAULT_ACTIVATIONS, whole_node=True)
def unroll_recurrence(op: Builder, node: Node) -> list[Value]:
    """LSTM(x)  ->  its equations, once for each step and direction. So for GRU and RNN."""
    inputs: Any = (*operands(node), *[None] * 5)[:8]
    x, w, r, b, lengths, *initial, peepholes = inputs
    settings, (steps, batch, _), (directions, width, size) = attributes(node), static_shape(x), static_shape(r)
    if settings.get("layout") or settings.get("input_forget") or "clip" in settings:
        raise UnsupportedError("its layout, input_forget or clip is not the default")
    if (lengths and set(ints(lengths)) != {steps}) or (peepholes and constant(peepholes).any()):
        raise UnsupportedError("it has peepholes, or sequences of several lengths")
    b, zeros = b or op.constant(np.zeros((directions, 2 * width), "f")), np.zeros((directions, batch, size), "f")
    initial = [state or op.constant(zeros) for state in initial[: 1 + (node.op_type == "LSTM")]]
    activations, results = _activations(op, node, directions), []
    for direction in range(directions):
        own_w, own_r, own_b, *states = (op.Gather(part, direction) for part in (w, r, b, *initial))
        functions = [next(activations) for _ in _DEFAULT_ACTIVATIONS[node.op_type]]
        input_bias, recurrent_bias = (cut(op, own_b, 0, start, start + width) for start in (0, width))
        cell = _Cell(op, own_r, recurrent_bias, functions, bool(settings.get("linear_before_reset")))
        shares = op.Gemm(op.Reshape(x, [steps * batch, -1]), own_w, input_bias, transB=1)
        outputs = {}
        for step in range(steps)[:: -1 if direction or settings.get("direction") == "reverse" else 1]:
            states = getattr(cell, node.op_type.lower())(cut(op, shares, 0, step * batch, (step + 1) * batch), *states)
            outputs[step] = states[0]
        sequence = op.Reshape(op.Concat(*map(outputs.get, range(steps)), axis=0), [steps, 1, batch, size])
        results.append([sequence, *(op.Unsqueeze(state, [0]) for state in states)])
    joined = [op.Concat(*parts, axis=-3) for parts in zip(*results, strict=True)]
    return joined[: len(node.outputs)]


def _activations(op: Builder, node: Node, directions: int) -> Iterator[Activation]:
    """The lists of alphas and betas hold entries only for the functions that take one."""
    settings = attributes(node)
    coefficients = {name: iter(settings.get(f"activation_{name}", ())) for name in ("alpha", "beta")}
    for name in settings.get("activations") or _DEFAULT_ACTIVATIONS[node.op_type] * directions:
        if name not in _COEFFICIENTS:
            raise UnsupportedError(f"its activation {name} is not supported")
        yield partial(op.apply, name, **{key: next(coefficients[key], None) for key in _COEFFICIENTS[name]})
