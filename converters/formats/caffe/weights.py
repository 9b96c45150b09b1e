"""The blobs of a caffemodel as `Weights`, named `<layer>/<index>`."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path

from ...core.arrays import Array
from ...core.errors import InputError, listed, reading
from ...core.files import MappedFile
from ...core.options import ReadOptions
from ...core.protobuf.parsing import parse_binary
from ...core.signature import Source
from ...core.tables import table
from ...weights import Weight, Weights
from ...weights.gates import gate_order
from ...weights.layouts import usual_layout
from ...weights.uses import Use
from .ambiguities import BN
from .schema import MESSAGES, Layer, StoredBlob, StoredLayer, read_caffemodel, read_prototxt
from .schema.caffemodel import PAYLOADS, stored_blob

_MATRICES = ("dense", "embedding", "lstm_input", "lstm_recurrent")
_KERNELS = ("conv", "deconv", "depthwise")
# No architecture has a slot with one of these roles, so a transplant cannot take them for a variance or its weight.
_UNDECIDED, _INVERSE_STD, _UNUSED = "variance_or_inverse_std", "inverse_std", "unused"


def read_weights(source: Source, options: ReadOptions) -> Weights:
    """Returns every stored blob, whether or not the prototxt uses it."""
    stored = read_stored(source)
    if stored is None:
        raise InputError(f"{source}: a prototxt holds no weights. Name its caffemodel too.")
    defined = {
        layer.message.name: layer
        for file in source.find("prototxt")
        for layer in read_prototxt(file.path).layers
        if layer.message.type in table("caffe")["roles"]
    }
    layers = [
        described(defined[old.name], old.blobs)._replace(is_raw=old.is_raw) if old.name in defined else old
        for old in stored
    ]
    weights = as_weights(layers, options.assume)
    if doubtful := [name for name in weights if weights[name].role == _UNDECIDED]:
        weights.notes.append(f"Forks store different statistics in {listed(doubtful)}, and {BN.explain()}")
    return weights


def read_stored(source: Source) -> list[StoredLayer] | None:
    """Returns the layers of the caffemodel, or None for a bare prototxt."""
    files = source.find("caffemodel", "hdf5")
    return read_caffemodel(files[0]) if files else None


def layer_types(source: Source) -> set[str]:
    """Returns the types of the layers in both files, and those of the fillers, as in `bilinear filler`."""
    defined = [layer.message for file in source.find("prototxt") for layer in read_prototxt(file.path).layers]
    fillers = {f"{layer.convolution_param.weight_filler.type} filler" for layer in defined}
    return {layer.type for layer in (*defined, *(read_stored(source) or ()))} | fillers


def read_binaryproto(path: Path) -> Array:
    """Reads a mean file, which is one bare blob."""
    file = MappedFile(path)
    blob = parse_binary(file, MESSAGES["BlobProto"], "binaryproto", PAYLOADS)
    with reading(path, "binaryproto"):
        return stored_blob(file, blob, f"{path}: the mean").values.numpy()


def described(layer: Layer, blobs: dict[int, StoredBlob]) -> StoredLayer:
    """Returns the blobs as a stored layer, with what the prototxt says of it."""
    message = layer.message
    group, transpose = message.convolution_param.group, message.inner_product_param.transpose
    return StoredLayer(message.name, blobs, message.type, group, transpose, len(message.bottom))


def as_weights(layers: list[StoredLayer], assumed: Mapping[str, str]) -> Weights:
    """Returns the layers' blobs as weights, with the roles that their types give them."""
    return Weights((item for layer in layers for item in _named(layer, assumed)), "caffe")


def as_stored(weights: Weights) -> list[StoredLayer]:
    """Groups weights that are named `<layer>/<index>` into layers."""
    layers: dict[str, dict[int, StoredBlob]] = {}
    for name, weight in weights.items():
        layer, _, index = name.rpartition("/")
        if not index.isdecimal():
            raise InputError(f"The weight {name!r} is not named like a Caffe blob: <layer>/<index>.")
        layers.setdefault(layer, {})[int(index)] = StoredBlob(weight.tensor)
    return [StoredLayer(name, blobs) for name, blobs in layers.items()]


def _named(layer: StoredLayer, assumed: Mapping[str, str]) -> Iterator[tuple[str, Weight]]:
    roles = dict(enumerate(_roles(layer, assumed)))
    for index, (values, legacy, _) in layer.blobs.items():
        role = roles.get(index)
        if legacy and role and role not in _KERNELS:  # back to the shape that Caffe gives it on loading
            sizes = values.shape[-2:] if role in _MATRICES else values.shape[-1:]
            values = values.reshape(sizes) if math.prod(sizes) == values.size else values
        gates = gate_order("lstm", "caffe") if layer.type in ("LSTM", "Lstm") else None
        # The fork's depthwise layer ignores `group`, and has one filter for each channel.
        groups = values.shape[0] if role == "depthwise" and layer.type == "ConvolutionDepthwise" else layer.group
        use = Use(role, _layout(role, len(values.shape), layer.transpose), gates, groups)
        yield f"{layer.name}/{index}", use.weight(values, layer.name)


def _roles(layer: StoredLayer, assumed: Mapping[str, str]) -> list[str]:
    roles: list[str] = table("caffe")["roles"].get(layer.type, [])
    if layer.type == "BN" and 3 in layer.blobs and layer.blobs[3].values.shape[2:] != (1, 1):
        last = {"variance": "variance", "inverse-std": _INVERSE_STD}.get(assumed.get(BN.key, ""), _UNDECIDED)
        return [*roles[:3], last]
    if layer.type == "BatchNorm" and {2, 4} <= layer.blobs.keys():  # NVCaffe's, in either order
        is_old = layer.blobs[4].values.size == 1 != layer.blobs[2].values.size
        return ["gamma", "beta", *roles[:2], _UNUSED] if is_old else [*roles[:2], _UNUSED, "gamma", "beta"]
    if layer.type == "BatchNorm" and layer.is_raw and 2 in layer.blobs and (layer.blobs[2].values.numpy() != 1).any():
        return [*roles[:2], _UNUSED]
    if layer.type == "Scale" and layer.bottoms == 2:
        return roles[1:]
    if layer.type in ("LSTM", "RNN") and len(roles) in layer.blobs:
        return [*roles[:2], roles[0], *roles[2:]]
    return roles


def _layout(role: str | None, rank: int, transposed: bool) -> str | None:
    if transposed and role == "dense":
        return "IO"
    return "O" if role == "lstm_bias" else usual_layout("caffe", role, rank)
