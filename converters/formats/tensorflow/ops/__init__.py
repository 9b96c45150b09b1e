"""The lowering of each TensorFlow op. Importing a module registers its ops."""

from . import (  # noqa: F401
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

__all__ = ["lowers"]
