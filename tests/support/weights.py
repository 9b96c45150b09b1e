"""Comparing `Weights`, and small files that hold some."""

import numpy as np
import onnx


def assert_same(weights, wanted):
    """The same names, types, shapes and bits."""
    assert sorted(weights) == sorted(wanted)
    for name in wanted:
        actual, array = np.asarray(weights[name]), np.asarray(wanted[name])
        assert (name, actual.dtype, actual.shape, actual.tobytes()) == (name, array.dtype, array.shape, array.tobytes())


def roles_of(weights):
    return {name: weight.role for name, weight in weights.items()}


def save_onnx(path, text, initializers, producer=""):
    """`text` is a graph in ONNX's own syntax, from its signature on. A node is named after its first result."""
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 18]> net {text}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in initializers.items())
    model.producer_name = producer
    onnx.save(model, path)
    return path
