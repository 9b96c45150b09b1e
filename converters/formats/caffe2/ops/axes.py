"""Caffe2's ways of naming axes."""

from ....core.errors import InputError
from ....graph import Builder, Value, dims, rank


def axis_of(x: Value, axis: int, extra: int = 0) -> int:
    """Returns an axis counted from the front. `extra` is the number of axes that the operator adds."""
    count = rank(x) + extra
    if not -count <= axis < count:
        raise InputError(f"a tensor of shape {list(dims(x))} has no axis {axis}")
    return axis % count


def is_channels_last(order: str) -> bool:
    """True for the order NHWC, and False for NCHW. Any other is refused."""
    if order.upper() not in ("NCHW", "NHWC"):
        raise InputError(f"its order is {order!r}, and must be NCHW or NHWC")
    return order.upper() == "NHWC"


def to_channels_first(op: Builder, x: Value, order: str) -> Value:
    """Transposes an image or a filter of any rank from `order` to NCHW."""
    return op.Transpose(x, perm=(0, rank(x) - 1, *range(1, rank(x) - 1))) if is_channels_last(order) else x


def from_channels_first(op: Builder, x: Value, order: str) -> Value:
    """Transposes an image of any rank from NCHW to `order`."""
    return op.Transpose(x, perm=(0, *range(2, rank(x)), 1)) if is_channels_last(order) else x


def per_channel(op: Builder, values: Value, like: Value, order: str) -> Value:
    """Shapes one value for each channel to broadcast against `like`."""
    return op.Reshape(values, [-1] if is_channels_last(order) else [-1, *[1] * (rank(like) - 2)])
