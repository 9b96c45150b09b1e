"""Decodes the options of a custom operator."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ....core.errors import InputError
from ..schema import Operator

_DAMAGED = "its options are damaged. Fetch the file again"


@contextmanager
def _flexbuffer(node: Operator) -> Iterator[Any]:
    from flatbuffers import flexbuffers

    try:
        yield flexbuffers.GetRoot(node.custom_options)
    except (ValueError, TypeError, LookupError, OverflowError, AssertionError, RecursionError, struct.error) as error:
        raise InputError(_DAMAGED) from error


def named_options(node: Operator, **defaults: Any) -> dict[str, Any]:
    """Returns the options of a FlexBuffer map, each in the type of its default. A type stands for a required one."""
    with _flexbuffer(node) as root:
        stored, options = root.AsMap, {}
        keys = {key.AsKey for key in stored.Keys}
        for name, default in defaults.items():
            convert = default if isinstance(default, type) else type(default)
            options[name] = convert(stored[name].Value) if name in keys or convert is default else default
        return options


def flex_node(node: Operator) -> bytes:
    """Returns the serialized NodeDef of a Flex operator."""
    with _flexbuffer(node) as root:
        return bytes(root.AsVector[1].AsStringBytes)


def packed_options(node: Operator, count: int) -> tuple[int, ...]:
    """Returns the first integers of a C struct."""
    if len(node.custom_options) < 4 * count:
        raise InputError(_DAMAGED)
    return struct.unpack_from(f"<{count}i", node.custom_options)
