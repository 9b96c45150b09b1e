"""Makes a net of a cfg's sections, and finds each layer's arrays in the weights file."""

import math
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ....core.arrays import LazyArray
from ....core.errors import InputError, UnsupportedError
from ....core.files import MappedFile
from ....core.limits import check_tensor
from ....core.signature import Source
from ....core.tables import table
from .cfg import Section, parse_cfg
from .layer import INPUT, Layer, Shape
from .settings import settings_of
from .shapes import SHAPES


@dataclass
class Net:
    """The layers of a cfg, with their weights if those were given."""

    shapes: dict[str, Shape]
    """Of the input and of each layer, at the cfg's own size. They end before the first refused layer."""
    layers: list[Layer] = field(default_factory=list)
    refused: list[Layer] = field(default_factory=list)
    stored: dict[str, LazyArray] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    version: tuple[int, ...] = ()
    """The major, minor and revision numbers in the header of the weights file."""

    @property
    def heads(self) -> list[Layer]:
        """The layers that decode boxes."""
        return [layer for layer in self.layers if layer.type in table("darknet")["heads"]]

    @property
    def region_classes(self) -> str | None:
        """The value of `--assume classes`, if the weights tell it.

        pjreddie's Darknet has written version 0.2.0 since before it gained the sigmoid, and never another after it.
        """
        return None if self.version in ((), (0, 2, 0)) else "linear"


def load_net(source: Source) -> Net:
    """Reads a cfg, and its weights if the source has them."""
    if not (cfgs := source.find("cfg")):
        raise InputError("Darknet's weights have no names or shapes of their own. Name their .cfg too.")
    first, *sections = parse_cfg(cfgs[0].path)
    net = Net({INPUT: _input_shape(first)})
    for section in sections:
        _add_layer(net, section)
    _drop_unused_activations(net)
    for file in source.find("darknet_weights"):
        net.version = tuple(np.fromfile(file.path, "<i4", 3).tolist())
        net.stored = _split_weights(file.path, net)
    return net


def _input_shape(section: Section) -> Shape:
    try:
        settings = settings_of(section)
    except UnsupportedError as error:
        raise UnsupportedError(f"[net]: {error}.") from error
    image = (settings["channels"], settings["height"], settings["width"])
    if not all(image) and not settings["inputs"]:
        raise InputError("[net] must give width, height and channels.")
    return image if all(image) else (settings["inputs"],)


def _add_layer(net: Net, section: Section) -> None:
    name = f"{section.type}_{len(net.layers)}"
    layer = Layer(name, section.type, [net.layers[-1].name if net.layers else INPUT], owner=name)
    try:
        layer.settings = settings_of(section)
        if not net.refused:
            _connect(net, layer)
    except UnsupportedError as error:
        layer.refusal = str(error)
    except InputError as error:
        raise InputError(f"{name} (line {section.line}): {error}") from error
    if net.refused:  # nobody knows how many weights a refused layer has, so all later layers depend on it
        layer.inputs = [net.refused[-1].name]
    if layer.refusal:
        net.refused.append(layer)
    if (entry := section.entries.get("activation")) and entry.has_comment and entry.text != "relu":
        net.notes.append(
            f"Line {entry.line} is read as activation={entry.text}. Darknet itself takes the comment there for part "
            "of the name and runs relu: write that if the net was trained with this line."
        )
    net.layers.append(layer)


def _connect(net: Net, layer: Layer) -> None:
    """Finds the layer's inputs, its shape and the arrays that it reads."""
    facts, settings = table("darknet"), layer.settings
    for key, implied in (("layers", []), ("from", layer.inputs)):
        if key in settings:
            if (indices := settings.pop(key)) is None:
                raise InputError(f"it needs {key}=.")
            layer.inputs = [*implied, *(_earlier(net, key, index).name for index in indices)]
    shapes = [net.shapes[name] for name in layer.inputs]
    if layer.type not in facts["losses"] and any(len(shape) == 2 for shape in shapes):
        raise UnsupportedError("it reads a layer that decodes boxes")
    if settings.get("new_coords") and net.layers and net.layers[-1].settings.get("activation") == "linear":
        raise UnsupportedError(
            "new_coords=1 after activation=linear is from the Darknet of November 2020, which applied the sigmoid "
            "itself. For the same boxes, write activation=logistic there and double this section's scale_x_y"
        )
    shape = SHAPES[layer.type](layer, *shapes)
    if not all(shape):
        raise InputError(f"nothing is left of its input of {list(shapes[0])}.")
    for what, sizes in {"result": shape, **layer.stored}.items():
        check_tensor(f"its {what}", sizes, 4)
    if (index := settings.pop("share_index", None)) is not None:
        shared = _earlier(net, "share_index", index)
        if (shared.type, shared.stored) != (layer.type, layer.stored):
            raise InputError(f"it shares the weights of {shared.name}, whose sizes or batch_normalize differ.")
        layer.owner = shared.owner
    net.shapes[layer.name] = shape


def _drop_unused_activations(net: Net) -> None:
    """Darknet skips the activation of an xnor layer with `bin_output`, unless a section that joins layers reads it."""
    joined = {name for layer in net.layers if layer.type == "route" for name in layer.inputs}
    joined.update(name for layer in net.layers if len(layer.inputs) > 1 for name in layer.inputs[:2])
    for layer in net.layers:
        if layer.settings.pop("bin_output", 0) and layer.settings["xnor"] and layer.name not in joined:
            layer.settings["activation"] = "linear"


def _earlier(net: Net, key: str, index: int) -> Layer:
    """A negative index counts back from the layer that is being added."""
    if not -len(net.layers) <= index < len(net.layers):
        raise InputError(f"{key}={index} names no layer before it.")
    return net.layers[index]


def _split_weights(path: Path, net: Net) -> dict[str, LazyArray]:
    """Returns each array by name. The file must end where the last layer does."""
    file, stored, last = MappedFile(path), dict[str, LazyArray](), "the header"
    size, offset = len(file.data), 20 if net.version >= (0, 2) else 16  # version 0.2 counts the images seen in 64 bits
    advice = "Is it whole, and was it trained with this cfg? Compare filters= and classes=."
    for layer in net.layers:
        if layer.name not in net.shapes:
            return stored
        if layer.stored and layer.owner == layer.name:
            last, end = layer.name, offset + 4 * sum(map(math.prod, layer.stored.values()))
            if end > size:
                raise InputError(
                    f"{path}: too short for the cfg: it has {size:,} bytes, and {last} ends at {end:,}. {advice}"
                )
            for name, shape in zip(layer.weights.values(), layer.stored.values(), strict=True):
                stored[name] = _array(file, offset, shape)
                offset += stored[name].nbytes
    if offset < size:
        raise InputError(f"{path}: too long for the cfg: {size - offset:,} bytes are left after {last}. {advice}")
    return stored


def _array(file: MappedFile, offset: int, shape: Shape) -> LazyArray:
    """A vector is read now: touching it in the map would bring the kernels around it into memory, to stay."""
    if len(shape) == 1:
        return LazyArray.of(np.fromfile(file.path, "<f4", shape[0], offset=offset))
    return file.array(offset, math.prod(shape), "<f4").reshape(shape)
