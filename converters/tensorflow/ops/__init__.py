"""The lowering of each TensorFlow op. Importing a module registers its ops."""

from . import (
    arithmetic,
    arrays,
    control,
    convolution,
    detection,
    indexing,
    linear,
    normalization,
    pooling,
    quantization,
    recurrent,
    reductions,
    resizing,
    signal,
    slicing,
    tiling,
)
from .registry import lowers

__all__ = [
    "arithmetic",
    "arrays",
    "control",
    "convolution",
    "detection",
    "indexing",
    "linear",
    "lowers",
    "normalization",
    "pooling",
    "quantization",
    "recurrent",
    "reductions",
    "resizing",
    "signal",
    "slicing",
    "tiling",
]
