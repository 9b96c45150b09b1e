"""Reads a prototxt into messages, and keeps what the schema has no field for."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from google.protobuf import text_format

from ....core.errors import InputError
from ....core.files import check_readable
from ....core.protobuf.schemas import Message
from ....core.tables import table
from .caffemodel import StoredBlob, stored_blob
from .messages import MESSAGES
from .spelling import respelled
from .text import Field, parse_fields, plain
from .upgrade import upgraded

_FACTS = table("caffe")
_HARMLESS = frozenset(_FACTS["harmless_fields"])


@dataclass(eq=False)
class Layer:
    """One layer of a prototxt."""

    message: Message
    """A LayerParameter."""
    unknown: list[str]
    """The fields that the schema lacks and that might change the result, such as `pooling_param.torch_pooling`."""
    fields: list[Field]

    @property
    def op(self) -> str:
        """Its type or, for a Python layer that is built in, the name that this goes by."""
        if self.message.type == "Python" and len(self.message.bottom) == 3:  # with others, its code was changed
            path = f".{self.message.python_param.module}.{self.message.python_param.layer}"
            return next((op for end, op in _FACTS["python_layers"].items() if path.endswith(f".{end}")), "Python")
        return str(self.message.type)

    def filler(self, index: int) -> dict[str, Any] | None:
        """Returns the fields of a blob's filler. None if the first blob's is not stated, or the type has none."""
        kind = self.message.type
        if kind not in _FACTS["fillers"] or len(self.message.bottom) != 1:
            return None
        block = self.parameters.get(_FACTS["blocks"][kind], {})
        block = block if isinstance(block, dict) else {}
        stated = block.get("bias_filler", {}) if index else block.get(_FACTS["fillers"][kind])
        filler = {"type": "constant", "value": 0} | stated if isinstance(stated, dict) else None
        return filler if filler and isinstance(filler["value"], int | float) else None

    @property
    def blobs(self) -> dict[int, StoredBlob]:
        """Those that are spelled out in the prototxt. A caffemodel's take their place."""
        what = f"a blob of {self.message.name!r}"
        return {index: stored_blob(None, blob, what) for index, blob in enumerate(self.message.blobs)}

    @property
    def parameters(self) -> dict[str, Any]:
        """Everything that the prototxt says of the layer, known or not, as plain values."""
        return plain(self.fields)


@dataclass
class Prototxt:
    """The content of a prototxt."""

    layers: list[Layer]
    """Of every phase. The net's own `input`s come first, as an Input layer named `input`."""
    state: Message
    unknown: list[str]
    field_names: frozenset[str]
    """Of every field in the text, at any depth and before any upgrade. They hint at the fork."""
    engines: frozenset[str]
    """The values of every `engine` field, which hint at it too."""


def read_prototxt(path: Path) -> Prototxt:
    """Reads a prototxt of any age, with old layers upgraded."""
    check_readable(path)
    text = path.read_text(encoding="utf-8-sig", errors="backslashreplace")  # Caffe takes any bytes in a comment
    try:
        fields = upgraded(as_written := parse_fields(text))
        net = MESSAGES["NetParameter"]()
        unknown = _fill(net, [field for field in fields if field.name != "layer"])
        layers = [_layer(field) for field in fields if field.name == "layer"]
        names = frozenset(field.name for field in _flattened(as_written))
        engines = frozenset(str(field.value) for field in _flattened(as_written) if field.name == "engine")
        return Prototxt(_declared_inputs(net, layers) + layers, net.state, unknown, names, engines)
    except ValueError as error:
        raise InputError(f"{path}: not a readable prototxt: {error}.") from error


def _flattened(fields: list[Field]) -> Iterator[Field]:
    for field in fields:
        yield field
        if isinstance(field.value, list):
            yield from _flattened(field.value)


def _layer(field: Field) -> Layer:
    if isinstance(field.value, str):
        raise ValueError(f"line {field.line}: layer must be a block")
    message = MESSAGES["LayerParameter"]()
    return Layer(message, _fill(message, respelled(field.value)), field.value)


def _declared_inputs(net: Message, layers: list[Layer]) -> list[Layer]:
    names = list(net.input)
    if not net.input_shape and not net.input_dim:  # Caffe ignores these lines then, so a layer may give the same blobs
        given = {top for layer in layers if not layer.message.bottom for top in layer.message.top}
        names = [name for name in names if name not in given]
    if not names:
        return []
    shapes = [shape.dim for shape in net.input_shape]
    if not shapes and net.input_dim:
        if len(net.input_dim) != 4 * len(net.input):
            raise ValueError(f"there are {len(net.input_dim)} input_dim values, and each input needs four")
        shapes = [net.input_dim[start : start + 4] for start in range(0, len(net.input_dim), 4)]
    sizes = {"shape": [{"dim": shape} for shape in shapes]}
    return [Layer(MESSAGES["LayerParameter"](name="input", type="Input", top=names, input_param=sizes), [], [])]


def _fill(message: Message, fields: list[Field]) -> list[str]:
    """Returns the paths of the fields that found no place."""
    unknown = []
    for field in fields:
        known = message.DESCRIPTOR.fields_by_name.get(field.name)
        if known is None:
            unknown += [] if field.name in _HARMLESS else [field.name]
        elif isinstance(field.value, list) != bool(known.message_type):
            raise ValueError(f"line {field.line}: {field.name} must {'' if known.message_type else 'not '}be a block")
        elif isinstance(field.value, list):
            inner = getattr(message, field.name).add() if known.is_repeated else getattr(message, field.name)
            inner.SetInParent()
            missed = _fill(inner, field.value)
            unknown += [] if field.name in _HARMLESS else [f"{field.name}.{name}" for name in missed]
        elif known.enum_type and not field.value.isdigit() and field.value not in known.enum_type.values_by_name:
            unknown += [] if field.name in _HARMLESS else [f"{field.name}: {field.value}"]
        else:
            earlier = getattr(message, field.name) if not known.is_repeated and message.HasField(field.name) else None
            _set(message, known, field.value, field.line)
            if earlier is not None and earlier != getattr(message, field.name):  # a fork may take it for a list
                unknown.append(f"{field.name} with several values")
    return unknown


def _set(message: Message, known: Any, text: str, line: int) -> None:
    try:
        value = _scalar(known, text)
        if known.is_repeated:
            getattr(message, known.name).append(value)
        else:
            setattr(message, known.name, value)
    except (ValueError, TypeError) as error:
        raise ValueError(f"line {line}: {known.name} cannot be {text[:40]!r}") from error


def _scalar(known: Any, text: str) -> Any:
    match known.cpp_type:
        case known.CPPTYPE_STRING:
            return text
        case known.CPPTYPE_BOOL:
            return text_format.ParseBool(text)
        case known.CPPTYPE_FLOAT | known.CPPTYPE_DOUBLE:
            return text_format.ParseFloat(text)
        case known.CPPTYPE_ENUM:
            return text_format.ParseEnum(known, text)
    return text_format.ParseInteger(text, is_signed=True, is_long=True)
