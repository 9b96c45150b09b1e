"""Darknet's layers in NumPy: the reference for parity. It shares only the schema with the converter."""

from . import heads, layers  # noqa: F401
from .call import LAYERS, Call

__all__ = ["LAYERS", "Call"]
