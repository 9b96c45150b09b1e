"""Finds the offsets at which a Crop lines its first bottom up with its second, as HED's fork does."""

from fractions import Fraction
from typing import NamedTuple, TypeAlias

from ...core.tables import table
from ...graph.source import SourceNode
from .net import InferenceNet
from .schema import Layer

Offsets: TypeAlias = tuple[int, ...]


class _Axis(NamedTuple):
    """Cell i of a blob is centred on `start + i * step` of an earlier blob."""

    start: Fraction = Fraction(0)
    step: Fraction = Fraction(1)


class _Grid(NamedTuple):
    root: str
    """The earliest blob that the cells can be traced to, through first bottoms."""
    axes: tuple[_Axis, ...] = (_Axis(), _Axis())


def aligning_offsets(net: InferenceNet) -> dict[Layer, Offsets | None]:
    """Returns the row and column for each Crop that has no crop_param, or None if no offsets align its bottoms."""
    grids: dict[str, _Grid] = {}
    found: dict[Layer, Offsets | None] = {}
    for node, layer in net.layers.items():
        if not node.inputs:
            continue
        grid, *others = (grids.get(name, _Grid(name)) for name in node.inputs)
        if node.op not in ("Crop", "AutoCrop"):
            moved = _after(node, grid)
        elif layer.message.HasField("crop_param"):
            moved = None
        else:
            found[layer] = _offsets(grid, others[0]) if others else None
            moved = others[0] if found[layer] else None
        if moved:
            grids |= dict.fromkeys(node.outputs, moved)
    return found


def _offsets(grid: _Grid, like: _Grid) -> Offsets | None:
    pairs = list(zip(grid.axes, like.axes, strict=True))
    if grid.root != like.root or any(axis.step != other.step for axis, other in pairs):
        return None
    cells = [(other.start - axis.start) / axis.step for axis, other in pairs]
    return tuple(map(int, cells)) if all(count >= 0 and count.denominator == 1 for count in cells) else None


def _after(node: SourceNode, grid: _Grid) -> _Grid | None:
    """Returns the grid of a layer's top, or None if it has no relation to that of its bottom."""
    if node.op in table("caffe")["rearranges"] or node.attributes.get("global_pooling"):
        return None
    if table("caffe")["blocks"].get(node.op) not in ("convolution_param", "pooling_param"):
        return grid
    axes = []
    for side, (start, step) in zip("hw", grid.axes, strict=True):
        kernel, stride, pad, dilation = (
            _setting(node, side, *names) for names in (("kernel_size", 1), ("stride", 1), ("pad", 0), ("dilation", 1))
        )
        if stride < 1:
            return None
        pad = node.attributes.get("pad_t" if side == "h" else "pad_l") or pad
        centre = Fraction(dilation * (kernel - 1), 2) - pad
        if node.op == "Deconvolution":
            axes.append(_Axis(start - centre * step / stride, step / stride))
        else:
            axes.append(_Axis(start + centre * step, step * stride))
    return _Grid(grid.root, tuple(axes))


def _setting(node: SourceNode, side: str, name: str, default: int) -> int:
    spellings = (f"{name.removesuffix('_size')}_{side}", f"{name}_per_axis", name)
    value = next(filter(None, map(node.attributes.get, spellings)), node.attributes.get(name))
    if isinstance(value, tuple):
        value = value[0 if side == "h" else -1]
    return default if value is None else int(value)
