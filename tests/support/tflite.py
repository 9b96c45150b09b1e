"""Writes small .tflite files with LiteRT's own schema, and runs them in its interpreter."""

import flatbuffers
import numpy as np
import pytest

schema = pytest.importorskip("ai_edge_litert.schema_py_generated")
lite = pytest.importorskip("ai_edge_litert.interpreter")


class Graph:
    """One subgraph. A tensor is its index; an array among an operator's inputs becomes a constant."""

    def __init__(self, parent=None):
        self.model = parent.model if parent else schema.ModelT()
        if not parent:
            self.model.version, self.model.subgraphs, self.model.operatorCodes = 3, [], []
            self.model.buffers = [schema.BufferT()]
        self.index, self.feeds, self.stored = len(self.model.subgraphs), {}, schema.SubGraphT()
        self.stored.tensors, self.stored.operators, self.stored.inputs = [], [], []
        self.model.subgraphs.append(self.stored)

    def tensor(self, dtype="float32", shape=(), scale=None, zero=0, axis=0, **fields):
        tensor = made(schema.TensorT, shape=list(shape), name=f"t{len(self.stored.tensors)}".encode(), **fields)
        tensor.type = getattr(schema.TensorType, str(dtype).upper())
        if scale is not None:
            scales = np.ravel(scale).astype(np.float32)
            tensor.quantization = made(
                schema.QuantizationParametersT, scale=scales, zeroPoint=[zero] * scales.size, quantizedDimension=axis
            )
        self.stored.tensors.append(tensor)
        return len(self.stored.tensors) - 1

    def input(self, value, **quantization):
        index = self.tensor(value.dtype, value.shape, **quantization)
        self.stored.inputs.append(index)
        self.feeds[f"t{index}"] = value
        return index

    def constant(self, value, dtype=None, shape=None, **fields):
        value = np.asarray(value, np.int32 if isinstance(value, list) else None)
        self.model.buffers.append(made(schema.BufferT, data=np.frombuffer(value.tobytes(), np.uint8)))
        return self.tensor(dtype or value.dtype, shape or value.shape, buffer=len(self.model.buffers) - 1, **fields)

    def apply(self, op, *inputs, to=("float32",), options=None, custom=None, version=1, **fields):
        """`to` has a type or a tensor for each result, and `options` names the table that holds `fields`."""
        code = getattr(schema.BuiltinOperator, "CUSTOM" if custom is not None else op)
        self.model.operatorCodes.append(
            made(schema.OperatorCodeT, builtinCode=code, deprecatedBuiltinCode=min(code, 127), version=version)
        )
        operator = made(schema.OperatorT, opcodeIndex=len(self.model.operatorCodes) - 1)
        operator.inputs = [-1 if x is None else x if type(x) is int else self.constant(x) for x in inputs]
        operator.outputs = [y if type(y) is int else self.tensor(y) for y in to]
        if custom is not None:
            self.model.operatorCodes[-1].customCode, operator.customOptions = op.encode(), list(custom)
        elif options:
            table, union = made(getattr(schema, f"{options}OptionsT"), **fields), "2" * (code == 206)
            setattr(operator, f"builtinOptions{union}", table)
            code = getattr(getattr(schema, f"BuiltinOptions{union}"), f"{options}Options")
            setattr(operator, f"builtinOptions{union}Type", code)
        self.stored.operators.append(operator)
        self.stored.outputs = operator.outputs
        return operator.outputs[0] if to else None

    def save(self, path):
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        path.unlink(missing_ok=True)
        path.write_bytes(builder.Output())
        return path


def made(cls, **fields):
    table = cls()
    assert fields.keys() <= vars(table).keys()
    vars(table).update(fields)
    return table


def interpret(path, feeds, resolver="BUILTIN_WITHOUT_DEFAULT_DELEGATES"):
    """Returns the outputs that LiteRT computes from the file as it is."""
    interpreter = lite.Interpreter(str(path), experimental_op_resolver_type=lite.OpResolverType[resolver])
    for spec in interpreter.get_input_details():
        interpreter.resize_tensor_input(spec["index"], feeds[spec["name"]].shape)
    interpreter.allocate_tensors()
    for spec in interpreter.get_input_details():
        interpreter.set_tensor(spec["index"], feeds[spec["name"]])
    interpreter.invoke()
    return {spec["name"]: interpreter.get_tensor(spec["index"]) for spec in interpreter.get_output_details()}
