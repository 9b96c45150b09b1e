"""The role, layout and channels that a layer's use gives a weight."""

import numpy as np
import pytest

from modelport.core.arrays import LazyArray
from modelport.weights.uses import Use


@pytest.mark.parametrize(
    ("use", "shape", "perm", "expected"),
    [
        (Use("conv", "OIHW", groups=3), (6, 1, 2, 2), None, ("depthwise", "(CM)1HW", 3)),
        (Use("conv", "OIHW", groups=3), (6, 2, 2, 2), None, ("conv", "OIHW", None)),
        (Use("conv", "OIHW"), (6, 1, 2, 2), None, ("conv", "OIHW", None)),
        (Use("conv", "OHWI", groups=3), (6, 1, 2, 1), None, ("conv", "OHWI", None)),
        (Use("depthwise", "HWCM"), (2, 2, 3, 2), None, ("depthwise", "HWCM", None)),
        (Use("conv", "OIHW"), (2, 2, 3, 6), (3, 2, 0, 1), ("conv", "HWIO", None)),
    ],
)
def test_a_weight_is_described_as_it_is_stored(use, shape, perm, expected):
    weight = use.weight(LazyArray.of(np.zeros(shape)), "layer", perm)
    assert (weight.role, weight.layout, weight.channels) == expected
