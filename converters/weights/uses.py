"""Gives a stored tensor the role and the layout in which a layer reads it."""

from collections.abc import Sequence
from typing import NamedTuple

from ..core.arrays import LazyArray
from .collection import Weight
from .layouts import inverse


class Use(NamedTuple):
    """How a layer reads a weight. Each format finds this in its own way, and all make a `Weight` of it alike."""

    role: str | None
    layout: str | None = None
    gates: str | None = None
    groups: int = 1
    """Of a convolution."""

    def weight(self, tensor: LazyArray, layer: str, perm: Sequence[int] | None = None) -> Weight:
        """Returns the weight of a layer that reads `tensor`, or `tensor.transpose(perm)`.

        A grouped convolution with one input channel in each group is depthwise.
        """
        role, layout = self.role, self.layout
        if layout is not None and perm is not None and len(layout) == len(perm):
            layout = "".join(layout[axis] for axis in inverse(perm))
        if role == "conv" and self.groups > 1 and layout and layout.startswith("OI") and tensor.shape[1] == 1:
            role, layout = "depthwise", layout.replace("OI", "(CM)1")
        channels = self.groups if layout and "(CM)" in layout else None  # any other layout tells them itself
        return Weight(tensor, role, layout, layer, self.gates, channels)
