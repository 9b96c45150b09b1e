"""The lowering of each Caffe2 operator. Importing a module registers its operators."""

from . import arrays, boxes, branches, dense, elementwise, fills, images, normalization, reductions, windows
from .registry import lowers

__all__ = [
    "arrays",
    "boxes",
    "branches",
    "dense",
    "elementwise",
    "fills",
    "images",
    "lowers",
    "normalization",
    "reductions",
    "windows",
]
