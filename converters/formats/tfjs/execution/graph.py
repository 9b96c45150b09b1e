"""Makes a plain GraphDef of a graph model: with its constants, and without the ops that only TensorFlow.js has."""

from __future__ import annotations

import base64
import json
from collections.abc import Iterator, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf import json_format

from .shards import read_weights

_FUSED = {
    "_FusedConv2D": ("Conv2D", ("strides", "padding", "explicit_paddings", "data_format", "dilations")),
    "FusedDepthwiseConv2dNative": (
        "DepthwiseConv2dNative",
        ("strides", "padding", "explicit_paddings", "data_format", "dilations"),
    ),
    "_FusedMatMul": ("MatMul", ("transpose_a", "transpose_b")),
}
_ACTIVATIONS = ("Elu", "LeakyRelu", "Relu", "Relu6", "Sigmoid", "Tanh")
# By DataType. TensorFlow.js stores the wide and the narrow types as float32 or int32.
_TYPES = {1: "<f4", 2: "<f8", 3: "<i4", 4: "u1", 5: "<i2", 6: "i1", 8: "<c8", 9: "<i8", 10: "?", 17: "<u2", 19: "<f2"}
_STRING = 7


def fill(graph: Any, topology: dict[str, Any], weights: Mapping[str, Any]) -> Any:
    """Fills an empty GraphDef, of TensorFlow's schema or of ours, and returns it."""
    library = topology.get("library") or {}
    functions = [one for one in library.get("function", ()) if one["signature"]["name"] != "Prelu"]
    plain = {
        "node": [new for node in topology["node"] for new in _plain(node, in_function=False)],
        "library": {"function": [_plain_function(function) for function in functions]},
        "versions": topology.get("versions") or {},
    }
    json_format.ParseDict(plain, graph, ignore_unknown_fields=True)
    bodies = [("", graph.node), *((f"{one.signature.name}/", one.node_def) for one in graph.library.function)]
    for prefix, nodes in bodies:
        for node in nodes:
            if node.op == "Const":
                _set_value(node, weights.get(prefix + node.name, weights.get(node.name)))
    return graph


def load(path: str) -> Any:
    """Returns the graph for TensorFlow to run."""
    empty = import_module("tensorflow").compat.v1.GraphDef()
    from ...tensorflow.execution.stored import Stored

    return Stored(fill(empty, json.loads(Path(path).read_bytes())["modelTopology"], read_weights(path)), {}, {})


def _set_value(node: Any, array: Any) -> None:
    tensor = node.attr["value"].tensor
    if array is None:
        holds_values = {field.name for field, _ in tensor.ListFields()} - {"dtype", "tensor_shape"}
        if not holds_values and all(dim.size for dim in tensor.tensor_shape.dim):  # TensorFlow would take zeros
            raise ValueError(f"no weight is listed for the constant {node.name!r}")
        return
    dtype = tensor.dtype or node.attr["dtype"].type
    tensor.Clear()
    tensor.dtype = dtype
    for size in array.shape:
        tensor.tensor_shape.dim.add(size=size)
    if dtype == _STRING:
        tensor.string_val.extend(array.ravel())
    else:
        tensor.tensor_content = np.asarray(array, _TYPES[dtype]).tobytes()


def _plain_function(function: dict[str, Any]) -> dict[str, Any]:
    """In a function, a result is named after its op's output, so the readers of a fused op have to follow."""
    nodes = [new for node in function.get("nodeDef", ()) for new in _plain(node, in_function=True)]
    fused = {node["name"] for node in function.get("nodeDef", ()) if node["op"] in (*_FUSED, "Prelu")}

    def renamed(tensor: str) -> str:
        name = tensor.partition(":")[0]
        return f"{name}:output:0" if name in fused else tensor

    nodes = [{**node, "input": list(map(renamed, node.get("input", ())))} for node in nodes]
    return {**function, "nodeDef": nodes, "ret": {key: renamed(one) for key, one in function.get("ret", {}).items()}}


def _plain(node: dict[str, Any], in_function: bool) -> Iterator[dict[str, Any]]:
    """Yields the node, or the ordinary ops that it stands for. The last of them has its name."""
    attributes = {key: _with_base64(value) for key, value in (node.get("attr") or {}).items()}
    if node["op"] not in (*_FUSED, "Prelu"):
        yield {**node, "attr": attributes, "device": ""}
        return
    made: list[dict[str, Any]] = []
    guards = [name for name in node["input"] if name.startswith("^")]
    x, *rest = (name for name in node["input"] if not name.startswith("^"))

    def add(op: str, *inputs: str, **settings: Any) -> str:
        name, dtype = f"{node['name']}/{op}_{len(made)}", attributes.get("T", {"type": "DT_FLOAT"})
        made.append({"name": name, "op": op, "input": [*inputs, *guards], "attr": {"T": dtype, **settings}})
        result = {"MatMul": "product", "Neg": "y", "Sigmoid": "y", "Tanh": "y", "AddV2": "z", "Mul": "z"}
        return f"{name}:{result.get(op, 'activations' if op in _ACTIVATIONS else 'output')}:0" if in_function else name

    steps = ["Prelu"]
    if node["op"] in _FUSED:
        op, keys = _FUSED[node["op"]]
        x = add(op, x, rest.pop(0), **{key: attributes[key] for key in keys if key in attributes})
        steps = [base64.b64decode(step).decode() for step in attributes["fused_ops"]["list"].get("s", ())]
    for step in steps:
        if step == "BiasAdd":
            x = add(step, x, rest.pop(0), **{key: attributes[key] for key in attributes if key == "data_format"})
        elif step == "Prelu":
            x = add("AddV2", add("Relu", x), add("Mul", add("Neg", rest.pop(0)), add("Relu", add("Neg", x))))
        elif step == "LeakyRelu":
            x = add(step, x, alpha=attributes.get("leakyrelu_alpha", {"f": 0.2}))
        elif step in _ACTIVATIONS:
            x = add(step, x)
        elif step != "NoOp":
            raise NotImplementedError(f"{node['op']} {node['name']!r} has {step} fused into it, which is not supported")
    if rest:
        raise ValueError(f"{node['name']!r} has more inputs than its fused ops take")
    add("Identity", x)
    yield from made[:-1]
    yield {**made[-1], "name": node["name"]}


def _with_base64(value: dict[str, Any]) -> dict[str, Any]:
    """The first converters wrote a string as a list of its bytes."""

    def text(one: Any) -> Any:
        return base64.b64encode(bytes(one)).decode() if isinstance(one, list) else one

    if "s" in value.get("list", ()):
        return {"list": {**value["list"], "s": list(map(text, value["list"]["s"]))}}
    return {"s": text(value["s"])} if "s" in value else value
