"""Normalization layers."""

import numpy as np

from .....core.arrays import LazyArray
from .....core.errors import UnsupportedError
from .....graph import Value, dims, is_constant, lazy, rank, static_shape
from .....graph.values import from_front, is_static
from ..program import Stored
from .code import Code, emits, precision, stored
from .literals import as_tuple, call, number

_DEFAULT_EPSILON = number(1e-5)


@emits("BatchNormalization")
def batch_norm(
    code: Code, x: Value, *values: Value, epsilon: float = 1e-5, momentum: float = 0.9, training_mode: int = 0
) -> str:
    if training_mode:
        raise UnsupportedError("it is in training mode; export the model for inference")
    gamma, beta, mean, variance = values
    tensor = code.tensor(x)
    if not all(map(is_constant, values)) or not 2 <= rank(x) <= 5 or epsilon <= 0:
        shape = as_tuple([-1, *[1] * (rank(x) - 2)])
        k = code.let(f"{code.weight(gamma)} * torch.rsqrt({code.tensor(variance)} + {number(epsilon)})", "factor")
        centered = code.let(f"{tensor} - {code.tensor(mean)}.view({shape})")
        return f"{centered} * {k}.view({shape}) + {code.weight(beta, 'bias')}.view({shape})"
    state = dict(zip(("weight", "bias", "running_mean", "running_var"), map(stored, values), strict=True))
    layer = code.layer(
        "bn",
        f"BatchNorm{max(rank(x) - 2, 1)}d",
        state | {"num_batches_tracked": Stored(LazyArray.of(0, np.int64))},
        num_features=lazy(gamma).size,
        eps=(number(epsilon), _DEFAULT_EPSILON),
        momentum=(round(1 - momentum, 6), 0.1),
        dtype=precision(gamma),
    )
    return f"{layer}({tensor})"


@emits("InstanceNormalization")
def instance_norm(code: Code, x: Value, gamma: Value, beta: Value, *, epsilon: float = 1e-5) -> str:
    tensor, eps = code.tensor(x), number(epsilon)
    if not (is_constant(gamma) and is_constant(beta) and 3 <= rank(x) <= 5):
        return call("F.instance_norm", tensor, weight=code.weight(gamma), bias=code.weight(beta, "bias"), eps=eps)
    layer = code.layer(
        "norm",
        f"InstanceNorm{rank(x) - 2}d",
        {"weight": stored(gamma), "bias": stored(beta)},
        num_features=lazy(gamma).size,
        eps=(eps, _DEFAULT_EPSILON),
        affine=(True, False),
        dtype=precision(x),
    )
    return f"{layer}({tensor})"


@emits("LayerNormalization")
def layer_norm(
    code: Code,
    x: Value,
    gamma: Value,
    beta: Value | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> list[str]:
    tensor, axes, eps = code.tensor(x), range(from_front(axis, rank(x)), rank(x)), number(epsilon)
    shape = dims(x)[axes[0] :]
    if is_static(shape) and all(is_constant(v) and static_shape(v) == shape for v in (gamma, beta) if v):
        layer = code.layer(
            "norm",
            "LayerNorm",
            {"weight": stored(gamma), "bias": stored(beta) if beta else None},
            normalized_shape=shape[0] if len(shape) == 1 else as_tuple(shape),
            eps=(eps, _DEFAULT_EPSILON),
            bias=(beta is not None, True),
            dtype=precision(x),
        )
        y = f"{layer}({tensor})"
    else:
        y = code.let(call("F.layer_norm", tensor, f"{tensor}.shape[{axes[0]}:]", eps=eps))
        y = f"{y} * {code.weight(gamma)}" + (f" + {code.weight(beta, 'bias')}" if beta else "")
    over = f"{as_tuple(axes)}, keepdim=True"
    return [y, f"{tensor}.mean({over})", f"torch.rsqrt({tensor}.var({over}, correction=0) + {eps})"]


@emits("LRN")
def local_response(
    code: Code, x: Value, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> str:
    """With an even size, PyTorch's window leans to the other side."""
    settings = {"alpha": (number(alpha), "0.0001"), "beta": (number(beta), "0.75"), "k": (number(bias), "1.0")}
    layer, flip = code.layer("lrn", "LocalResponseNorm", None, size=size, **settings), ".flip(1)" * (size % 2 == 0)
    return f"{layer}({code.tensor(x)}{flip}){flip}"


@emits("LpNormalization")
def lp_normalize(code: Code, x: Value, *, axis: int = -1, p: int = 2) -> str:
    """The smallest epsilon, since ONNX has none and still maps zeros to zeros."""
    return call("F.normalize", code.tensor(x), p=p, dim=axis, eps=f"torch.finfo({code.tensor(x)}.dtype).tiny")
