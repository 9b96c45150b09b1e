"""Writes Caffe: a legalized graph is emitted as a .prototxt and a .caffemodel of the same stem."""

from pathlib import Path

from google.protobuf import text_format

from ....core.checksums import write_with_checksum
from ....core.protobuf.schemas import Message
from ....core.signature import File, Source, WrittenModel
from ....graph import Model
from ..schema import MESSAGES
from .caffemodel import StoredLayer, write_caffemodel
from .emit.net import NetBuilder


def write(model: Model, path: Path) -> WrittenModel:
    """Writes the two files, or refuses the nodes that legalization could not turn into layers."""
    net, prototxt = NetBuilder(model), path.with_suffix(".prototxt")
    definition = MESSAGES["NetParameter"](name=path.stem, layer=net.definitions())
    write_with_checksum(
        prototxt, text_format.MessageToString(definition, as_utf8=True, message_formatter=_format_block)
    )
    write_caffemodel(path, [StoredLayer(layer.name, layer.type, layer.blobs) for layer in net.layers])
    files = Source("caffe", (File(prototxt, "prototxt"), File(path, "caffemodel")))
    return WrittenModel(files, model.channels_first, net.origins(), net.cost())


def _format_block(block: Message, indent: int, as_one_line: bool) -> str | None:
    """Writes Upsample's scale as the int32 of the YOLO forks. Our schema has a float, so that `2.0` can be read."""
    return f"scale: {int(block.scale)}" if block.DESCRIPTOR.name == "UpsampleParameter" else None
