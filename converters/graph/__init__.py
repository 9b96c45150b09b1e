"""The neutral graph: `onnx_ir` at one opset, with typed values and lazy constants."""

from . import startup  # noqa: F401
from .builder import Builder
from .inference import OPSET
from .model import Model
from .values import (
    Floats,
    Ints,
    Node,
    Value,
    attributes,
    constant,
    dims,
    dtype,
    ints,
    is_constant,
    lazy,
    operands,
    producer,
    rank,
    sole_producer,
    static_dim,
    static_shape,
)
from .windows import Window

__all__ = [
    "OPSET",
    "Builder",
    "Floats",
    "Ints",
    "Model",
    "Node",
    "Value",
    "Window",
    "attributes",
    "constant",
    "dims",
    "dtype",
    "ints",
    "is_constant",
    "lazy",
    "operands",
    "producer",
    "rank",
    "sole_producer",
    "static_dim",
    "static_shape",
]
