"""The net that a prototxt defines for inference: its TEST layers, wired by the versions of their blobs."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...core.errors import InputError, UnsupportedError, listed
from ...core.protobuf.schemas import Message
from ...core.tables import table
from ...graph.blobs import Blobs
from ...graph.source import SourceNode
from .memory import with_side_effects
from .schema import Layer, read_prototxt

_FACTS = table("caffe")
_FIRST_FORK_FIELD = 1001  # of LayerParameter, in our schema


@dataclass
class InferenceNet:
    """The layers that run in the TEST phase, as source nodes."""

    blobs: Blobs
    layers: dict[SourceNode, Layer]
    """In the prototxt's order."""
    left_out: list[Layer]
    """The layers of other phases and stages."""
    field_names: frozenset[str]
    engines: frozenset[str]

    @staticmethod
    def read(path: Path) -> "InferenceNet":
        """Reads a prototxt, and refuses wiring that Caffe would."""
        net = read_prototxt(path)
        if net.unknown:
            raise UnsupportedError(f"{path}: the net has the unknown field {listed(net.unknown)}.")
        kept, left_out = list[Layer](), list[Layer]()
        for layer in net.layers:
            (kept if _is_included(layer.message, set(net.state.stage)) else left_out).append(layer)
        _check_tops(kept)
        kept = list(with_side_effects(kept))
        blobs = Blobs.of([_node(layer) for layer in kept])
        return InferenceNet(blobs, dict(zip(blobs.nodes, kept, strict=True)), left_out, net.field_names, net.engines)


def _is_included(layer: Message, stages: set[str]) -> bool:
    def holds(rule: Message) -> bool:
        in_test = not rule.HasField("phase") or _enum_name(rule, "phase") == "TEST"
        at_level_zero = rule.min_level <= 0 <= rule.max_level
        return in_test and at_level_zero and stages.issuperset(rule.stage) and stages.isdisjoint(rule.not_stage)

    if layer.include and layer.exclude:
        raise InputError(f"the layer {layer.name!r} has both include and exclude rules. Keep one kind.")
    return any(map(holds, layer.include)) if layer.include else not any(map(holds, layer.exclude))


def _check_tops(layers: list[Layer]) -> None:
    written: set[str] = set()
    for layer in layers:
        bottoms = layer.message.bottom
        for index, blob in enumerate(layer.message.top):
            if blob in written and blob not in bottoms[index : index + 1]:
                raise InputError(
                    f"the layer {layer.message.name!r} writes {blob!r}, which exists already, and not in place. "
                    "Give its top a name of its own."
                )
            written.add(blob)


def _node(layer: Layer) -> SourceNode:
    """Like Caffe, this looks only at the block of the layer's own type. An unknown field counts wherever it is."""
    message, block = layer.message, _FACTS["blocks"].get(layer.message.type)
    attributes = _settings(getattr(message, block)) if block else {}
    attributes |= dict.fromkeys(layer.unknown + _doubtful_blocks(message, block))
    return SourceNode(message.name, layer.op, list(message.bottom), list(message.top), attributes)


def _doubtful_blocks(layer: Message, own: str | None) -> list[str]:
    """Other types' blocks mean nothing to BVLC Caffe. Where the layer or the block is a fork's, they might."""
    fields = layer.DESCRIPTOR.fields_by_name
    is_fork = own is not None and fields[own].number >= _FIRST_FORK_FIELD
    blocks = [field for field, value in layer.ListFields() if field.name.endswith("_param") and value.ByteSize()]
    others = [field for field in blocks if field.name not in (own, "transform_param")]
    return [field.name for field in others if is_fork or field.number >= _FIRST_FORK_FIELD]


def _settings(block: Message) -> dict[str, Any]:
    """The fields that are set: an enum by its name, a shape as a tuple, and an inner block's fields among the rest."""
    settings: dict[str, Any] = {}
    for field, value in block.ListFields():
        if field.name in _FACTS["harmless_fields"]:
            continue
        if field.is_repeated:
            settings[field.name] = tuple(value)
        elif field.name == "shape":
            settings["shape"] = tuple(value.dim)
        elif field.message_type:
            settings |= _settings(value)
        else:
            settings[field.name] = _enum_name(block, field.name) if field.enum_type else value
    return settings


def _enum_name(message: Message, field: str) -> str:
    return str(message.DESCRIPTOR.fields_by_name[field].enum_type.values_by_number[getattr(message, field)].name)
