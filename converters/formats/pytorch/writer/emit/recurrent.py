"""LSTM, GRU and RNN: PyTorch's own layer where it has the same equations, and a loop otherwise."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from .....core.arrays import derive
from .....core.errors import UnsupportedError
from .....graph import Floats, Value, constant, is_constant, lazy, operands, producer, static_dim
from .....weights.gates import gate_order, permute_gates
from ..program import Stored
from .code import Code, emits, precision
from .control import carried, update
from .literals import call, number

_USUAL = {"LSTM": ["sigmoid", "tanh", "tanh"], "GRU": ["sigmoid", "tanh"], "RNN": ["tanh"]}
# Each with the defaults of the alpha and the beta that it takes.
_ACTIVATIONS: dict[str, tuple[str, Floats]] = {
    "sigmoid": ("torch.sigmoid({})", ()),
    "tanh": ("torch.tanh({})", ()),
    "relu": ("F.relu({})", ()),
    "softsign": ("F.softsign({})", ()),
    "softplus": ("F.softplus({})", ()),
    "elu": ("F.elu({}, {})", (1.0,)),
    "leakyrelu": ("F.leaky_relu({}, {})", (0.01,)),
    "thresholdedrelu": ("F.threshold({}, {}, 0.0)", (1.0,)),
    "hardsigmoid": ("torch.clamp(({}) * {} + {}, 0, 1)", (0.2, 0.5)),
    "affine": ("(({}) * {} + {})", (1.0, 0.0)),
    "scaledtanh": ("(torch.tanh(({0}) * {2}) * {1})", (1.0, 1.0)),
}


@dataclass
class _Layer:
    """The operands of a recurrent node, with time as the first axis."""

    op_type: str
    x: str
    w: Value
    r: Value
    b: Value | None
    states: list[str | None]
    """The initial h, and c for an LSTM. None stands for zeros."""
    directions: list[bool]
    """For each, True if it runs backward."""
    hidden: int

    def part(self, value: Value, direction: int, half: int | None = None) -> Stored:
        """Returns one direction of a weight, or one half of that for the bias, with its gates in PyTorch's order."""
        whole, cell = lazy(value), self.op_type.lower()
        if half is None:
            array = derive(lambda a: a[direction], whole, shape=whole.shape[1:])
        else:
            array = derive(lambda a: a[direction].reshape(2, -1)[half], whole, shape=(whole.shape[1] // 2,))
        if cell != "rnn":
            array = permute_gates(array, gate_order(cell, "onnx"), gate_order(cell, "pytorch"), 0)
        return Stored(array, value.name and f"{value.name}[{direction}, {half}]")


@emits(*_USUAL)
def recurrent(
    code: Code,
    x: Value,
    w: Value,
    r: Value,
    b: Value | None = None,
    lengths: Value | None = None,
    h: Value | None = None,
    c: Value | None = None,
    peepholes: Value | None = None,
    *,
    hidden_size: int = 0,
    direction: str = "forward",
    activations: Sequence[str] = (),
    activation_alpha: Floats = (),
    activation_beta: Floats = (),
    clip: float | None = None,
    input_forget: int = 0,
    linear_before_reset: int = 0,
    layout: int = 0,
) -> list[str]:
    op_type = code.node.op_type
    if not all(is_constant(weight) for weight in (w, r, b) if weight):
        raise UnsupportedError("its weights are computed at run time")
    if input_forget:
        raise UnsupportedError("it couples its input and forget gates")
    swap = (1, 0, 2) if layout else (0, 1, 2)
    initial = [h, c] if op_type == "LSTM" else [h]
    states = [code.permute(code.tensor(state), swap) if state and not _is_zero(state) else None for state in initial]
    directions = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}[direction]
    layer = _Layer(op_type, code.permute(code.tensor(x), swap), w, r, b, states, directions, static_dim(r, 2))

    names = [name.lower() for name in activations] or _USUAL[op_type] * len(directions)
    names = names[: len(_USUAL[op_type]) * len(directions)]
    is_relu = op_type == "RNN" and set(names) == {"relu"}
    is_usual = (is_relu or names == _USUAL[op_type] * len(directions)) and (op_type != "GRU" or linear_before_reset)
    peepholes = None if peepholes is None or _is_zero(peepholes) else peepholes
    if is_usual and clip is None and lengths is None and peepholes is None:
        is_batch_first = bool(layout) or bool(producer(x, "Transpose"))
        y, *last = _builtin(code, layer, is_batch_first, is_relu)
    else:
        functions = _activations(names, activation_alpha, activation_beta)
        with code.control_flow(op_type.lower()):
            y, *last = _loops(code, layer, functions, lengths, peepholes, clip, bool(linear_before_reset))
    return [code.permute(y, (2, 0, 1, 3)) if layout else y, *(code.permute(state, swap) for state in last)]


def _is_zero(value: Value) -> bool:
    if node := producer(value, "Expand", "Tile", "Unsqueeze", "Slice", "Reshape", "Transpose"):
        return _is_zero(operands(node)[0])
    if node := producer(value, "Concat"):
        return all(map(_is_zero, operands(node)))
    if node := producer(value, "ConstantOfShape"):
        return "value" not in node.attributes or not node.attributes["value"].value.numpy().any()
    return is_constant(value) and not constant(value).any()


def _builtin(code: Code, layer: _Layer, is_batch_first: bool, is_relu: bool) -> list[str]:
    state: dict[str, Stored | None] = {}
    for direction, suffix in enumerate(("l0", "l0_reverse")[: len(layer.directions)]):
        for half, (name, weight) in enumerate((("ih", layer.w), ("hh", layer.r))):
            state[f"weight_{name}_{suffix}"] = layer.part(weight, direction)
            state[f"bias_{name}_{suffix}"] = layer.part(layer.b, direction, half) if layer.b else None
    settings: dict[str, Any] = {"nonlinearity": ('"relu"', None)} if is_relu else {}
    module = code.layer(
        layer.op_type.lower(),
        layer.op_type,
        state,
        input_size=static_dim(layer.w, 2),
        hidden_size=layer.hidden,
        **settings,
        bias=(layer.b is not None, True),
        batch_first=(is_batch_first, False),
        bidirectional=(len(layer.directions) == 2, False),
        dtype=precision(layer.w),
    )
    swap, flip = (1, 0, 2) if is_batch_first else (0, 1, 2), f".flip({int(is_batch_first)})" * layer.directions[0]
    arguments = [code.permute(layer.x, swap) + flip]
    if given := next(filter(None, layer.states), None):
        initial = [f"{each}.contiguous()" if each else f"torch.zeros_like({given})" for each in layer.states]
        arguments.append(f"({', '.join(initial)})")
    y, last = code.unpack(call(module, *arguments), 2)
    y = code.permute(code.let(y + flip), swap)
    if len(layer.directions) == 2:
        y = code.permute(code.let(f"{y}.unflatten(2, (2, {layer.hidden}))"), (0, 2, 1, 3))
    else:
        y = code.unsqueeze(y, 1)
    return [y, *([code.let(f"{last}[0]"), code.let(f"{last}[1]")] if layer.op_type == "LSTM" else [last])]


def _activations(names: Sequence[str], alphas: Floats, betas: Floats) -> list[Callable[[str], str]]:
    """Only the functions that take an alpha or a beta use one up."""
    remaining = iter(alphas), iter(betas)

    def function(name: str) -> Callable[[str], str]:
        if name not in _ACTIVATIONS:
            raise UnsupportedError(f"it has the activation {name!r}")
        formula, defaults = _ACTIVATIONS[name]
        numbers = [number(float(next(given, default))) for given, default in zip(remaining, defaults, strict=False)]
        return lambda x: formula.format(x, *numbers)

    return list(map(function, names))


def _loops(
    code: Code,
    layer: _Layer,
    functions: Sequence[Callable[[str], str]],
    lengths: Value | None,
    peepholes: Value | None,
    clip: float | None,
    resets_after: bool,
) -> list[str]:
    """Writes a loop for each direction. Steps beyond a sequence's length give zeros, and leave the state as it is."""
    count, results = len(_USUAL[layer.op_type]), []
    for direction, is_backward in enumerate(layer.directions):
        suffix = "_reverse" * direction
        weights = {
            name: code.store(layer.part(value, direction, half), "Parameter", name + suffix)
            for name, value, half in (
                ("weight_ih", layer.w, None),
                ("bias_ih", layer.b, 0),
                ("weight_hh", layer.r, None),
                ("bias_hh", layer.b, 1),
            )
            if value is not None
        }
        sums = code.let(_linear(layer.x, weights, "ih"), "projected")
        zeros = code.let(f"{sums}.new_zeros({sums}.shape[1], {layer.hidden})", "zeros")
        states = [
            carried(code, [f"{state}[{direction}]" if state else zeros], name)[0]
            for name, state in zip("hc", layer.states, strict=False)
        ]
        cell = _Cell(code, weights, functions[direction * count :], clip, layer.hidden)
        peeps = code.unpack(f"{code.weight(peepholes, 'peepholes')}[{direction}].chunk(3)", 3) if peepholes else None
        (steps,), step = carried(code, ["[]"], "steps"), code.variable("step")
        order = f"reversed(range(len({sums})))" if is_backward else f"range(len({sums}))"
        with code.block(f"for {{}} in {order}", step):
            if layer.op_type == "LSTM":
                new = cell.lstm(f"{sums}[{step}]", states[0], states[1], peeps)
            elif layer.op_type == "GRU":
                new = [cell.gru(f"{sums}[{step}]", states[0], resets_after)]
            else:
                new = [cell.activate(0, f"{sums}[{step}] + {_linear(states[0], weights, 'hh')}", "new_h")]
            output = new[0]
            if lengths is not None:
                is_live = code.let(f"({step} < {code.tensor(lengths)}).unsqueeze(1)", "is_live")
                output = f"torch.where({is_live}, {output}, 0.0)"
                new = [f"torch.where({is_live}, {a}, {b})" for a, b in zip(new, states, strict=True)]
            code.assign([], f"{steps}.append({output})")
            update(code, states, new)
        if lengths is not None:
            states = [f"torch.where({code.tensor(lengths)}[:, None] > 0, {state}, 0.0)" for state in states]
        results.append([code.let(f"torch.stack({steps}{'[::-1]' * is_backward})", "output"), *map(code.let, states)])
    return [
        code.let(f"torch.stack([{', '.join(parts)}], dim={int(not index)})")
        if len(parts) > 1
        else code.unsqueeze(parts[0], int(not index))
        for index, parts in enumerate(zip(*results, strict=True))
    ]


def _linear(x: str, weights: dict[str, str], side: str, rows: str = "") -> str:
    return call("F.linear", x, *(weights[key] + rows for key in (f"weight_{side}", f"bias_{side}") if key in weights))


@dataclass
class _Cell:
    """Writes one step. `sums` is the input times its weight, plus its bias."""

    code: Code
    weights: dict[str, str]
    functions: Sequence[Callable[[str], str]]
    clip: float | None
    hidden: int

    def activate(self, function: int, x: str, name: str) -> str:
        clipped = x if self.clip is None else f"torch.clamp({x}, {number(-self.clip)}, {number(self.clip)})"
        return self.code.let(self.functions[function](clipped), name)

    def _chunks(self, x: str, names: Sequence[str]) -> list[str]:
        variables = list(map(self.code.variable, names))
        self.code.assign(variables, f"{self.code.let(x, 'gates')}.chunk({len(names)}, dim=1)")
        return variables

    def lstm(self, sums: str, h: str, c: str, peepholes: Sequence[str] | None) -> list[str]:
        i, f, g, o = self._chunks(f"{sums} + {_linear(h, self.weights, 'hh')}", "ifgo")
        if peepholes:
            i, f = f"{i} + {peepholes[0]} * {c}", f"{f} + {peepholes[2]} * {c}"
        i, f, g = (
            self.activate(0, i, "input_gate"),
            self.activate(0, f, "forget_gate"),
            self.activate(1, g, "candidate"),
        )
        c = self.code.let(f"{f} * {c} + {i} * {g}", "new_c")
        o = self.activate(0, f"{o} + {peepholes[1]} * {c}" if peepholes else o, "output_gate")
        return [self.code.let(f"{o} * {self.functions[2](c)}", "new_h"), c]

    def gru(self, sums: str, h: str, resets_after: bool) -> str:
        x_r, x_z, x_n = self._chunks(sums, ["x_r", "x_z", "x_n"])
        h_r, h_z = self._chunks(_linear(h, self.weights, "hh", f"[:{2 * self.hidden}]"), ["h_r", "h_z"])
        r, z = self.activate(0, f"{x_r} + {h_r}", "reset"), self.activate(0, f"{x_z} + {h_z}", "update")
        h_n = self.code.let(
            _linear(h if resets_after else f"{r} * {h}", self.weights, "hh", f"[{2 * self.hidden}:]"), "h_n"
        )
        n = self.activate(1, f"{x_n} + {r} * {h_n}" if resets_after else f"{x_n} + {h_n}", "candidate")
        return self.code.let(f"(1 - {z}) * {n} + {z} * {h}", "new_h")
