"""Holds layers to a runtime's profile."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .....graph import Node, rank
from .....graph.values import known_dims
from ..profile import Profile, profile_of
from .layers import Layer, layers_for


def shortfall(node: Node) -> str | None:
    """Returns why the runtime cannot take the layers that compute a node, or None."""
    profile = profile_of(node)
    return next((reason for layer in layers_for(node) or () for reason in breaches(layer, profile)), None)


def breaches(layer: Layer, profile: Profile) -> Iterator[str]:
    """Yields each way in which a layer goes beyond a profile."""
    fields = {name: value for block in layer.parameters.values() for name, value in block.items() if value is not None}
    ranks = [len(shape) for blob in (*layer.bottoms, *layer.tops) if (shape := known_dims(blob)) is not None]
    if layer.type not in (*profile.layers, "Split"):  # mostly a second name for a blob, which is dropped
        yield f"it takes the layer {layer.type}"
    for name in fields:
        if f"{layer.type}.{name}" in profile.missing_parameters:
            yield f"it takes {layer.type} with `{name}`"
    if min(ranks, default=profile.min_rank) < profile.min_rank:
        yield f"it takes a blob of {min(ranks)} axes, and the least is {profile.min_rank}"
    if 0 < profile.max_rank < max(ranks, default=0):
        yield f"it takes a blob of {max(ranks)} axes, and the limit is {profile.max_rank}"
    for stem, limit in (("kernel", profile.max_kernel), ("stride", profile.max_stride)):
        size = max((np.max(value) for name, value in fields.items() if name.startswith(stem)), default=0)
        if 0 < limit < size:
            yield f"it takes {layer.type} with a {stem} of {size}, and the limit is {limit}"
    stride = max((np.max(value) for name, value in fields.items() if name.startswith("stride")), default=1)
    if layer.type == "Deconvolution" and stride < profile.min_deconvolution_stride:
        yield f"it takes a Deconvolution with a stride of {stride}"
    yield from _breaches_of_its_type(layer, fields, profile)


def _breaches_of_its_type(layer: Layer, fields: dict[str, Any], profile: Profile) -> Iterator[str]:
    match layer.type:
        case "Convolution" | "Deconvolution" if profile.convolution_ranks:
            if rank(layer.bottoms[0]) not in profile.convolution_ranks:
                yield f"it takes a {rank(layer.bottoms[0]) - 2}-D {layer.type}"
        case "Slice" if "Silence" not in profile.layers and not all(top.uses() for top in layer.tops):
            yield "it takes the layer Silence, for the cells that it cuts off"
        case "Eltwise" if 0 < profile.max_eltwise_bottoms < len(layer.bottoms):
            yield f"it takes an Eltwise of {len(layer.bottoms)} bottoms"
        case "Permute" if profile.permute_orders and list(fields["order"]) not in profile.permute_orders:
            yield f"it takes a Permute of the order {list(fields['order'])}"
        case "Scale" if len(layer.bottoms) == 2 and not profile.scale_by_any_bottom:
            if rank(layer.bottoms[0]) != 4 or fields.get("axis") != 0 or len(known_dims(layer.bottoms[1]) or ()) == 1:
                yield "it takes a Scale whose second bottom is not the leading axes of an image"
        case "Scale" if profile.scale_axes != "any" and layer.blobs and fields.keys() & {"axis", "num_axes"}:
            is_trailing = fields.get("axis", 1) + fields.get("num_axes", 1) == rank(layer.bottoms[0]) <= 4
            if profile.scale_axes == "channels" or not is_trailing:
                yield "it takes a Scale along other axes than the channels"
