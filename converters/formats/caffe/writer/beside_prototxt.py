"""A transplant from a prototxt to Caffe: the prototxt stays word for word, and only its blobs are new."""

from pathlib import Path

from ....core.arrays import LazyArray
from ....core.checksums import write_with_checksum
from ....core.signature import File, Source, WrittenModel
from ....weights import Weights
from ..net import InferenceNet
from .caffemodel import StoredLayer, write_caffemodel


def write_beside_prototxt(architecture: Path, weights: Weights, path: Path) -> WrittenModel:
    """Writes the weights to `path`, and a copy of the prototxt beside it.

    A shared blob is one weight, but Caffe wants it stored in each of its layers.
    """
    layers, shared = [], dict[str, LazyArray]()
    for layer in InferenceNet.read(architecture).layers.values():
        message, blobs = layer.message, list[LazyArray]()
        while True:
            name = f"{message.name}/{len(blobs)}"
            sharing = message.param[len(blobs)].name if len(blobs) < len(message.param) else ""
            if name not in weights and sharing not in shared:
                break
            blobs.append(weights[name].tensor if name in weights else shared[sharing])
            if sharing:
                shared[sharing] = blobs[-1]
        if blobs:
            layers.append(StoredLayer(message.name, message.type, blobs))
    prototxt = path.with_suffix(".prototxt")
    write_caffemodel(path, layers)
    write_with_checksum(prototxt, architecture.read_text("utf-8-sig", "surrogateescape"))
    return WrittenModel(Source("caffe", (File(prototxt, "prototxt"), File(path, "caffemodel"))))
