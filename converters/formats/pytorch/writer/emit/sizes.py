"""Shape arithmetic on Python ints, as in `x.shape[2] * 2`, which needs no tensors and which `torch.export` follows."""

import re

import numpy as np

from .....graph import Node, attributes, dtype, ints, is_constant, operands, rank
from .....graph.values import known_dims
from .code import Code
from .literals import as_int

_FORMULAS = {
    "Add": "{} + {}",
    "Sub": "{} - {}",
    "Mul": "{} * {}",
    "Div": "{} // {}",
    "Mod": "{} % {}",
    "Max": "max({}, {})",
    "Min": "min({}, {})",
}


def as_sizes(code: Code, node: Node) -> list[str] | None:
    """Returns the elements of a node's result, if it is shape arithmetic."""
    inputs, settings, shape = operands(node), attributes(node), known_dims(node.outputs[0])
    if node.op_type == "Shape" and known_dims(inputs[0]) is not None:
        axes = range(rank(inputs[0]))[settings.get("start") : settings.get("end")]
        return [code.size(inputs[0], axis) for axis in axes]
    if shape is None or len(shape) > 1 or dtype(node.outputs[0]) not in (np.int32, np.int64):
        return None
    if node.op_type == "Size":
        return [f"{code.tensor(inputs[0])}.numel()"]
    if code.sizes.keys().isdisjoint(inputs) or not all(value and code.has_ints(value) for value in inputs):
        return None
    first, *rest = map(code.ints, inputs)
    is_fixed = all(map(is_constant, inputs[1:]))
    match node.op_type:
        case "Cast" | "Identity" | "Reshape" | "Squeeze" | "Unsqueeze":
            return first
        case "Concat":
            return [size for part in (first, *rest) for size in part]
        case "Gather" if is_fixed:
            return [first[index] for index in ints(inputs[1])]
        case "Slice" if is_fixed:
            return first[ints(inputs[1])[0] : ints(inputs[2])[0] : ints(inputs[4])[0] if len(inputs) > 4 else 1]
        case "ReduceProd" if first and not settings.get("noop_with_empty_axes"):
            return [code.let(" * ".join(first), "size")]
        case op_type if op_type in _FORMULAS and len(rest) == 1 and not settings.get("fmod"):
            return [_combine(code, op_type, str(a), str(b)) for a, b in np.broadcast(first, rest[0])]
    return None


def _combine(code: Code, op_type: str, a: str, b: str) -> str:
    if (op_type, b) in (("Add", "0"), ("Sub", "0"), ("Mul", "1"), ("Div", "1")):
        return a
    is_natural = all(size in code.natural or re.fullmatch(r"\d+|\w+\.shape\[\d+\]", size) for size in (a, b))
    formula = "int({} / {})" if op_type == "Div" and not is_natural else _FORMULAS[op_type]  # ONNX rounds toward zero
    if (x := as_int(a)) is not None and (y := as_int(b)) is not None and op_type in ("Add", "Sub", "Mul"):
        return str({"Add": x + y, "Sub": x - y, "Mul": x * y}[op_type])
    result = code.let(formula.format(a, b), "size")
    if is_natural and op_type != "Sub":
        code.natural.add(result)
    return result
