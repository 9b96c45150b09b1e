"""What both versions of the format are read into."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from ...arrays import LazyArray
from ...protobuf.schemas import Message, load_schema

MESSAGES = load_schema(Path(__file__).with_name("schema.binpb"))
STRING = 7


@dataclass
class Checkpoint:
    files: list[Path]
    tensors: dict[str, LazyArray] = field(default_factory=dict)
    """By checkpoint key. Reading one verifies its checksum."""
    strings: dict[str, Callable[[], list[bytes]]] = field(default_factory=dict)
    """Reads the elements of a string entry, such as `_CHECKPOINTABLE_OBJECT_GRAPH`."""
    unreadable: dict[str, int] = field(default_factory=dict)
    """The type number of each entry that holds neither numbers nor strings, such as an iterator's state."""


def dims_of(shape: Message) -> tuple[int, ...]:
    return tuple([dim.size for dim in shape.dim])
