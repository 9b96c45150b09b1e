"""Lowerings of the transformer operators that came with opsets 23 and 24.

For `torch.onnx.ops`, PyTorch's exporter writes the first two at any opset.
"""

from functools import partial

import numpy as np
import onnx

from ...core.errors import UnsupportedError
from ...graph import Builder, Value, constant, dims, dtype, is_constant, rank, static_dim
from .registry import lowers

_END = np.iinfo(np.int64).max


def attention(
    pads_mask: bool,
    op: Builder,
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None = None,
    past_key: Value | None = None,
    past_value: Value | None = None,
    lengths: Value | None = None,
    *,
    is_causal: int = 0,
    q_num_heads: int = 0,
    kv_num_heads: int = 0,
    scale: float | None = None,
    softcap: float = 0.0,
    softmax_precision: int = 0,
    qk_matmul_output_mode: int = 0,
) -> list[Value]:
    """Softmax(scale * Q K' + bias) V. A query that may attend to nothing gives zeros."""
    is_packed = rank(query) == 3
    if is_packed:
        query = _split_heads(op, query, q_num_heads)
        key, value = _split_heads(op, key, kv_num_heads), _split_heads(op, value, kv_num_heads)
    if past_key and past_value:
        key, value = op.Concat(past_key, key, axis=2), op.Concat(past_value, value, axis=2)
    heads = static_dim(query, 1)
    scaled = op.Mul(query, static_dim(query, 3) ** -0.5 if scale is None else scale)
    products = op.MatMul(scaled, op.Transpose(_repeat_heads(op, key, heads), perm=(0, 1, 3, 2)))
    capped = op.Mul(op.Tanh(op.Div(products, softcap)), softcap) if softcap > 0 else products

    biases = [_mask_bias(op, mask, key, pads_mask)] if mask else []
    if is_causal or lengths:
        columns = _positions(op, key, 2)
        ends = op.Reshape(lengths, [-1, 1, 1, 1]) if lengths else None
        if ends:
            biases.append(_bias(op, op.Less(columns, ends), query))
        if is_causal:
            offset = _size(op, past_key, 2) if past_key else op.Sub(ends, _size(op, query, 2)) if ends else 0
            rows = op.Add(op.Unsqueeze(_positions(op, query, 2), [1]), offset)
            biases.append(_bias(op, op.LessOrEqual(columns, rows), query))
    bias = biases[0] if biases else None
    for other in biases[1:]:
        bias = op.Add(bias, other)
    scores = op.Add(capped, bias) if bias else capped

    precision = onnx.helper.tensor_dtype_to_np_dtype(softmax_precision) if softmax_precision else dtype(query)
    weights = op.cast(op.Softmax(op.cast(scores, precision), axis=-1), dtype(query))
    if bias and (mask or lengths) and _may_hide_a_row(bias):
        weights = op.Where(op.Equal(op.ReduceMax(bias, [-1]), -np.inf), op.constant(0, dtype(query)), weights)
    y = op.MatMul(weights, _repeat_heads(op, value, heads))
    return [
        _join_heads(op, y) if is_packed else y,
        key,
        value,
        (products, capped, scores, weights)[qk_matmul_output_mode],
    ]


lowers("Attention", before=24)(partial(attention, False))
lowers("Attention", since=24)(partial(attention, True))


@lowers("RotaryEmbedding")
def rotary_embedding(
    op: Builder,
    x: Value,
    cos: Value,
    sin: Value,
    positions: Value | None = None,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Value:
    """Turns pairs of features: neighbours if `interleaved`, else one from each half."""
    is_packed = rank(x) == 3
    x = _split_heads(op, x, num_heads) if is_packed else x
    size = rotary_embedding_dim or static_dim(x, 3)
    cos, sin = (op.Unsqueeze(op.Gather(cache, positions) if positions else cache, [1]) for cache in (cos, sin))
    spans = ((0, size, 2), (1, size, 2)) if interleaved else ((0, size // 2, 1), (size // 2, size, 1))
    first, second = (op.Slice(x, [start], [stop], [3], [step]) for start, stop, step in spans)
    parts = [op.Sub(op.Mul(first, cos), op.Mul(second, sin)), op.Add(op.Mul(first, sin), op.Mul(second, cos))]
    if interleaved:
        parts = [op.Reshape(op.Concat(*(op.Unsqueeze(part, [4]) for part in parts), axis=4), [0, 0, 0, size])]
    if size != dims(x)[3]:
        parts.append(op.Slice(x, [size], [_END], [3]))
    y = op.Concat(*parts, axis=3)
    return _join_heads(op, y) if is_packed else y


@lowers("TensorScatter", since=24)
def tensor_scatter(
    op: Builder, cache: Value, update: Value, starts: Value | None = None, *, axis: int = -2, mode: str = "linear"
) -> Value:
    """Writes `update` into a cache of keys or values, from a place of its own for each example."""
    axis %= rank(cache)
    places = op.Reshape(_positions(op, update, axis), [-1] + [1] * (rank(cache) - axis - 1))
    if starts:
        places = op.Add(places, op.Reshape(starts, [-1] + [1] * (rank(cache) - 1)))
    if mode == "circular":
        places = op.Mod(places, _size(op, cache, axis))
    return op.ScatterElements(cache, op.Expand(places, op.Shape(update)), update, axis=axis)


def _split_heads(op: Builder, x: Value, heads: int) -> Value:
    if heads < 1:
        raise UnsupportedError("its inputs have three axes, but it does not say how many heads they hold")
    return op.Transpose(op.Reshape(x, [0, 0, heads, static_dim(x, 2) // heads]), perm=(0, 2, 1, 3))


def _join_heads(op: Builder, x: Value) -> Value:
    return op.Reshape(op.Transpose(x, perm=(0, 2, 1, 3)), [0, 0, static_dim(x, 1) * static_dim(x, 3)])


def _repeat_heads(op: Builder, x: Value, heads: int) -> Value:
    """In grouped-query attention, neighbouring queries share a head of keys and values."""
    own = static_dim(x, 1)
    return x if own in (1, heads) else op.Gather(x, np.arange(heads) // (heads // own), axis=1)


def _size(op: Builder, x: Value, axis: int) -> Value:
    return op.Gather(op.Shape(x), op.constant(axis))


def _positions(op: Builder, x: Value, axis: int) -> Value:
    return op.Range(op.constant(0), _size(op, x, axis), op.constant(1))


def _bias(op: Builder, allowed: Value, like: Value) -> Value:
    return op.Where(allowed, op.constant(0, dtype(like)), op.constant(-np.inf, dtype(like)))


def _mask_bias(op: Builder, mask: Value, key: Value, pads_mask: bool) -> Value:
    """A mask that is shorter than the keys hides the rest of them. Before opset 24, a single column is broadcast."""
    bias = _bias(op, mask, key) if dtype(mask).kind == "b" else op.cast(mask, dtype(key))
    width = dims(mask)[-1]
    may_broadcast = not pads_mask and (width == 1 or not isinstance(width, int))
    if may_broadcast or width == dims(key)[2]:
        return bias
    missing = op.Unsqueeze(op.Sub(_size(op, key, 2), _size(op, mask, rank(mask) - 1)), [0])
    return op.Pad(bias, op.Concat([0] * (2 * rank(mask) - 1), missing, axis=0), op.constant(-np.inf, dtype(key)))


def _may_hide_a_row(bias: Value) -> bool:
    return not is_constant(bias) or bool(np.isneginf(constant(bias)).all(axis=-1).any())
