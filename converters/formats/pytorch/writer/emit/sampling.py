"""Resizing, and sampling at given places."""

from typing import NamedTuple

from .....core.errors import UnsupportedError
from .....graph import Ints, Value, constant, dims, dtype, is_constant, rank
from .....graph.values import from_front, static_dim
from ..layout import string
from .code import Code, emits
from .elementwise import cast_to
from .literals import as_int, as_tuple, call, number, per_axis

_POSITIONS = {
    "asymmetric": "{index} / {scale}",
    "half_pixel": "({index} + 0.5) / {scale} - 0.5",
    "pytorch_half_pixel": "(({index} + 0.5) / {scale} - 0.5) * ({new} > 1)",
    "align_corners": "{index} * ({old} - 1) / max({new} - 1, 1)",
}
_ROUNDINGS = {
    "floor": "{}.floor()",
    "ceil": "{}.ceil()",
    "round_prefer_floor": "torch.ceil({} - 0.5)",
    "round_prefer_ceil": "torch.floor({} + 0.5)",
}
_LINEAR_MODES = {3: "linear", 4: "bilinear", 5: "trilinear"}


class _Axis(NamedTuple):
    """How an axis is resized."""

    old: str
    new: str
    scale: str
    factor: float | None
    """The scale, if it is constant and gives the new size without rounding."""


@emits("Resize")
def resize(
    code: Code,
    x: Value,
    roi: Value | None = None,
    scales: Value | None = None,
    sizes: Value | None = None,
    *,
    mode: str = "nearest",
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    antialias: int = 0,
    axes: Ints = (),
    keep_aspect_ratio_policy: str = "stretch",
) -> str:
    coordinates = coordinate_transformation_mode
    if coordinates not in _POSITIONS or keep_aspect_ratio_policy != "stretch":
        raise UnsupportedError("it crops, or keeps the aspect ratio")
    every = _axes(code, x, scales, sizes, [from_front(axis, rank(x)) for axis in axes or range(rank(x))])
    changed = {dim: axis for dim, axis in every.items() if axis.factor != 1}
    grows = all((axis.factor or 0) >= 1 for axis in changed.values())
    if coordinates == "pytorch_half_pixel" and all(_is_above_one(axis) for axis in changed.values()):
        coordinates = "half_pixel"
    is_filtered = bool(antialias) and mode != "nearest" and not grows
    is_integer = dtype(x).kind in "biu"
    tensor = code.let(code.tensor(x) + ".float()" * (is_integer and mode != "nearest"))

    settings: dict[str, object] | None = None
    if mode == "nearest":
        repeats = grows and all((axis.factor or 0) % 1 == 0 for axis in changed.values())
        is_centered = coordinates == "half_pixel" and nearest_mode.startswith("round")
        if repeats and not is_integer and (is_centered or (coordinates, nearest_mode) == ("asymmetric", "floor")):
            settings = {"mode": '"nearest"'}
    elif coordinates in ("half_pixel", "align_corners") and (sizes or all(axis.factor for axis in changed.values())):
        corners = {"align_corners": coordinates == "align_corners" or None}
        if is_filtered:
            if rank(x) == 4 and mode == "linear" and coordinates == "half_pixel" and exclude_outside:
                settings = {"mode": '"bilinear"', "antialias": True}
        elif mode == "linear" and rank(x) in _LINEAR_MODES:
            settings = {"mode": string(_LINEAR_MODES[rank(x)]), **corners}
        elif mode == "cubic" and rank(x) == 4 and cubic_coeff_a == -0.75 and not exclude_outside:
            settings = {"mode": '"bicubic"', **corners}

    if settings and changed and min(changed) >= 2 and rank(x) <= 5:
        spatial = [every[dim] for dim in range(2, rank(x))]
        if all(axis.factor and axis.factor % 1 == 0 for axis in spatial):
            settings = {"scale_factor": per_axis([int(axis.factor or 1) for axis in spatial]), **settings}
        else:
            settings = {"size": as_tuple(axis.new for axis in spatial), **settings}
        tensor = code.let(call("F.interpolate", tensor, **settings))
    elif is_filtered:
        raise UnsupportedError("PyTorch's antialiasing is not the same")
    else:
        for dim, axis in changed.items():
            index = code.let(f"torch.arange({axis.new}, device={tensor}.device)", "index")
            formula = _POSITIONS[coordinates]
            if coordinates == "pytorch_half_pixel" and as_int(axis.new) is not None:
                formula = _POSITIONS["half_pixel"] if _is_above_one(axis) else "{index}.float()"
            at = code.let(formula.format(index=index, **axis._asdict()), "positions")
            if mode == "nearest":
                index = code.let(f"{_ROUNDINGS[nearest_mode].format(at)}.long().clamp(0, {axis.old} - 1)", "index")
                tensor = code.let(f"{tensor}.index_select({dim}, {index})")
            else:
                kernel = [number(cubic_coeff_a), bool(exclude_outside)] if mode == "cubic" else []
                tensor = code.let(call("sample_cubic" if kernel else "sample_linear", tensor, dim, at, *kernel))
    return cast_to(tensor, dtype(x)) if is_integer and mode != "nearest" else tensor


def _is_above_one(axis: _Axis) -> bool:
    return (as_int(axis.new) or 0) > 1 or (axis.factor or 0) > 1


def _axes(code: Code, x: Value, scales: Value | None, sizes: Value | None, chosen: list[int]) -> dict[int, _Axis]:
    axes = {dim: _Axis(code.size(x, dim), code.size(x, dim), "1", 1) for dim in range(rank(x))}
    for position, dim in enumerate(chosen):
        old, factor = axes[dim].old, None
        if sizes is not None:
            new = code.ints(sizes)[position]
            scale = f"({new} / {old})"
            if new == old or dims(code.node.outputs[0])[dim] == dims(x)[dim]:
                factor = 1.0
            elif as_int(new) and as_int(old):
                factor = int(new) / int(old)
        elif scales is not None and is_constant(scales):
            given = constant(scales)[position]
            scale = number(given)
            if as_int(old) is not None:
                new = str(static_dim(code.node.outputs[0], dim))
                factor = float(given) if int(old) * float(given) == int(new) else None
            elif given % 1 == 0:
                new, factor = f"{old} * {int(given)}" if given > 1 else old, float(given)
            else:
                new = code.let(f"int(torch.tensor({scale}) * {old})", "size")  # rounded as float32
        else:
            assert scales is not None
            scale = code.let(f"{code.tensor(scales)}[{position}]", "scale")
            new = code.let(f"int({scale} * {old})", "size")
        axes[dim] = _Axis(old, new, scale, factor)
    return axes


@emits("GridSample")
def grid_sample(
    code: Code, x: Value, grid: Value, *, mode: str = "bilinear", padding_mode: str = "zeros", align_corners: int = 0
) -> str:
    if mode not in ("bilinear", "nearest", "bicubic") or padding_mode not in ("zeros", "border", "reflection"):
        raise UnsupportedError(f"it has the modes {mode!r} and {padding_mode!r}")
    modes = {"mode": string(mode), "padding_mode": string(padding_mode), "align_corners": bool(align_corners)}
    return call("F.grid_sample", code.tensor(x), code.tensor(grid), **modes)


@emits("MaxRoiPool")
def roi_pool(code: Code, x: Value, rois: Value, *, pooled_shape: Ints, spatial_scale: float = 1.0) -> str:
    return call("roi_pool", code.tensor(x), code.tensor(rois), as_tuple(pooled_shape), number(spatial_scale))


@emits("RoiAlign")
def roi_align(
    code: Code,
    *inputs: Value,
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
    coordinate_transformation_mode: str = "half_pixel",
) -> str:
    if mode != "avg":
        raise UnsupportedError("runtimes disagree on its maximum")
    return call(
        "roi_align",
        *map(code.tensor, inputs),
        size=(output_height, output_width),
        scale=number(spatial_scale),
        sampling_ratio=sampling_ratio,
        aligned=coordinate_transformation_mode == "half_pixel",
    )
