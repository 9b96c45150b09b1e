"""Caffe2's operators in NumPy, each in its test form. Importing a module registers its operators."""

from . import arithmetic, arrays, detectron, images, layers
from .registry import OPERATORS

__all__ = ["OPERATORS", "arithmetic", "arrays", "detectron", "images", "layers"]
