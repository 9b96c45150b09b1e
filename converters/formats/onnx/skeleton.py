"""A neutral graph as an ONNX message that lacks only its weights."""

from collections.abc import Hashable

import onnx
import onnx_ir as ir

from ...core.arrays import LazyArray
from ...core.errors import UnsupportedError
from ...core.signature import Origin
from ...graph import OPSET, Model, Node, Value, lazy, operands
from ...graph.inference import schema
from ...graph.model import subgraphs
from ...graph.naming import Names
from ...graph.values import element_type, known_dims

_MOST_INLINE_BYTES = 256  # shape inference has to see operands such as pads and axes
_STATED_DEFAULTS = {"Resize": ("mode",)}  # OpenCV 5 does not load the node without them


class Skeleton:
    """A model's ONNX message, with its large weights kept apart in `weights`.

    Values are named after the source tensors that they equal, and nodes after their source layers.
    """

    def __init__(self, model: Model) -> None:
        self.proto = onnx.ModelProto(producer_name="modelport", opset_import=[{"domain": "", "version": OPSET}])
        self.weights: dict[str, LazyArray] = {}
        self._unique = Names([*model.inputs, *model.outputs])
        self._node_names = Names()
        self._names = {value: str(value.name) for value in (*model.graph.inputs, *model.graph.outputs)}
        self._alike: dict[Hashable, str] = {}
        self._scope = self.proto.graph

        markers = {self._name_output(model, value) for value in model.graph.outputs}
        for node in model.graph:
            for value in node.outputs:
                if value not in self._names and value in model.origins:
                    self._names[value] = self._unique.unique(model.origins[value].tensor)
        self._write_graph(self.proto.graph, model.graph, markers)
        self.origins: dict[str, Origin] = {
            self._names[value]: origin
            for value, origin in model.origins.items()
            if value in self._names and value.const_value is None
        }

    def _name_output(self, model: Model, output: Value) -> Node | None:
        """Gives the output's name to the value behind it where possible. Returns the Identity that this spares."""
        marker = output.producer()
        assert marker is not None
        value, name = operands(marker)[0], str(output.name)
        if name in model.inputs and model.inputs[name] is not value:
            raise UnsupportedError(f"{name!r} names both an input and an output, which ONNX does not allow")
        if value.producer() is not None:
            self._names.setdefault(value, name)
        return marker if self._names.get(value) == name else None

    def _write_graph(self, proto: onnx.GraphProto, graph: ir.Graph, skipped: set[Node | None]) -> None:
        proto.name = graph.name or "body"
        proto.input.extend(map(self._declaration, graph.inputs))
        for node in graph:
            if node not in skipped:
                self._write_node(proto.node.add(), node)
        proto.output.extend(map(self._declaration, graph.outputs))

    def _write_node(self, proto: onnx.NodeProto, node: Node) -> None:
        proto.op_type, proto.name = node.op_type, self._node_names.unique(node.name or node.op_type)
        proto.input.extend(["" if value is None else self._name(value, proto.name) for value in node.inputs])
        proto.output.extend([self._name(value, proto.name) for value in node.outputs])
        for attribute in node.attributes.values():
            if attribute.value in subgraphs(node):
                body = proto.attribute.add(name=attribute.name, type=onnx.AttributeProto.GRAPH).g
                # Shape inference in a body cannot see the constants around it, so each body has its own.
                outer, (self._scope, self._alike) = (self._scope, self._alike), (body, {})
                self._write_graph(body, attribute.value, set())
                self._scope, self._alike = outer
            else:
                ir.serde.serialize_attribute_into(proto.attribute.add(), attribute)
        for name in _STATED_DEFAULTS.get(node.op_type, ()):
            if name not in node.attributes:
                proto.attribute.append(schema(node.op_type).attributes[name].default_value)

    def _declaration(self, value: Value) -> onnx.ValueInfoProto:
        sizes = known_dims(value)
        shape = None if sizes is None else [None if {"?", "*"} & set(str(size)) else size for size in sizes]
        return onnx.helper.make_tensor_value_info(self._name(value, "value"), int(value.dtype or 0), shape)

    def _name(self, value: Value, node_name: str) -> str:
        if value.const_value is not None and lazy(value).nbytes <= _MOST_INLINE_BYTES:
            return self._add_constant(value, node_name)
        if value not in self._names:
            is_constant = value.const_value is not None
            self._names[value] = self._add_constant(value, node_name) if is_constant else self._unique.unique(node_name)
        return self._names[value]

    def _add_constant(self, value: Value, node_name: str) -> str:
        array, stem = lazy(value), value.name or f"{node_name}/constant"
        if array.dtype.kind in "OSU":
            tensor = onnx.numpy_helper.from_array(array.numpy(), self._unique.unique(stem))
            self.proto.graph.initializer.append(tensor)
            return tensor.name
        if array.nbytes > _MOST_INLINE_BYTES:
            self.weights[name := self._unique.unique(stem)] = array
            return name
        data = array.numpy().tobytes()
        # Equal operands are stored once. Weights keep their own names, even where their numbers agree.
        key = (value.name if array.size > 1 and array.dtype.kind == "f" else None, array.dtype, array.shape, data)
        if key not in self._alike:
            self._alike[key] = name = self._unique.unique(stem)
            self._scope.initializer.add(name=name, data_type=element_type(array.dtype), dims=array.shape, raw_data=data)
        return self._alike[key]
