"""The lowering of each Caffe layer. Importing a module registers its layers.

A lowering's keywords are the fields of the layer's parameter block, with Caffe's defaults.
"""

from . import (
    activations,
    arithmetic,
    constants,
    convolution,
    detection,
    normalization,
    pooling,
    recurrent,
    regions,
    resampling,
    shaping,
    yolo,
)
from .registry import lowers

__all__ = [
    "activations",
    "arithmetic",
    "constants",
    "convolution",
    "detection",
    "lowers",
    "normalization",
    "pooling",
    "recurrent",
    "regions",
    "resampling",
    "shaping",
    "yolo",
]
