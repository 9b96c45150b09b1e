"""Looking at what the Caffe writer makes of a neutral model."""

from modelport.caffe.emit.net import Net
from modelport.caffe.legalize import legalize
from modelport.graph import static_shape
from tests.support.graphs import noise


def feeds_for(model):
    return {name: noise(*static_shape(x), seed=seed) for seed, (name, x) in enumerate(model.inputs.items())}


def layer_types(model, fork_layers=()):
    """As one string, without the inputs."""
    legalize(model, fork_layers)
    return " ".join(layer.type for layer in Net(model).layers if layer.type != "Input")
