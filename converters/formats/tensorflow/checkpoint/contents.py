"""What both versions of the format are read into."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from ....core.arrays import LazyArray
from ....core.errors import reading
from ....core.protobuf.schemas import Message, load_schema

MESSAGES = load_schema(Path(__file__).with_name("schema.binpb"))
STRING = 7
_OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"


@dataclass
class Checkpoint:
    """The entries of a checkpoint, sorted by what they hold."""

    files: list[Path]
    tensors: dict[str, LazyArray] = field(default_factory=dict)
    """By checkpoint key. Reading one verifies its checksum."""
    strings: dict[str, Callable[[], list[bytes]]] = field(default_factory=dict)
    """Reads the elements of a string entry, such as `_CHECKPOINTABLE_OBJECT_GRAPH`."""
    unreadable: dict[str, int] = field(default_factory=dict)
    """The type number of each entry that holds neither numbers nor strings, such as an iterator's state."""
    incomplete: list[str] = field(default_factory=list)
    """Variables of which only some slices are stored, as TensorFlow 1 does with a partitioned variable's Adam slots."""

    def add(self, name: str, tensor: LazyArray | None) -> None:
        """Adds a tensor. None stands for one that lacks some slices."""
        if tensor is None:
            self.incomplete.append(name)
        elif self.tensors.setdefault(name, tensor) is not tensor:
            raise ValueError(f"its shards disagree on the type or shape of {name!r}")

    def variable_names(self) -> dict[str, str]:
        """Returns each variable's name by its key, in an object-based checkpoint."""
        with reading(self.files[0], "TensorFlow checkpoint"):
            graph = MESSAGES["ObjectGraph"].FromString(b"".join(self.strings.get(_OBJECT_GRAPH, list)()))
        return {variable.checkpoint_key: variable.full_name for node in graph.nodes for variable in node.attributes}


def dims_of(shape: Message) -> tuple[int, ...]:
    """Returns the sizes of a TensorShapeProto."""
    return tuple([dim.size for dim in shape.dim])
