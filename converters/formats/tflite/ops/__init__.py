"""The lowering of each TensorFlow Lite operator. Importing a module registers its operators."""

from . import arrays, control, detection, layers, mediapipe, recurrent, spectra, streaming  # noqa: F401
from .registry import lowers

__all__ = ["lowers"]
