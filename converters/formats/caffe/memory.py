"""Caffe reuses memory in ways that a prototxt does not show.

The top of a Split, a Flatten or a Reshape is the very memory of its bottom. So a layer that works in place on one of
those blobs changes all of them.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ...core.errors import UnsupportedError
from ...core.protobuf.schemas import Message
from ...core.tables import table
from .schema import MESSAGES, Layer

SHARED_MEMORY = "SharedMemory"
"""The type of a layer of our own. In place, it gives its first bottom the numbers of its second."""


class _Write(NamedTuple):
    position: int
    layer: str
    blob: str


def with_side_effects(layers: list[Layer]) -> Iterator[Layer]:
    """Adds a SharedMemory layer wherever a blob that was changed through another is read, and at the net's end."""
    owners: dict[str, str] = {}  # the blob whose memory each blob is
    writes: dict[str, _Write] = {}  # by owner, the last one in place
    shown: dict[str, _Write | None] = {}  # by blob, the last write that its value accounts for

    def last_write(blob: str) -> _Write | None:
        return writes.get(owners.setdefault(blob, blob))

    def catch_up(blobs: Iterable[str]) -> Iterator[Layer]:
        for blob in blobs:
            if (write := last_write(blob)) and write != shown.get(blob):
                shown[blob] = write
                name, bottoms = f"{write.layer}/shared", [blob, write.blob]
                step = MESSAGES["LayerParameter"](name=name, type=SHARED_MEMORY, bottom=bottoms, top=[blob])
                yield Layer(step, [], [])

    for position, layer in enumerate(layers):
        message = layer.message
        yield from catch_up(message.bottom)
        _check_eltwise(message, [owners[blob] for blob in message.bottom])
        yield layer
        for blob in message.top:
            if message.bottom and _shares_memory(message):
                owners[blob] = owners[message.bottom[0]]
            elif blob in message.bottom and not (message.type == "Dropout" and message.dropout_param.scale_train):
                writes[owners[blob]] = _Write(position, message.name, blob)
            shown[blob] = last_write(blob)
    yield from catch_up(list(owners))


def fails_in_place(layer: Message) -> bool:
    """True if it works in place, although Caffe then overwrites numbers that it has yet to read, or stops."""
    is_safe = layer.type in (*table("caffe")["works_in_place"], SHARED_MEMORY)
    is_lone_concat = layer.type == "Concat" and len(layer.bottom) == 1
    return not (is_safe or is_lone_concat or set(layer.top).isdisjoint(layer.bottom))


def _check_eltwise(layer: Message, owners: list[str]) -> None:
    if layer.type == "Eltwise" and layer.top[:1] == layer.bottom[:1] and any(o == owners[0] for o in owners[1:]):
        raise UnsupportedError(
            f"the layer {layer.name!r} works in place on memory that two of its bottoms share, "
            "so Caffe overwrites both before it reads them. Give its top a name of its own."
        )


def _shares_memory(layer: Message) -> bool:
    has_one_part = layer.type in ("Concat", "Slice") and len(layer.bottom) == len(layer.top) == 1
    return has_one_part or layer.type in table("caffe")["shares_memory"]
