"""The boxes that PriorBox puts in each cell. Three forks read its fields differently."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ...core.errors import InputError
from ...graph import Floats
from ...graph.source import SourceNode
from .ambiguities import PRIORS
from .net import InferenceNet

_FACEBOXES_SHIFTS = {32: (-16, -8, 0, 8), 64: (-16, 0)}
_KEEP_COUNT = ("Concat", "Flatten", "Permute", "Reshape")


class Prior(NamedTuple):
    """One box of a cell. Each pair is across, then down."""

    size: tuple[float, float]
    offset: tuple[float, float]
    """Of its centre from the cell's corner, in cells."""
    shift: tuple[float, float] = (0, 0)
    """A further offset, in pixels."""


def cell_priors(settings: Mapping[str, Any], reading: str) -> list[Prior]:
    """Returns the boxes of one cell, for the fields of a prior_box_param and a value of `--assume priors`."""
    small, large, ratios, widths, heights, across, down = (
        settings.get(name, ())
        for name in ("min_size", "max_size", "aspect_ratio", "width", "height", "offset_w", "offset_h")
    )
    if not all(0 < number < math.inf for number in (*small, *large, *ratios, *widths, *heights)):
        raise InputError("it needs positive sizes and aspect ratios")
    if len(widths) != len(heights) or len(across) != len(down) or bool(small) == bool(widths):
        raise InputError("it needs either min_size or pairs of width and height, and an offset_w for each offset_h")
    if len(large) not in (0, len(small)):
        raise InputError("it needs a max_size for each min_size, or none")
    offsets = list(zip(across, down, strict=True)) or [(settings.get("offset", 0.5),) * 2]
    if reading == "textboxes":
        offsets = [(0.5, 0.5), (0.5, 1.0)]
    elif not across:  # SSD keeps the sizes in integers; TextBoxes and OpenCV do not
        small, large = ([int(side) for side in sides] for sides in (small, large))

    priors = [Prior(size, offset) for size in zip(widths, heights, strict=True) for offset in offsets]
    for index, side in enumerate(small):
        sizes = [(side, side), *[(math.sqrt(side * other),) * 2 for other in large[index : index + 1]]]
        sizes += [(side * root, side / root) for root in map(math.sqrt, _ratios(ratios, settings.get("flip", True)))]
        if reading == "faceboxes":
            shifts = _FACEBOXES_SHIFTS.get(side, (0,))
            priors += [Prior((side - 1, side - 1), offsets[0], (x, y)) for y in shifts for x in shifts]
            del sizes[0]
        priors += [Prior(size, offset) for size in sizes for offset in offsets]
    return priors


def _ratios(declared: Floats, flip: bool) -> list[float]:
    ratios = [1.0]
    for ratio in declared:
        if all(abs(ratio - other) >= 1e-6 for other in ratios):
            ratios += [ratio, 1 / ratio] if flip else [ratio]
    return ratios[1:]


def predicted_reading(net: InferenceNet) -> str:
    """Returns the fork whose cells have as many boxes as the net's convolutions predict. SSD is the default."""
    writers = {name: node for node in net.layers for name in node.outputs}

    def origins(tensor: str) -> Iterator[SourceNode]:
        pending, seen = [tensor], set()
        while pending:
            if (node := writers.get(pending.pop())) is not None and node not in seen:
                seen.add(node)
                if node.op in _KEEP_COUNT:
                    pending += node.inputs
                else:
                    yield node

    for node in net.layers:
        if node.op == "DetectionOutput" and len(node.inputs) > 2:
            sets = 1 if node.attributes.get("share_location", True) else node.attributes.get("num_classes", 1)
            predicted = sum(head.attributes.get("num_output", 0) for head in origins(node.inputs[0]))
            layers = [prior.attributes for prior in origins(node.inputs[2]) if prior.op == "PriorBox"]
            for reading in PRIORS.readings:
                if 4 * sets * sum(len(cell_priors(settings, reading)) for settings in layers) == predicted:
                    return reading
    return "ssd"
