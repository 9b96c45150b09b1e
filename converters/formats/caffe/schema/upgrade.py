"""Rewrites the `layers` of an old prototxt as `layer`s: V1 has enum types, and V0 one flat block of parameters."""

from typing import Any

from ....core.tables import table
from .text import Field, plain

_OLD = table("caffe")["old"]
V1_TYPES = {row["number"]: row["type"] for row in _OLD["v1_types"].values()}
V0_TYPES: dict[str, str] = _OLD["v0_types"]


def upgraded(net: list[Field]) -> list[Field]:
    """Returns the net's fields, with each old layer in today's form."""
    old = [field for field in net if field.name == "layers"]
    if old and any(field.name == "layer" for field in net):
        raise ValueError(f"line {old[0].line}: `layers` and `layer` are mixed; use one of the two throughout")
    layers = []
    paddings: dict[str, dict[str, Any]] = {}
    for entry in old:
        fields = _block(entry)
        if not (nested := [field for field in fields if field.name == "layer"]):
            layers.append(Field("layer", _from_v1(fields), entry.line))
            continue
        wiring, settings = [field for field in fields if field.name != "layer"], _block(nested[0])
        about = plain(settings + wiring)
        if about.get("type") == "padding":
            paddings[str(about.get("top"))] = about
            continue
        if (padding := paddings.get(str(about.get("bottom")))) and about.get("type") in ("conv", "pool"):
            wiring = [f._replace(value=padding["bottom"]) if f.name == "bottom" else f for f in wiring]
            settings = [f for f in settings if f.name != "pad"] + [Field("pad", str(padding.get("pad", 0)), entry.line)]
        elif padded := [field for field in wiring if field.name == "bottom" and str(field.value) in paddings]:
            raise ValueError(f"line {padded[0].line}: only conv and pool layers may read a padding layer")
        for field in wiring:
            if field.name == "top":
                paddings.pop(str(field.value), None)
        layers.append(Field("layer", wiring + _from_v0(settings, str(about.get("type"))), entry.line))
    return [field for field in net if field.name != "layers"] + layers


def _block(field: Field) -> list[Field]:
    if isinstance(field.value, str):
        raise ValueError(f"line {field.line}: {field.name} must be a block")
    return field.value


def _from_v1(fields: list[Field]) -> list[Field]:
    modes = (field._replace(name="share_mode") for field in fields if field.name == "blob_share_mode")
    result = []
    for field in fields:
        if field.name == "type" and str(field.value) in _OLD["v1_types"]:
            result.append(field._replace(value=_OLD["v1_types"][field.value]["type"]))
        elif field.name == "type" and str(field.value) in _OLD["v1_fork_types"]:
            result.append(field._replace(value=_OLD["v1_fork_types"][field.value]))
        elif field.name == "param" and isinstance(field.value, str):
            param = filter(None, [field._replace(name="name"), next(modes, None)])
            result.append(field._replace(value=list(param)))
        elif field.name != "blob_share_mode":
            result.append(field)
    return result


def _from_v0(fields: list[Field], old_type: str) -> list[Field]:
    layer_type = V0_TYPES.get(old_type, old_type)
    block = table("caffe")["blocks"].get(layer_type)
    result = []
    for field in fields:
        renamed = field._replace(name=_OLD["v0_fields"].get(field.name, field.name))
        if field.name == "type":
            result.append(field._replace(value=layer_type))
        elif field.name == "name" or block is None:
            result.append(field)
        else:
            home = "transform_param" if renamed.name in ("scale", "mean_file", "crop_size", "mirror") else block
            result.append(Field(home, [renamed], field.line))
    return result
