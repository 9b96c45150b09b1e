"""The weights of a TensorFlow checkpoint."""

from ..interface import Source
from ..options import Options
from ..weights import Weights
from ..weights.naming import classified
from .checkpoint import read_checkpoint


def read_weights(source: Source, options: Options) -> Weights:
    return classified(read_checkpoint(source.paths[0]).tensors, "tensorflow")
