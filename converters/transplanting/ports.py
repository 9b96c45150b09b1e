"""Pairs the inputs and outputs of a source graph with those of the architecture."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from ..errors import UnverifiedError, listed
from ..graph import Model, Value
from ..interface import Dims, Interface, Port
from ..passes.channels_first import TO_NCHW, TO_NHWC, is_channels_last


def shared_interface(source: Model, architecture: Model) -> tuple[Interface, frozenset[str]]:
    """The source's interface under the architecture's names and sizes, and the ports that are NHWC only in the source."""
    transposed = set()

    def paired(kind: str, ports: Sequence[Port], own: Mapping[str, Value], theirs: Sequence[Port]) -> list[Port]:
        is_nhwc = {port.name: is_channels_last(source, own[port.name]) for port in ports}

        def moves(port: Port, other: Port) -> bool:
            return is_nhwc[port.name] and (_fits(_permuted(port.dims, TO_NCHW), other.dims) or not _fits(port.dims, other.dims))

        def fits(port: Port, other: Port) -> bool:
            return _fits(_permuted(port.dims, TO_NCHW) if moves(port, other) else port.dims, other.dims)

        result = []
        for other, port in _pairs(kind, ports, theirs, fits):
            dims = other.dims
            if moves(port, other) and len(dims or ()) == 4:
                transposed.add(other.name)
                dims = _permuted(dims, TO_NHWC)
            result.append(replace(port, name=other.name, dims=_narrowed(port.dims, dims)))
        return result

    ours, theirs = source.interface, architecture.interface
    inputs = paired("input", ours.inputs, source.inputs, theirs.inputs)
    outputs = paired("output", ours.outputs, source.outputs, theirs.outputs)
    return replace(ours, inputs=inputs, outputs=outputs), frozenset(transposed)


def _pairs(
    kind: str, ports: Sequence[Port], theirs: Sequence[Port], fits: Callable[[Port, Port], bool]
) -> list[tuple[Port, Port]]:
    """By name, then by a shape that only one has, then in order. A wrong pair can only fail the check."""
    free, pairs = list(ports), {}
    for test in (lambda port, other: port.name == other.name, fits):
        for other in theirs:
            if other not in pairs and len(found := [port for port in free if test(port, other)]) == 1:
                pairs[other] = found[0]
                free.remove(found[0])
    rest = [other for other in theirs if other not in pairs]
    if len(rest) != len(free) and (rest or kind == "input"):
        raise UnverifiedError(
            f"The source has the {kind}s {listed(port.name for port in ports)}, and the architecture "
            f"{listed(port.name for port in theirs)}. Name the source's with --{kind}s, in the architecture's order"
            + (", and pin the others with --set." if kind == "input" else ".")
        )
    pairs |= zip(rest, free, strict=False)
    return [(other, pairs[other]) for other in theirs]


def _permuted(dims: Dims | None, perm: Sequence[int]) -> Dims | None:
    return dims and tuple(dims[axis] for axis in perm)


def _fits(dims: Dims | None, other: Dims | None) -> bool:
    if dims is None or other is None or len(dims) != len(other):
        return False
    return all(a == b or isinstance(a, str) or isinstance(b, str) for a, b in zip(dims[1:], other[1:], strict=True))


def _narrowed(dims: Dims | None, other: Dims | None) -> Dims | None:
    """A size that only one of the two fixes is fixed for both."""
    if dims is None or other is None or len(dims) != len(other):
        return dims
    return tuple(a if isinstance(a, int) or isinstance(b, str) else b for a, b in zip(dims, other, strict=True))
