"""Writes Caffe: the graph is legalized, then emitted as a .prototxt and a .caffemodel of the same stem."""

from pathlib import Path

from google.protobuf import text_format

from ..graph import Model
from ..interface import File, Source, Written
from ..options import Options
from ..protobuf.schemas import Message
from .caffemodel import StoredLayer, write_caffemodel
from .emit.net import Net
from .legalize import legalize
from .legalize.fixing import fix_shapes_and_weights
from .prototxt import write_prototxt
from .schema import MESSAGES


def write(model: Model, path: Path, options: Options) -> Written:
    fix_shapes_and_weights(model, options.keep_batchnorm)
    legalize(model, options.caffe_layers)
    net, prototxt = Net(model), path.with_suffix(".prototxt")
    definition = MESSAGES["NetParameter"](name=path.stem, layer=net.definitions())
    write_prototxt(prototxt, text_format.MessageToString(definition, as_utf8=True, message_formatter=_format_block))
    write_caffemodel(path, [StoredLayer(layer.name, layer.type, layer.blobs) for layer in net.layers])
    files = Source("caffe", (File(prototxt, "prototxt"), File(path, "caffemodel")))
    return Written(files, model.channels_first, net.origins())


def _format_block(block: Message, indent: int, as_one_line: bool) -> str | None:
    """Spells Upsample's scale as the int32 of the YOLO ports. Our schema has a float, so that `2.0` can be read."""
    return f"scale: {int(block.scale)}" if block.DESCRIPTOR.name == "UpsampleParameter" else None
