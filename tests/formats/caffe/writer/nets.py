"""Looking at what the Caffe writer makes of a neutral model."""

from google.protobuf import text_format

from modelport.formats.caffe.schema import MESSAGES
from modelport.formats.caffe.writer.emit.net import NetBuilder
from modelport.formats.caffe.writer.legalize import legalize
from modelport.formats.caffe.writer.profile import load
from modelport.formats.onnx.writer import to_bytes
from modelport.graph import static_shape
from tests.support.graphs import noise


def feeds_for(model):
    return {name: noise(*static_shape(x), seed=seed) for seed, (name, x) in enumerate(model.inputs.items())}


def layer_types(model, runtime="cpu"):
    """As one string, without the inputs."""
    legalize(model, load(runtime))
    return " ".join(layer.type for layer in NetBuilder(model).layers if layer.type != "Input")


def saved(model, folder):
    """As an ONNX file, for the commands to read."""
    (path := folder / "source.onnx").write_bytes(to_bytes(model))
    return path


def written_layers(prototxt):
    return list(text_format.Parse(prototxt.read_text(encoding="utf-8"), MESSAGES["NetParameter"]()).layer)
