"""The arithmetic of sliding windows: convolution and pooling."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..core.errors import ShapeError
from ..core.signature import Dim
from .values import Node, attributes, dims, operands, static_shape


@dataclass(frozen=True)
class Window:
    """The geometry of a sliding window, with one entry for each spatial axis."""

    kernel: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    before: tuple[int, ...]
    after: tuple[int, ...]
    auto_pad: str | None = None
    """SAME_UPPER or SAME_LOWER where the padding depends on a size that is known only at run time."""

    def __post_init__(self) -> None:
        parts = (self.kernel, self.strides, self.dilations, self.before, self.after)
        if not self.kernel or any(len(part) != len(self.kernel) for part in parts):
            raise ShapeError(f"its strides, dilations and pads do not fit a window of {list(self.kernel)}")
        if min(*self.kernel, *self.strides, *self.dilations) < 1:
            raise ShapeError("it needs a positive kernel size, and positive strides and dilations")

    @staticmethod
    def make(
        kernel: Sequence[int],
        strides: Sequence[int] | None = None,
        dilations: Sequence[int] | None = None,
        pads: Sequence[int] | None = None,
    ) -> Window:
        """Returns a window with defaults filled in. `pads` is in ONNX's order: all the starts, then all the ends."""
        count = len(kernel)
        ones, sides = (1,) * count, tuple(pads or (0,) * 2 * count)
        return Window(tuple(kernel), tuple(strides or ones), tuple(dilations or ones), sides[:count], sides[count:])

    @staticmethod
    def of(node: Node) -> Window:
        """Returns the window of a Conv or a pooling node. `ceil_mode` is not part of it."""
        attrs, (x, *weights) = attributes(node), operands(node)
        kernel = attrs.get("kernel_shape") or static_shape(weights[0])[2:]
        window = Window.make(kernel, attrs.get("strides"), attrs.get("dilations"), attrs.get("pads"))
        mode = attrs.get("auto_pad", "NOTSET")
        return window.same(dims(x)[2:], mode) if mode.startswith("SAME") else window

    @property
    def extents(self) -> tuple[int, ...]:
        """How far the kernel reaches, its holes included."""
        return tuple((size - 1) * dilation + 1 for size, dilation in zip(self.kernel, self.dilations, strict=True))

    def same(self, sizes: Sequence[Dim], mode: str = "SAME_UPPER") -> Window:
        """Returns this window padded for `ceil(size / stride)` results. SAME_UPPER puts an odd cell at the end."""
        self.check_rank(sizes)
        totals = []
        for size, stride, extent in zip(sizes, self.strides, self.extents, strict=True):
            if isinstance(size, int):
                totals.append(max(extent - (size % stride or stride), 0))
            elif stride == 1 or extent == 1:
                totals.append(extent - 1)
            else:
                return replace(self, auto_pad=mode)
        less, more = tuple(total // 2 for total in totals), tuple(total - total // 2 for total in totals)
        return (
            replace(self, before=less, after=more) if mode == "SAME_UPPER" else replace(self, before=more, after=less)
        )

    def rounded_up(self, sizes: Sequence[Dim] | None = None, *, drops_last: bool = True) -> Window:
        """Returns this window with the padding at the end that makes the count of results round up, as ceil mode does.

        With `drops_last`, a last window that would start in the padding is left out. An open size, or no `sizes`, gets
        the padding that is right for any size.
        """
        after = []
        for axis, (stride, extent, pad) in enumerate(zip(self.strides, self.extents, self.after, strict=True)):
            if sizes is not None and isinstance(size := sizes[axis], int):
                needed, short_of_last = pad + (extent - size - self.before[axis] - pad) % stride, pad
            else:
                needed, short_of_last = pad + stride - 1, extent - 1
            after.append(short_of_last if drops_last and needed >= extent else needed)
        return replace(self, after=tuple(after))

    @property
    def may_see_only_padding(self) -> bool:
        """True if a pad is as large as the kernel, which ONNX Runtime refuses in a pooling."""
        return any(pad >= size for pad, size in zip(self.before + self.after, self.kernel * 2, strict=True))

    def output_sizes(self, sizes: Sequence[int]) -> tuple[int, ...]:
        """Returns how many windows fit along each axis."""
        self.check_rank(sizes)
        axes = zip(sizes, self.before, self.after, self.extents, self.strides, strict=True)
        return tuple((size + before + after - extent) // stride + 1 for size, before, after, extent, stride in axes)

    def attributes(self) -> dict[str, Any]:
        """Returns the attributes of an ONNX Conv or pooling with this window."""
        padding = {"auto_pad": self.auto_pad} if self.auto_pad else {"pads": self.before + self.after}
        dilations = {"dilations": self.dilations} if max(self.dilations) > 1 else {}
        return {"kernel_shape": self.kernel, "strides": self.strides, **padding, **dilations}

    def check_rank(self, sizes: Sequence[Dim]) -> None:
        """Raises ShapeError unless there is one size for each axis of the window."""
        if len(sizes) != len(self.kernel):
            raise ShapeError(f"a window of {list(self.kernel)} cannot slide over {len(sizes)} spatial axes")
