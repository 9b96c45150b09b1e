"""The lowering of each TensorFlow op. Importing a module registers its ops."""

from . import arithmetic, arrays, convolution
from .registry import lowers

__all__ = ["arithmetic", "arrays", "convolution", "lowers"]
