"""What is still known of a result's sizes when an operand is computed at run time: ONNX's inference forgets all."""

from collections.abc import Callable, Mapping, Sequence
from itertools import zip_longest
from typing import Any

from ..core.arrays import Array
from ..core.signature import Dim
from .inference import Result
from .sizes import Sizes, elements, product, reshaped
from .values import Value, ints, is_constant, known_dims

Elements = Callable[[Value], Sizes | None]


def refined(
    op_type: str, inputs: Sequence[Any], attributes: Mapping[str, Any], result: Result, known: Mapping[Value, Array]
) -> Result:
    """Returns `result`, with the sizes filled in that the `known` contents of shape tensors tell."""
    if op_type not in _RULES or (result.dims is not None and None not in result.dims):
        return result
    known_sizes = _RULES[op_type](lambda value: elements(value, known), *inputs, **attributes)
    if known_sizes is None:
        return result
    if result.dims is None:
        return result if op_type == "Expand" else Result(result.dtype, tuple(known_sizes))
    padded = [None] * (len(result.dims) - len(known_sizes)) + list(known_sizes)
    return Result(result.dtype, tuple(b if a is None else a for a, b in zip(result.dims, padded, strict=True)))


def _reshape(elements_of: Elements, x: Value, shape: Value, allowzero: int = 0) -> Sizes | None:
    target = elements_of(shape)
    return None if target is None or (allowzero and 0 in target) else reshaped(known_dims(x), target)


def _expand(elements_of: Elements, x: Value, shape: Value) -> Sizes | None:
    target, sizes = elements_of(shape), known_dims(x)
    if target is None or sizes is None:
        return None
    return [_broadcast(a, b) for a, b in zip_longest(reversed(sizes), reversed(target), fillvalue=1)][::-1]


def _broadcast(a: Dim | None, b: Dim | None) -> Dim | None:
    if a == 1 or (isinstance(b, int) and b != 1):
        return b
    return a if b in (1, a) or isinstance(a, int) else None


def _resize(
    elements_of: Elements, x: Value, roi: Any = None, scales: Any = None, sizes: Any = None, **settings: Any
) -> Sizes | None:
    if settings.keys() & {"axes", "keep_aspect_ratio_policy"} or (own := known_dims(x)) is None:
        return None
    if sizes is not None:
        return elements_of(sizes)
    if roi is not None or not is_constant(scales):
        return None
    factors = scales.const_value.numpy().tolist()
    return [product(size, int(k)) if k == int(k) else None for size, k in zip(own, factors, strict=True)]


def _slice(
    elements_of: Elements, x: Value, starts: Value, ends: Value, axes: Any = None, steps: Any = None
) -> Sizes | None:
    if (sizes := known_dims(x)) is None or not is_constant(axes):
        return None
    sliced = {axis % len(sizes) for axis in ints(axes)}
    return [None if axis in sliced else size for axis, size in enumerate(sizes)]


def _pad(
    elements_of: Elements, x: Value, pads: Value, fill: Any = None, axes: Any = None, mode: str = ""
) -> Sizes | None:
    sizes, amounts = known_dims(x), elements_of(pads)
    if sizes is None or amounts is None or axes is not None:
        return None
    return [size if list(amounts[axis :: len(sizes)]) == [0, 0] else None for axis, size in enumerate(sizes)]


def _tile(elements_of: Elements, x: Value, repeats: Value) -> Sizes | None:
    sizes, counts = known_dims(x), elements_of(repeats)
    return None if sizes is None or counts is None else [product(a, b) for a, b in zip(sizes, counts, strict=True)]


def _range(elements_of: Elements, start: Value, limit: Value, step: Value) -> Sizes | None:
    return elements_of(limit) if elements_of(start) == [0] and elements_of(step) == [1] else None


_RULES: dict[str, Callable[..., Sizes | None]] = {
    "ConstantOfShape": lambda elements_of, shape, value=None: elements_of(shape),
    "Expand": _expand,
    "Pad": _pad,
    "Range": _range,
    "Reshape": _reshape,
    "Resize": _resize,
    "Slice": _slice,
    "Tile": _tile,
}
