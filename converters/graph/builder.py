"""The one way to add to a graph. Every operator is checked, typed and, where possible, folded as it is added."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import DTypeLike

from ..core.arrays import Array, LazyArray, derive
from ..core.errors import InputError
from ..core.signature import Dim, Dims
from ..weights.layouts import permutation, rearrange
from . import sizes
from .folding import fold
from .inference import Inferred, Result, infer, type_variables
from .model import Model
from .refining import refined
from .values import (
    Node,
    Value,
    dims,
    dtype,
    element_type,
    is_constant,
    is_static,
    known_dims,
    lazy,
    new_constant,
    new_value,
    numpy_type,
    rank,
)

FOLDED_FROM = "folded_from"
"""The key in a constant's `meta` for the type and the operands of the op that computed it."""


class Builder:
    """Adds operators to a graph: `op.Conv(x, w, strides=(2, 2))` applies any ONNX operator.

    An input is a value, None for one left out, or numbers. Python numbers take the type of the values beside them.
    An attribute that is None is left out.
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        self.layer = ""
        """The source layer that new nodes are named after."""
        self._last: Node | None = None
        self._next: Node | None = None

    def continue_after(self, node: Node) -> None:
        """Puts new nodes after `node`, under its name. At first they go to the end of the graph."""
        self._last, self._next, self.layer = node, None, node.name or ""

    def continue_before(self, node: Node) -> None:
        """Puts new nodes before `node`, under its name."""
        self._last, self._next, self.layer = None, node, node.name or ""

    def __getattr__(self, op_type: str) -> Callable[..., Value]:
        if not op_type[0].isupper():
            raise AttributeError(op_type)
        return partial(self.apply, op_type)

    def apply(self, op_type: str, /, *inputs: Any, **attributes: Any) -> Value:
        """Applies an operator that has one result."""
        return self.several(op_type, 1, *inputs, **attributes)[0]

    def several(self, op_type: str, count: int, /, *inputs: Any, **attributes: Any) -> Sequence[Value]:
        """Applies an operator that has `count` results."""
        values = self._operands(op_type, inputs)
        settings = {name: _hashable(value) for name, value in attributes.items() if value is not None}
        if op_type == "Transpose" and "perm" not in settings:
            settings["perm"] = tuple(reversed(range(rank(values[0]))))
        if op_type == "Reshape":
            self._make_target_constant(values, settings)
        inferred = infer(op_type, values, settings, count)
        first = refined(op_type, values, settings, inferred.results[0], self.model.sizes)
        if first is not inferred.results[0]:
            inferred = Inferred((first,), inferred.attributes)
        if _changes_nothing(op_type, values, settings, first):
            return values[:1]

        if all(value is None or value.const_value is not None for value in values):
            arrays = fold(op_type, [value and lazy(value) for value in values], settings, inferred)
            if arrays is not None:
                constants = [new_constant(array, _weight_name(values)) for array in arrays]
                constants[0].meta[FOLDED_FROM] = (op_type, values)
                return constants
        contents = sizes.propagate(op_type, values, settings, first, self.model.sizes)
        if contents is not None and is_static(contents.ravel().tolist()):
            return [self.constant(contents, numpy_type(first.dtype))]

        results = [self._result(result) for result in inferred.results]
        if contents is not None:
            self.model.sizes[results[0]] = contents
        self.add(ir.Node("", op_type, values, inferred.attributes, outputs=results))
        return results

    def add(self, node: Node) -> None:
        """Adds a finished node unchecked: a loop or an If, whose body inference cannot see into."""
        node.name = self.layer
        if self._last is not None:
            self.model.graph.insert_after(self._last, node)
            self._last = node
        elif self._next is not None:
            self.model.graph.insert_before(self._next, node)
        else:
            self.model.graph.append(node)

    def input(self, name: str, dtype: DTypeLike, shape: Dims | None) -> Value:
        """Adds an input to the graph."""
        value = new_value(element_type(np.dtype(dtype)), shape, name)
        self.model.graph.inputs.append(value)
        return value

    def output(self, name: str, value: Value) -> None:
        """Makes `value` an output of the graph."""
        if name in self.model.outputs:
            raise InputError(f"Two outputs are named {name!r}.")
        result = new_value(element_type(dtype(value)), known_dims(value), name)
        self.add(ir.Node("", "Identity", [value], outputs=[result]))
        self.model.graph.outputs.append(result)

    def constant(self, values: Any, dtype: DTypeLike | None = None, name: str | None = None) -> Value:
        """Returns a constant. Python floats are float32 and Python ints are int64, unless `dtype` says otherwise."""
        if isinstance(values, LazyArray):
            return new_constant(values if dtype is None else values.astype(dtype), name)
        array = np.asarray(values, dtype)
        if dtype is None and array.dtype == np.float64 and not isinstance(values, np.ndarray | np.generic):
            array = array.astype(np.float32 if array.size else np.int64)
        return new_constant(LazyArray.of(array), name)

    def derive(self, value: Value, function: Callable[[Array], Array], shape: Sequence[int] | None = None) -> Value:
        """Returns a constant of the same type, which is computed from `value` when it is written."""
        return new_constant(derive(function, lazy(value), shape=shape), value.name)

    def cast(self, x: Value, dtype: DTypeLike) -> Value:
        """Casts `x` to a NumPy type."""
        return self.Cast(x, to=element_type(np.dtype(dtype)))

    def relayout(self, x: Value, source: str, target: str, **known: int) -> Value:
        """Transposes `x` from one layout to another. Layouts with groups, such as `(CM)1HW`, are for constants."""
        if is_constant(x):
            return new_constant(rearrange(lazy(x), source, target, **known), x.name)
        return self.Transpose(x, perm=permutation(source, target))

    def reshape(self, x: Value, target: Sequence[Dim]) -> Value:
        """Reshapes `x` to `target`, which holds sizes, names out of `dims(x)`, and at most one -1."""
        operand: Any = sizes.reshape_operand(dims(x), target)
        if operand is None:
            measured = self.Shape(x)
            parts = [
                [size] if isinstance(size, int) else self.Gather(measured, [dims(x).index(size)]) for size in target
            ]
            operand = self.Concat(*parts, axis=0)
        return self.Reshape(x, operand)

    def contents(self, x: Value) -> list[Dim | None] | None:
        """Returns what is known of a shape tensor's elements: an int, a dimension's name, or None for each."""
        return sizes.elements(x, self.model.sizes)

    def _operands(self, op_type: str, inputs: Sequence[Any]) -> list[Any]:
        values = list(inputs)
        while values and values[-1] is None:
            values.pop()
        for index, operand in enumerate(values):
            if operand is not None and type(operand) is not ir.Value:
                values[index] = self.constant(operand, _implied_type(op_type, inputs, index))
        return values

    def _make_target_constant(self, values: list[Any], settings: dict[str, Any]) -> None:
        """Reshape(x, [Shape(x)[0], 10])  ->  Reshape(x, [0, 10])"""
        if len(values) != 2 or is_constant(values[1]) or (target := self.contents(values[1])) is None:
            return
        if settings.get("allowzero") and 0 in target:
            return
        if (operand := sizes.reshape_operand(known_dims(values[0]), target)) is not None:
            values[1] = self.constant(operand, np.int64)
            settings.pop("allowzero", None)

    def _result(self, result: Result) -> Value:
        shape: Any = result.dims
        if shape is not None and None in shape:
            shape = tuple(self.model.new_dim() if size is None else size for size in shape)
        return new_value(result.dtype, shape)


def _changes_nothing(op_type: str, values: list[Any], settings: dict[str, Any], result: Result) -> bool:
    match op_type:
        case "Identity":
            return True
        case "Cast":
            return bool(values[0].dtype == result.dtype)
        case "Transpose":
            return bool(settings["perm"] == tuple(range(len(settings["perm"]))))
        case "Reshape" | "Flatten" | "Expand" | "Tile":
            return result.dims is not None and result.dims == known_dims(values[0])
        case "Concat" | "Sum" | "Max" | "Min":
            return len(values) == 1
    return False


def _implied_type(op_type: str, inputs: Sequence[Any], index: int) -> DTypeLike | None:
    """Returns the type that ONNX ties an input to: that of a value with its type variable, or a fixed one."""
    variables = type_variables(op_type) or ("",)
    variable = variables[min(index, len(variables) - 1)]
    for position, other in enumerate(inputs):
        if type(other) is ir.Value and variables[min(position, len(variables) - 1)] == variable:
            return dtype(other)
    return {"tensor(int64)": "int64", "tensor(float)": "float32"}.get(variable)


def _hashable(value: Any) -> Any:
    if isinstance(value, list | tuple | range):
        return tuple(item.item() if isinstance(item, np.generic) else item for item in value)
    if isinstance(value, np.ndarray):
        return ir.tensor(value)
    return value.item() if isinstance(value, np.generic) else value


def _weight_name(constants: Sequence[Value | None]) -> str | None:
    return next((value.name for value in constants if value is not None and value.name), None)
