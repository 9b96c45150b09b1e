"""Caffe's batch norm is two layers: a BatchNorm, whose last blob is a factor, and the Scale after it."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from .collection import Weight


def norms_with_scales(layers: Mapping[str, Sequence[Weight]]) -> Iterator[tuple[str, str]]:
    """Yields the name of each BatchNorm with that of its Scale, given the weights of each layer in the file's order.

    After two BatchNorms in a row, as of two branches, the order does not tell whose a Scale is, and it stays apart.
    """
    follows_norm = False
    for (norm, statistics), (scale, (gamma, *_)) in pairwise(layers.items()):
        is_norm = statistics[-1].role == "factor"
        if is_norm and not follows_norm and gamma.role == "gamma" and gamma.tensor.size == statistics[0].tensor.size:
            yield norm, scale
        follows_norm = is_norm
