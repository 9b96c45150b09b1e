"""Reductions, and other ops along an axis."""

from .....core.errors import UnsupportedError
from .....graph import Value, dtype, ints, is_constant, rank
from .....graph.values import known_dims
from .code import Code, emits
from .elementwise import cast_to
from .literals import as_tuple, call

_FORMULAS = {
    "ReduceSum": "{x}.sum({over})",
    "ReduceMean": "{x}.mean({over})",
    "ReduceMax": "{x}.amax({over})",
    "ReduceMin": "{x}.amin({over})",
    "ReduceL1": "{x}.abs().sum({over})",
    "ReduceL2": "torch.linalg.vector_norm({x}, dim={over})",
    "ReduceSumSquare": "{x}.square().sum({over})",
    "ReduceLogSum": "{x}.sum({over}).log()",
    "ReduceLogSumExp": "{x}.logsumexp({over})",
}
_NEEDING_FLOATS = ("ReduceMean", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp")


@emits(*_FORMULAS, "ReduceProd")
def reduce(code: Code, x: Value, axes: Value | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0) -> str:
    op_type, tensor, is_integer = code.node.op_type, code.tensor(x), dtype(x).kind in "iu"
    chosen, keep = code.ints(axes) if axes else [], ", keepdim=True" * bool(keepdims)
    if not chosen and (noop_with_empty_axes or known_dims(x) == ()):
        tensor, chosen, keep = f"{tensor}[None]", ["0"], ""
    chosen = chosen or list(map(str, range(rank(x))))
    if op_type == "ReduceProd":  # which takes one axis at a time
        for axis in chosen:
            tensor = code.let(f"{tensor}.prod({axis}{keep if len(chosen) == 1 else ', keepdim=True'})")
        result = tensor if keep or len(chosen) == 1 else f"{tensor}.squeeze({as_tuple(chosen)})"
    else:
        tensor += ".double()" * (is_integer and op_type in _NEEDING_FLOATS)
        result = _FORMULAS[op_type].format(x=tensor, over=(chosen[0] if len(chosen) == 1 else as_tuple(chosen)) + keep)
    keeps_type = op_type in ("ReduceMax", "ReduceMin") or (dtype(x).name == "int64" and op_type not in _NEEDING_FLOATS)
    return cast_to(result, dtype(x)) if is_integer and not keeps_type else result


@emits("ArgMax", "ArgMin")
def arg_extreme(code: Code, x: Value, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> str:
    tensor = code.tensor(x) + f".flip({axis})" * bool(select_last_index)
    index = call(f"{tensor}.{code.node.op_type.lower()}", axis, keepdim=bool(keepdims) or None)
    return f"{code.size(x, axis)} - 1 - {index}" if select_last_index else index


@emits("TopK")
def top_k(code: Code, x: Value, k: Value, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> list[str]:
    """A stable sort, since `torch.topk` breaks ties in no fixed way."""
    ordered = call(f"{code.tensor(x)}.sort", dim=axis, descending=bool(largest) or None, stable=True)
    count = code.ints(k)[0]
    return [f"{part}.narrow({axis}, 0, {count})" for part in code.unpack(ordered, 2)]


@emits("CumSum")
def cumulative_sum(code: Code, x: Value, axis: Value, *, exclusive: int = 0, reverse: int = 0) -> str:
    dim = code.ints(axis)[0]
    flip = f".flip({dim})" * bool(reverse)
    tensor = code.let(code.tensor(x) + flip)
    if exclusive:
        if not is_constant(axis):
            raise UnsupportedError("its axis is computed at run time")
        later = rank(x) - 1 - ints(axis)[0] % rank(x)
        tensor = code.let(f"F.pad({tensor}, {as_tuple([0, 0] * later + [1, -1])})")
    return call(f"{tensor}.cumsum", dim, dtype="torch.int32" if dtype(x).name == "int32" else None) + flip


@emits("DFT")
def fourier(
    code: Code, x: Value, length: Value | None = None, *, axis: int = 1, inverse: int = 0, onesided: int = 0
) -> str:
    if inverse and onesided:
        raise UnsupportedError("it is both inverse and one-sided")
    function = "ifft" if inverse else "rfft" if onesided else "fft"
    spectrum = call(f"torch.fft.{function}", _signal(code, x), n=length and code.ints(length)[0], dim=axis % rank(x))
    return f"torch.view_as_real({code.let(spectrum)})"


@emits("STFT")
def short_time_fourier(
    code: Code, x: Value, step: Value, window: Value | None = None, length: Value | None = None, *, onesided: int = 1
) -> str:
    if window is None and length is None:
        raise UnsupportedError("it has neither a window nor a frame length")
    size = code.size(window, 0) if window else code.ints(length or step)[0]
    frames = code.let(f"{_signal(code, x)}.unfold(1, {size}, {code.ints(step)[0]})")
    frames = code.let(f"{frames} * {code.tensor(window)}") if window else frames
    return f"torch.view_as_real(torch.fft.{'rfft' if onesided else 'fft'}({frames}))"


def _signal(code: Code, x: Value) -> str:
    """The last axis holds real numbers, or real and imaginary parts."""
    tensor = code.tensor(x)
    if (parts := code.size(x, -1)) not in ("1", "2"):
        raise UnsupportedError("it is not known whether its input is real or complex")
    return code.squeeze(tensor, rank(x) - 1) if parts == "1" else f"torch.view_as_complex({tensor}.contiguous())"
