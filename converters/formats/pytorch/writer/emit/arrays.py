"""Ops that make, reshape, join and pad tensors."""

import math
from typing import Any

from .....core.errors import UnsupportedError
from .....graph import Ints, Value, constant, dims, dtype, ints, is_constant, rank
from .....graph.values import from_front, is_static, known_dims
from .code import Code, emits
from .literals import as_int, as_tuple, call, number


@emits("Shape")
def shape_of_unknown_rank(code: Code, x: Value, *, start: int = 0, end: int | None = None) -> str:
    sizes = code.tensor(x) + ".shape" + (f"[{start}:{'' if end is None else end}]" if start or end is not None else "")
    return code.create("torch.tensor", sizes, like=code.node.outputs[0])


def _shape(code: Code, shape: Value) -> str:
    return as_tuple(code.ints(shape)) if is_static(known_dims(shape)) else f"{code.tensor(shape)}.tolist()"


@emits("Reshape")
def reshape(code: Code, x: Value, shape: Value, *, allowzero: int = 0) -> str:
    tensor, before, after = code.tensor(x), known_dims(x), known_dims(code.node.outputs[0])
    if not is_static(known_dims(shape)):
        return f"{tensor}.reshape({_shape(code, shape)})"
    sizes = list(code.ints(shape))
    if before and len(before) > 2 and after and len(after) == 2:
        rest: Any = before[1:]
        if before[0] == after[0] or (is_static(rest) and math.prod(rest) == after[1]):
            return f"{tensor}.flatten(1)"
    for axis, size in enumerate(sizes):
        if size == "0" and not allowzero:
            sizes[axis] = f"{tensor}.shape[{axis}]"
        elif size == "-1" and after and isinstance(after[axis], int):  # an empty tensor leaves -1 ambiguous
            sizes[axis] = str(after[axis])
        elif as_int(size) is None and not code.has_ints(shape) and not allowzero and axis < len(before or ()):
            sizes[axis] = code.let(f"{size} + ({size} == 0) * {code.size(x, axis)}", "size")  # a zero copies
    return call(f"{tensor}.reshape", *(sizes or ["()"]))


@emits("Flatten")
def flatten(code: Code, x: Value, *, axis: int = 1) -> str:
    tensor, axis = code.tensor(x), axis + rank(x) if axis < 0 else axis
    if axis in (0, rank(x)):
        return f"{tensor}.reshape({'-1, 1' if axis else '1, -1'})"
    return f"{tensor}.flatten({axis})" + f".flatten(0, {axis - 1})" * (axis > 1)


@emits("Transpose")
def transpose(code: Code, x: Value, *, perm: Ints) -> str:
    return code.permute(code.tensor(x), perm)


@emits("Squeeze")
def squeeze(code: Code, x: Value, axes: Value | None = None) -> str:
    if axes is None or known_dims(axes) == (0,):
        return f"{code.tensor(x)}.squeeze()"
    if is_constant(axes) and len(ints(axes)) == 1:
        return code.squeeze(code.tensor(x), ints(axes)[0])
    return f"{code.tensor(x)}.squeeze({as_tuple(code.ints(axes))})"


@emits("Unsqueeze")
def unsqueeze(code: Code, x: Value, axes: Value) -> str:
    tensor, chosen = code.tensor(x), ints(axes)
    if len(chosen) > 1 and min(chosen) < 0:
        chosen = tuple(axis % (rank(x) + len(chosen)) for axis in chosen)
    for axis in sorted(chosen):
        tensor = code.unsqueeze(tensor, axis)
    return tensor


@emits("Concat")
def concat(code: Code, *parts: Value, axis: int) -> str:
    return f"torch.cat([{', '.join(map(code.tensor, parts))}], dim={axis})"


@emits("Split")
def split(code: Code, x: Value, sizes: Value | None = None, *, axis: int = 0, num_outputs: int = 0) -> list[str]:
    tensor, count = code.tensor(x), len(code.node.outputs)
    if sizes is None:
        return code.unpack(f"{tensor}.chunk({count}, dim={axis})", count)
    return code.unpack(f"{tensor}.split([{', '.join(code.ints(sizes))}], dim={axis})", count)


@emits("Tile")
def tile(code: Code, x: Value, repeats: Value) -> str:
    return call(f"{code.tensor(x)}.repeat", *(code.ints(repeats) or ["()"]))


@emits("Expand")
def expand(code: Code, x: Value, shape: Value) -> str:
    """ONNX broadcasts both ways: a 1 in the shape keeps the tensor's size."""
    if code.is_scalar(x) and is_static(known_dims(shape)) and rank(x) <= len(code.ints(shape)):
        return code.create("torch.full", _shape(code, shape), code.scalar(x), like=x)
    tensor = code.tensor(x)
    if known_dims(x) is not None and is_static(known_dims(shape)) and rank(x) <= len(sizes := code.ints(shape)):
        pairs = list(zip((1,) * (len(sizes) - rank(x)) + dims(x), sizes, strict=True))
        if all(own == 1 or as_int(size) is not None for own, size in pairs):
            return call(f"{tensor}.expand", *(-1 if size == "1" and own != 1 else size for own, size in pairs))
    return f"{tensor}.expand(torch.broadcast_shapes({tensor}.shape, {_shape(code, shape)}))"


@emits("ConstantOfShape")
def constant_of_shape(code: Code, shape: Value, *, value: Any = None) -> str:
    fill = "0" if value is None else number(value.numpy())
    return code.create("torch.full", _shape(code, shape), fill, like=code.node.outputs[0])


@emits("Range")
def arange(code: Code, start: Value, limit: Value, step: Value) -> str:
    """PyTorch refuses a range that ends before it starts."""
    first, last, delta = map(code.scalar, (start, limit, step))
    if first != "0" or delta != "1" or not (last in code.natural or ".shape[" in last or last.isdecimal()):
        if is_constant(step):
            last = f"{'max' if constant(step) > 0 else 'min'}({first}, {last})"
        else:
            last = f"{first} + max(math.ceil(({last} - {first}) / {delta}), 0) * {delta}"
        return code.create("torch.arange", first, last, delta, like=start)
    return code.create("torch.arange", last, like=start)


@emits("EyeLike")
def eye_like(code: Code, x: Value, *, k: int = 0, dtype: int = 0) -> str:
    return f"{code.create('torch.ones', f'{code.tensor(x)}.shape', like=code.node.outputs[0])}.triu({k}).tril({k})"


@emits("Trilu")
def triangle(code: Code, x: Value, k: Value | None = None, *, upper: int = 1) -> str:
    return call(f"{code.tensor(x)}.{'triu' if upper else 'tril'}", *(code.ints(k) if k else ()))


@emits("Pad")
def pad(
    code: Code, x: Value, pads: Value, fill: Value | None = None, axes: Value | None = None, *, mode: str = "constant"
) -> str:
    tensor, amounts, count = code.tensor(x), code.ints(pads), rank(x)
    chosen = [from_front(axis, count) for axis in ints(axes)] if axes else range(count)
    pairs = zip(amounts[: len(chosen)], amounts[len(chosen) :], strict=True)
    sides = {axis: pair for axis, pair in zip(chosen, pairs, strict=True) if pair != ("0", "0")}
    if not sides:
        return tensor

    def from_last(first: int) -> str:
        return as_tuple(side for axis in range(count - 1, first - 1, -1) for side in sides.get(axis, ("0", "0")))

    if mode == "constant":
        value = code.scalar(fill) if fill and known_dims(fill) != (0,) else "0"
        padded = call("F.pad", tensor, from_last(min(sides)), value=None if value in ("0", "0.0") else value)
        return code.let(padded, starts_line=True)
    if mode not in ("reflect", "edge"):
        raise UnsupportedError(f"it has the mode {mode!r}")
    is_plain = all(side.isdecimal() for pair in sides.values() for side in pair) and dtype(x).kind == "f"
    if is_plain and min(sides) >= 2 and count <= 5:
        return call("F.pad", tensor, from_last(2), mode='"reflect"' if mode == "reflect" else '"replicate"')
    for axis, (before, after) in sides.items():
        if before.startswith("-") or after.startswith("-"):
            raise UnsupportedError("it both crops and mirrors or repeats")
        tensor = code.let(call(f"pad_{mode}", tensor, axis, before, after))
    return tensor


@emits("DepthToSpace")
def depth_to_space(code: Code, x: Value, *, blocksize: int, mode: str = "DCR") -> str:
    tensor = code.tensor(x)
    if mode == "DCR" and dims(x)[1] != blocksize**2:  # PyTorch has the channel outermost
        tensor = code.let(f"{tensor}.unflatten(1, ({blocksize**2}, -1)).transpose(1, 2).flatten(1, 2)")
    return f"F.pixel_shuffle({tensor}, {blocksize})"


@emits("SpaceToDepth")
def space_to_depth(code: Code, x: Value, *, blocksize: int) -> str:
    y = code.let(f"F.pixel_unshuffle({code.tensor(x)}, {blocksize})")
    return f"{y}.unflatten(1, (-1, {blocksize**2})).transpose(1, 2).flatten(1, 2)"
