"""The lowering of each TensorFlow op. Importing a module registers its ops."""

from . import (  # noqa: F401
    arithmetic,
    arrays,
    complex,
    control,
    convolution,
    cudnn,
    detection,
    indexing,
    linear,
    lists,
    normalization,
    pooling,
    quantization,
    recurrent,
    reductions,
    resizing,
    sequences,
    signal,
    slicing,
    tiling,
)
from .registry import lowers

__all__ = ["lowers"]
