"""Holds a model to what a runtime takes of ONNX. docs/deploying.md explains each key."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx

from ...core.errors import InputError, UnsupportedError, suggestion
from ...core.options import WriteOptions
from ...core.profiles import load_profile
from ...graph import Model, Node, attributes, is_constant, operands
from ...graph.model import nested_nodes
from ...graph.refusal import refusal


@dataclass(frozen=True)
class Profile:
    """The `[onnx]` table of a runtime profile."""

    runtime: str
    title: str
    max_opset: int = 0
    missing_operators: list[str] = field(default_factory=list)
    first_output_only: list[str] = field(default_factory=list)
    constant_inputs: list[str] = field(default_factory=list)
    attribute_values: dict[str, dict[str, list[str | int]]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for op_type in (*self.missing_operators, *self.first_output_only):
            _schema(op_type)
        for op_type, _, name in (entry.partition(".") for entry in self.constant_inputs):
            _check_part(op_type, name, [formal.name for formal in _schema(op_type).inputs])
        for op_type, values in self.attribute_values.items():
            for name in values:
                _check_part(op_type, name, list(_schema(op_type).attributes))

    def breaches(self, node: Node) -> Iterator[str]:
        """Yields each way in which a node goes beyond the profile."""
        if node.op_type in self.missing_operators:
            yield f"it has no {node.op_type}"
        if node.op_type in self.first_output_only and len(node.outputs) > 1:
            yield f"it has only the first output of {node.op_type}"
        for op_type, _, name in (entry.partition(".") for entry in self.constant_inputs):
            if op_type == node.op_type:
                inputs = dict(zip((formal.name for formal in _schema(op_type).inputs), node.inputs, strict=False))
                if inputs.get(name) is not None and not is_constant(inputs[name]):
                    yield f"its input `{name}` must be a constant"
        for name, allowed in self.attribute_values.get(node.op_type, {}).items():
            value = attributes(node).get(name, _default(node.op_type, name))
            if not set(np.ravel(value).tolist()) <= set(allowed):
                yield f"its `{name}` is {value}, and must be {' or '.join(map(str, allowed))}"


def check_profile(model: Model, options: WriteOptions) -> None:
    """Refuses the nodes that the runtime cannot take."""
    profile = load_profile(options.runtime, "onnx", Profile)
    if 0 < profile.max_opset < options.opset:
        raise UnsupportedError(f"{profile.title} reads no opset above {profile.max_opset}. Lower --opset.")
    # An output's Identity is not written if its name can go to the node before it.
    markers = [value.producer() for value in reversed(model.graph.outputs)]
    spared = {operands(node)[0]: node for node in markers if node and operands(node)[0].producer()}.values()
    reasons = {
        node: reason
        for node in model.graph
        if node not in spared
        for inner in (*nested_nodes(node), node)
        for reason in profile.breaches(inner)
    }
    if reasons:
        raise refusal(model, f"{profile.title} cannot run these", reasons, "Start after them with --inputs.")


def _schema(op_type: str) -> onnx.defs.OpSchema:
    if not onnx.defs.has(op_type):
        known = [schema.name for schema in onnx.defs.get_all_schemas()]
        raise InputError(f"{op_type!r} is no ONNX operator.{suggestion(op_type, known)}")
    return onnx.defs.get_schema(op_type)


def _default(op_type: str, name: str) -> Any:
    """Returns the value that an attribute has when it is left out, or nothing if ONNX states none."""
    default = _schema(op_type).attributes[name].default_value
    value = onnx.helper.get_attribute_value(default) if default.type else ()
    return value.decode() if isinstance(value, bytes) else value


def _check_part(op_type: str, name: str, known: list[str]) -> None:
    if name not in known:
        raise InputError(f"{op_type} has no {name!r}.{suggestion(name, known)}")
