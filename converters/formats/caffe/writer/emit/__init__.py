"""Plain emission: each node of a legal graph is a Caffe layer or two."""

# An Add is first tried as the bias of a dense layer.
from . import weighted  # noqa: F401  # isort: skip
from . import arrays, elementwise, windows  # noqa: F401
from .layers import Layer, layers_for, obstacle

__all__ = ["Layer", "layers_for", "obstacle"]
