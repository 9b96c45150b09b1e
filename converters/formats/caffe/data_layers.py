"""What a data layer says of the blobs that it brings into a net."""

from ...core.errors import InputError
from ...core.protobuf.schemas import Message
from ...core.tables import table
from ...graph.selection import Shape

_IMAGE_SOURCES = ("AnnotatedData", "Data", "ImageData", "WindowData")


def is_data(layer: Message) -> bool:
    """True if the layer brings blobs into the net from outside."""
    return not layer.bottom and (layer.type in ("Input", "Python") or "Data" in layer.type)


def is_constant_data(layer: Message) -> bool:
    """True for a DummyData whose fillers are all constant."""
    return layer.type == "DummyData" and all(filler.type == "constant" for filler in layer.dummy_data_param.data_filler)


def declared_shape(layer: Message, top: int) -> Shape | None:
    """Returns the shape that a data layer gives one of its tops, if any."""
    if layer.type in ("Input", "DummyData"):
        dummy = layer.dummy_data_param
        if shapes := layer.input_param.shape or dummy.shape:
            sizes = _nth(shapes, top, layer).dim
        elif dummy.num:
            sizes = [_nth(axis, top, layer) for axis in (dummy.num, dummy.channels, dummy.height, dummy.width)]
        else:
            return None
    elif layer.type == "MemoryData":
        memory = layer.memory_data_param
        sizes = [memory.batch_size, memory.channels, memory.height, memory.width][: 1 if top else 4]
    elif layer.type in _IMAGE_SOURCES:
        sizes = _image_sizes(layer)[: 1 if top else 4]
    else:
        return None
    return tuple(size if size > 0 else -1 for size in sizes)


def _nth(values: Message, top: int, layer: Message) -> Message:
    if len(values) not in (1, len(layer.top)):
        raise InputError(f"the layer {layer.name!r} has {len(layer.top)} tops but {len(values)} shapes.")
    return values[top % len(values)]


def _data_block(layer: Message) -> Message:
    return getattr(layer, table("caffe")["blocks"][layer.type if layer.type in ("ImageData", "WindowData") else "Data"])


def _image_sizes(layer: Message) -> list[int]:
    """0 for a size that only the images themselves tell."""
    data, transform, images = _data_block(layer), layer.transform_param, layer.image_data_param
    crop = transform.crop_size or data.crop_size
    if layer.type == "ImageData":
        channels = 3 if images.is_color else 1
    else:
        channels = 1 if transform.force_gray else 3 if transform.force_color or len(transform.mean_value) == 3 else 0
    return [data.batch_size, channels, crop or images.new_height, crop or images.new_width]


def preprocessing_flags(layer: Message) -> list[str]:
    """Returns the --mean and --scale that do what a data layer does. Old nets state them in its own block."""
    transform, data = layer.transform_param, _data_block(layer)
    mean = transform.mean_file or data.mean_file or ",".join(f"{value:.7g}" for value in transform.mean_value)
    scale = transform.scale * data.scale
    flags = ["--mean", mean] if mean else []
    return flags if scale == 1 else [*flags, "--scale", f"{scale:.7g}"]
