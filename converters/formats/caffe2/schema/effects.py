"""Finds the blobs that an operator reads and writes without listing them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ....core.errors import Problem, UnsupportedError, describe_problems
from ....core.protobuf.schemas import Message
from ....core.tables import table

_EFFECTS = table("caffe2")["effects"]


class Access(NamedTuple):
    """An operator's blobs. Those that it lists come first."""

    reads: list[str]
    writes: list[str]


def accesses(net: Message) -> list[Access]:
    """Returns what each operator of the net may read and write."""
    listed = (blob for operator in net.op for blob in (*operator.input, *operator.output))
    every = dict.fromkeys([*net.external_input, *listed, *net.external_output])
    existing, found = set(net.external_input), []
    for operator in net.op:
        reads, writes = _hidden(operator, every)
        reads += [blob for blob in writes if blob in existing]  # a write that does not happen leaves the old value
        found.append(Access(_extended(operator.input, reads), _extended(operator.output, writes)))
        existing.update(*found[-1])
    return found


def _hidden(operator: Message, every: dict[str, None]) -> Access:
    """`every` holds the blobs that the operator's own net names."""
    arguments = {argument.name: argument for argument in operator.arg}
    if any(name in arguments and arguments[name].i for name in _EFFECTS["whole_workspace"]):
        return Access([], [*every])
    if not (nets := list(_nested_nets(operator))):
        may_write = not operator.output and operator.type not in _EFFECTS["read_only"]
        return Access([], [*operator.input] if may_write else [])

    reads, writes = list[str](), list[str]()
    for net in nets:
        written = set[str]()
        for access in accesses(net):
            reads += [blob for blob in access.reads if blob not in written]
            writes += access.writes
            written.update(access.writes)
    if operator.type == "Do":
        outer = _bindings(operator, arguments)
    elif operator.type in _EFFECTS["own_workspace"]:
        outer = {blob: blob for blob in (*reads, *writes) if blob in every}
    else:
        return Access(reads, writes)
    return Access(*([outer[blob] for blob in blobs if blob in outer] for blobs in (reads, writes)))


def _nested_nets(operator: Message) -> Iterator[Message]:
    for argument in operator.arg:
        yield from [argument.n] if argument.HasField("n") else argument.nets


def _bindings(operator: Message, arguments: dict[str, Message]) -> dict[str, str]:
    """Returns the outer blob that each inner blob of a `Do` stands for."""
    if not {"inner_blobs", "outer_blobs_idx"} <= arguments.keys():
        return {}
    outer = dict(enumerate([*operator.input, *operator.output]))
    pairs = zip(arguments["inner_blobs"].strings, arguments["outer_blobs_idx"].ints, strict=False)
    return {inner.decode(errors="replace"): outer[index] for inner, index in pairs if index in outer}


def _extended(listed: list[str], hidden: list[str]) -> list[str]:
    known = set(listed)
    return [*listed, *(blob for blob in dict.fromkeys(hidden) if blob not in known)]


@dataclass
class _Memory:
    """What an `Alias` makes two blobs share."""

    last_writer: int


def check_aliases(net: Message, found: list[Access]) -> None:
    """Refuses a net that writes a blob and then uses its alias, which Caffe2 may have changed along with it."""
    memories: dict[str, _Memory] = {}
    seen: dict[str, int] = {}  # the last write to its memory that each blob's own value accounts for

    def check(blob: str) -> None:
        if blob in memories and (position := memories[blob].last_writer) != seen[blob]:
            writer = net.op[position]
            reason = f"{writer.type} overwrites the memory that it shares; use a Copy in place of the Alias"
            problems = [Problem(blob, "Alias", reason)]
            raise UnsupportedError(f"cannot be converted:\n{describe_problems(problems)}", problems)

    for position, (operator, (reads, writes)) in enumerate(zip(net.op, found, strict=True)):
        for blob in reads:
            check(blob)
        if operator.type in _EFFECTS["aliases"] and reads and writes:
            memory = memories[writes[0]] = memories.setdefault(reads[0], _Memory(position))
            seen[reads[0]] = seen[writes[0]] = memory.last_writer
        elif operator.type not in _EFFECTS["keep_values"]:
            for blob in filter(memories.__contains__, writes):
                memories[blob].last_writer = seen[blob] = position
    read = {blob for access in found for blob in access.reads}
    for blob in net.external_output or [blob for blob in memories if blob not in read]:
        check(blob)
