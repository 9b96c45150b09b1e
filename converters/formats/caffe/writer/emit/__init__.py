"""Plain emission: each node of a legal graph is a Caffe layer or two."""

from . import arrays, elementwise, ranking, weighted, windows  # noqa: F401
from .layers import Layer, layers_for, obstacle

__all__ = ["Layer", "layers_for", "obstacle"]
