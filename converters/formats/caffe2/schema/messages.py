"""Caffe2's messages, and the plain Python values in them."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ....core.arrays import LazyArray
from ....core.errors import InputError, UnsupportedError
from ....core.files import MappedFile
from ....core.protobuf.parsing import parse_binary, parse_text, payload
from ....core.protobuf.schemas import Message, load_schema
from ....core.signature import File
from ....core.tables import table
from ....graph.source import SourceNode
from .effects import Access, accesses, check_aliases

MESSAGES = load_schema(Path(__file__).with_name("caffe2.binpb"))
TYPES = {int(number): row for number, row in table("caffe2")["types"].items()}


class NetDef(NamedTuple):
    """The operators of one net."""

    path: Path
    operators: list[SourceNode]
    """They read and write blobs by name, and so may write one many times. What they touch unlisted is included."""
    outputs: list[str]
    gradients: frozenset[int]
    """The positions of the operators that Caffe2 added for the backward pass."""


def element_type(argument: int | str) -> np.dtype[Any]:
    """Returns the type that an argument gives by its number, or by its name in any case."""
    for number, row in TYPES.items():
        if argument == number or str(argument).upper() == row["name"]:
            return np.dtype(str(row["numpy"]))
    raise UnsupportedError(f"the element type {argument} is not supported")


def read_net(file: File) -> NetDef:
    """Reads a binary or a text NetDef."""
    if file.type == "netdef_text":
        return net_of(parse_text(file.path, MESSAGES["Net"], "Caffe2 net"), file.path)
    mapped = MappedFile(file.path)
    return net_of(parse_binary(mapped, MESSAGES["Net"], "Caffe2 net", ("Argument.floats",)), file.path, mapped)


def net_of(net: Message, path: Path, file: MappedFile | None = None) -> NetDef:
    """Returns the operators of a parsed NetDef, whose large values lie in `file`."""
    gradients = frozenset(index for index, operator in enumerate(net.op) if operator.is_gradient_op)
    found = accesses(net)
    nodes = [_node(operator, access, file) for operator, access in zip(net.op, found, strict=True)]
    check_aliases(net, found)
    return NetDef(path, nodes, list(net.external_output), gradients)


def _node(operator: Message, access: Access, file: MappedFile | None) -> SourceNode:
    """Few operators have a name, so most are called after their first result."""
    name = operator.name or next(iter(operator.output), operator.type)
    arguments = {argument.name: _value(argument, file) for argument in operator.arg}
    if any(isinstance(text, bytes) for text in (name, operator.type, *access.reads, *access.writes, *arguments)):
        raise InputError(f"a name at the operator {name!r} is not UTF-8 text. Is the net damaged? Fetch it again.")
    if len(arguments) < len(operator.arg) and len({arg.SerializeToString() for arg in operator.arg}) > len(arguments):
        raise InputError(f"{operator.type} {name!r} gives one argument two different values.")
    if operator.type == "If":  # its nets know their blobs by name, whatever the node's tensors come to be called
        for argument in (argument for argument in operator.arg if argument.HasField("n")):
            arguments[argument.name] = net_of(argument.n, Path(), file).operators
        arguments |= {"reads": access.reads, "writes": access.writes}
    return SourceNode(name, operator.type, access.reads, access.writes, arguments)


def _value(argument: Message, file: MappedFile | None) -> Any:
    """The `values` of a fill are a flat LazyArray. Any other list is a tuple."""
    if argument.name == "values":
        return _fill_values(argument, file)
    if argument.HasField("s"):
        return argument.s.decode(errors="replace")
    for field in ("f", "i", "n", "t"):
        if argument.HasField(field):
            return getattr(argument, field)
    return tuple(argument.ints or payload(file, argument, "floats", np.float32).numpy().tolist() or argument.strings)


def _fill_values(argument: Message, file: MappedFile | None) -> LazyArray:
    if argument.ints:
        return LazyArray.of(argument.ints, np.int64)
    if raw := argument.s or b"".join(argument.strings):
        return LazyArray.of(np.frombuffer(raw, np.uint8))
    return payload(file, argument, "floats", np.float32)
