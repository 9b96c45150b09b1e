"""The state dict of a written module, and which of its weights are tied."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from ....core.arrays import LazyArray
from .program import Member, Stored


def state_dict(members: Mapping[str, Member]) -> tuple[dict[str, LazyArray], dict[str, str]]:
    """Returns the tensors to store, and for each weight that is tied, the stored one that it shares."""
    tensors: dict[str, LazyArray] = {}
    ties: dict[str, str] = {}
    by_source: dict[tuple[str | None, bool], dict[str, Stored]] = defaultdict(dict)
    for path, member in members.items():
        for key, stored in member.state.items():
            name = f"{path}.{key}" if key else path
            earlier = by_source[stored.source, member.is_buffer or key.startswith("running_")]
            # A packed bias gives a recurrent layer two, which are not tied even where they are equal.
            others = (other for other in earlier if not other.startswith(f"{path}."))
            if stored.source and (shared := next((o for o in others if is_same(earlier[o], stored)), None)):
                ties[name] = shared
            else:
                tensors[name], earlier[name] = stored.array, stored
    return tensors, ties


def is_same(one: Stored, other: Stored) -> bool:
    """True if two tensors came from one weight of the source, and still hold the same numbers."""
    a, b = one.array, other.array
    if not one.source or (one.source, a.shape, a.dtype) != (other.source, b.shape, b.dtype):
        return False
    return a is b or np.array_equal(a.numpy(), b.numpy())
