"""Replaces nodes of an ONNX message, for an opset that the neutral graph and its builder do not speak."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ...core.arrays import Array
from ...core.errors import UnsupportedError
from ...graph.naming import Names


def graphs_in(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """Yields the graph, and then the bodies of its loops and branches."""
    yield graph
    for attribute in (attribute for node in graph.node for attribute in node.attribute):
        if attribute.HasField("g"):
            yield from graphs_in(attribute.g)


class Editor:
    """`edit.Mul(x, y)` adds a node and returns the name of its result. An input is a name, None or numbers."""

    def __init__(self, proto: onnx.ModelProto) -> None:
        proto.ir_version = helper.find_min_ir_version_for(proto.opset_import)  # or inference overlooks the constants
        self._main = self._graph = proto.graph
        self._constants = {tensor.name: tensor for graph in graphs_in(proto.graph) for tensor in graph.initializer}
        graphs = list(graphs_in(onnx.shape_inference.infer_shapes(proto).graph))
        self._types = {
            value.name: value.type for graph in graphs for value in (*graph.input, *graph.value_info, *graph.output)
        } | {name: helper.make_tensor_type_proto(one.data_type, one.dims) for name, one in self._constants.items()}
        nodes = [node for graph in graphs for node in graph.node]
        self._names = Names([*self._types, *(name for node in nodes for name in (node.name, *node.output))])
        self._node = onnx.NodeProto()
        self._added: list[onnx.NodeProto] = []

    def replace(
        self, graph: onnx.GraphProto, node: onnx.NodeProto, adapter: Callable[..., str | None]
    ) -> list[onnx.NodeProto]:
        """Returns the nodes that an adapter puts in the place of `node`.

        The adapter gets the node's inputs and attributes. The last node that it adds gives the node's results.
        """
        self._graph, self._node, self._added = graph, node, []
        settings = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
        if adapter(self, *(name or None for name in node.input), **settings) is None:
            return [node]
        last = self._added[-1]
        last.name, last.output[:] = node.name, node.output
        return self._added

    @property
    def result_count(self) -> int:
        """The number of results of the node that is being replaced."""
        return len(self._node.output)

    def __getattr__(self, op_type: str) -> Callable[..., str]:
        if not op_type[0].isupper():
            raise AttributeError(op_type)
        return partial(self._add, op_type)

    def same(self, *inputs: Any, **attributes: Any) -> str:
        """Adds a node of the type that is being replaced."""
        return self._add(self._node.op_type, *inputs, **attributes)

    def _add(self, op_type: str, *inputs: Any, **attributes: Any) -> str:
        names = ["" if one is None else one if isinstance(one, str) else self._constant(one) for one in inputs]
        while names and not names[-1]:
            names.pop()
        result = self._names.unique(f"{self._node.name}/{op_type}")
        self._added.append(helper.make_node(op_type, names, [result], result, **attributes))
        return result

    def _constant(self, values: Any) -> str:
        name = self._names.unique(f"{self._node.name}/constant")
        self._graph.initializer.append(numpy_helper.from_array(np.asarray(values), name))
        self._constants[name] = self._graph.initializer[-1]
        return name

    def known(self, name: str) -> Array | None:
        """Returns the contents of a constant, or None for a computed value."""
        return numpy_helper.to_array(self._constants[name]) if name in self._constants else None

    def axes(self, name: str) -> list[int]:
        """Returns the axes that a constant lists, and refuses computed ones."""
        if (axes := self.known(name)) is None:
            raise UnsupportedError("its axes are computed at run time")
        return [int(axis) for axis in axes.ravel()]

    def elem_type(self, name: str) -> int:
        """Returns a value's ONNX element type, or 0 if that is unknown."""
        return self._types.get(name, onnx.TypeProto()).tensor_type.elem_type

    def number(self, value: float, like: str) -> Array:
        """Returns a scalar of the same type as `like`."""
        return np.array(value, helper.tensor_dtype_to_np_dtype(self.elem_type(like)))

    def sizes(self, name: str) -> list[int | None]:
        """Returns a value's shape, with None for each open size."""
        tensor = self._types.get(name, onnx.TypeProto()).tensor_type
        if not tensor.HasField("shape"):
            raise UnsupportedError("the rank of its input is unknown")
        return [dim.dim_value if dim.HasField("dim_value") else None for dim in tensor.shape.dim]

    def remove_unread_constants(self) -> None:
        """Removes the initializers that no node reads any more."""
        graphs = list(graphs_in(self._main))
        read = {name for graph in graphs for node in graph.node for name in node.input}
        read.update(value.name for graph in graphs for value in graph.output)
        for graph in graphs:
            kept = [tensor for tensor in graph.initializer if tensor.name in read]
            graph.ClearField("initializer")
            graph.initializer.extend(kept)
