"""Writes Caffe: the graph is legalized, then emitted as a .prototxt and a .caffemodel of the same stem."""

from pathlib import Path

from google.protobuf import text_format

from ..graph import Model
from ..interface import File, Source, Written
from ..options import Options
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
    write_prototxt(prototxt, text_format.MessageToString(definition, as_utf8=True))
    write_caffemodel(path, [StoredLayer(layer.name, layer.type, layer.blobs) for layer in net.layers])
    files = Source("caffe", (File(prototxt, "prototxt"), File(path, "caffemodel")))
    return Written(files, model.channels_first, net.origins())
