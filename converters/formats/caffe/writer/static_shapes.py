"""Makes everything constant that Caffe needs to be: the shapes, and weights that are stored quantized."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ....core.arrays import derive
from ....core.errors import UnsupportedError, listed
from ....core.signature import Dim, Dims, TensorSpec
from ....graph import Builder, Model, Node, Value, attributes, constant, dims, dtype, is_constant, lazy, operands, rank
from ....graph.model import nested_nodes, subgraphs
from ....graph.values import is_static, new_value
from ....passes import simplify


def fix_shapes_and_weights(model: Model, keep_batchnorm: bool) -> None:
    """Gives each open size a number and dequantizes the weights, then simplifies the model again."""
    sizes = _open_sizes(model)
    if not sizes and not any(map(_is_quantized_weight, model.graph)):
        return
    for index, old in enumerate(model.graph.inputs):
        assert old.dtype is not None
        model.graph.inputs[index] = new = new_value(old.dtype, _fixed(dims(old), sizes), old.name)
        model.replace(old, new)
    _apply_again(model)
    for specs in (model.signature.inputs, model.signature.outputs):
        specs[:] = [replace(spec, dims=spec.dims and _fixed(spec.dims, sizes)) for spec in specs]
    simplify(model, keep_batchnorm=keep_batchnorm)


def _open_sizes(model: Model) -> dict[Dim, int]:
    """A size for each open one. Only a batch can be chosen for the user, who otherwise has to say."""
    sizes: dict[Dim, int] = dict(model.declared_sizes.items())
    shapes = {name: _fixed(dims(value), sizes) for name, value in model.inputs.items()}
    batches = {shape[0]: 1 for shape in shapes.values() if not is_static(shape[:1])}
    if unknown := [name for name, shape in shapes.items() if not is_static(shape[1:])]:
        example = ",".join(_as_option(spec, sizes | batches) for spec in model.signature.inputs)
        raise UnsupportedError(
            f"Caffe needs fixed shapes, and that of {listed(unknown)} is open. "
            f"Pass --inputs {shlex.quote(example)}, with a number for each SIZE."
        )
    if batches:
        model.notes.append("The batch size is open in the source, and 1 here. --inputs can give another.")
    return sizes | batches


def _as_option(spec: TensorSpec, sizes: Mapping[Dim, int]) -> str:
    shape = ["SIZE" if isinstance(size, str) else str(size) for size in _fixed(spec.dims or (), sizes)]
    return f"{spec.name}[{','.join(shape)}]"


def _fixed(shape: Dims, sizes: Mapping[Dim, int]) -> Dims:
    return tuple(sizes.get(size, size) for size in shape)


def _apply_again(model: Model) -> None:
    """The builder infers and folds as it goes, so this is what resolves shape arithmetic."""
    op = Builder(model)
    for node in list(model.graph):
        if node.op_type == "Identity":
            node.outputs[0].shape = operands(node)[0].shape
        elif node.graph is not None and _can_be_applied(node):
            op.continue_after(node)
            for old, new in zip(node.outputs, _applied(op, node, {}), strict=True):
                model.replace(old, new)
    model.remove_unread()


def _can_be_applied(node: Node) -> bool:
    """Of the nodes with bodies, only an If that the sizes have decided. PyTorch exports a squeeze as one."""
    if node.op_type == "If":
        return is_constant(operands(node)[0]) and not any(map(subgraphs, nested_nodes(node)))
    return not subgraphs(node)


def _applied(op: Builder, node: Node, copies: dict[Value, Value]) -> Sequence[Value]:
    """The results of a copy of the node. `copies` holds those of the nodes before it in its branch."""
    inputs = [copies.get(value, value) for value in operands(node)]
    if node.op_type == "If":
        branch = node.attributes["then_branch" if constant(inputs[0]) else "else_branch"].as_graph()
        for inner in branch:
            copies.update(zip(inner.outputs, _applied(op, inner, copies), strict=True))
        return [copies[value] for value in branch.outputs]
    if _is_quantized_weight(node):
        return [_dequantized(op, *inputs, **attributes(node))]
    return op.several(node.op_type, len(node.outputs), *inputs, **attributes(node))


def _is_quantized_weight(node: Node) -> bool:
    return node.op_type == "DequantizeLinear" and all(map(is_constant, node.inputs))


def _dequantized(op: Builder, codes: Value, scale: Value, zero: Value | None = None, *, axis: int = 1) -> Value:
    shape = [-1] + [1] * (rank(codes) - 1 - axis % rank(codes)) if lazy(scale).size > 1 else []
    factor, offset = constant(scale).reshape(shape), constant(zero).reshape(shape).astype(np.float32) if zero else 0
    array = derive(lambda array: (array.astype(np.float32) - offset) * factor, lazy(codes), dtype=dtype(scale))
    return op.constant(array, name=codes.name)
