"""Turns a source tensor into the one that a slot takes. Each function raises ValueError with what is in the way."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..arrays import LazyArray, derive
from ..errors import ModelportError
from ..tables import table
from ..weights import Weight
from ..weights.layouts import axes, is_vector, rearrange, usual_layout
from .architecture import Architecture
from .features import Layers, Stretch, row_order
from .mapfile import UNCHANGED

KERNELS = ("conv", "depthwise", "deconv", "dense", "embedding")
_FLAT = re.compile(r"\(([CDHW]+)\)")


@dataclass
class Fitter:
    architecture: Architecture
    framework: str | None
    source_layers: Callable[[], Layers | None]
    """Reads the source's graph, if it has one. Only a flatten needs it."""

    def fit(self, weight: Weight, slot: Weight, layout: str | None) -> tuple[LazyArray, list[str]]:
        """The tensor, and what was done to it. `layout` is the one that the map gives."""
        if weight.dtype.kind in "biu" and slot.dtype.kind not in "biu":
            raise ValueError(f"it holds {weight.dtype} where {slot.dtype} is needed; dequantize it first")
        if layout == UNCHANGED:
            tensor, steps = weight.tensor, list[str]()
        elif slot.role in KERNELS and slot.layout:
            tensor, steps = self._kernel(weight, slot, layout)
        elif is_vector(slot.shape):
            tensor, steps = self._vector(weight, slot, layout)
        else:
            tensor, steps = self._unclassified(weight, slot, layout)
        if tensor.shape != slot.shape:
            became = f", which becomes {list(tensor.shape)}" if tensor.shape != weight.shape else ""
            raise ValueError(f"it is {list(weight.shape)}{became}, but {list(slot.shape)} is needed")
        return tensor.astype(slot.dtype), steps

    def _kernel(self, weight: Weight, slot: Weight, given: str | None) -> tuple[LazyArray, list[str]]:
        layout, wanted = given or weight.layout or self._usual(weight, slot), str(slot.layout).replace("(CM)1", "OI")
        steps = [f"{layout} to {slot.layout}"] if layout != slot.layout else []
        tensor, layout, orders = _in_plain_letters(weight.tensor, layout)
        if sorted(layout) == sorted(wanted) and len(wanted) > 2:
            return rearrange(tensor, layout, wanted), steps
        if len(layout) > 2 and len(wanted) > 2:
            raise ValueError(f"its layout {layout} has other axes than {wanted}")

        # A convolution that covers its whole input is a dense layer, and the other way round.
        layers, layer = self.architecture.layers, str(slot.layer)
        inputs, outputs = layers.features(layer, is_input=True), layers.features(layer, is_input=False)
        if len(layout) > 2:
            orders["I"] = layout.replace("O", "").replace("I", "C")
        if len(wanted) > 2:
            inputs = [Stretch(slot.shape[1:], wanted[1:].replace("I", "C"))]
        matrix = rearrange(tensor, layout, f"O({layout.replace('O', '')})")
        for axis, (letter, stretches) in enumerate([("O", outputs), ("I", inputs)]):
            matrix = self._reordered(matrix, axis, stretches, weight, orders.get(letter), steps)
        if len(wanted) == 2:
            return rearrange(matrix, "OI", wanted), steps
        fits = matrix.shape == (slot.shape[0], math.prod(slot.shape[1:])) and wanted.startswith("O")
        return matrix.reshape(slot.shape) if fits else matrix, steps

    def _usual(self, weight: Weight, slot: Weight) -> str:
        """The layout in which the source's framework stores a weight of the slot's role."""
        if self.framework is None:
            raise ValueError(
                'the file does not tell which framework wrote it; put framework = "tensorflow" (or another) in the map'
            )
        role = "conv" if slot.role == "depthwise" else slot.role
        layout = usual_layout(self.framework, role, len(weight.shape))
        if layout is None:
            raise ValueError(
                f"its shape is not that of a {self.framework} {slot.role} weight; if it is one all the same, "
                'give its axes under [layout] in the map, such as "HWIO" or "OI"'
            )
        # With one input for each group, either of two layouts may be meant. Both hold the values in one order.
        groups = self.architecture.layers.groups(str(slot.layer))
        if role == "conv" and slot.shape[1] == 1 < groups == weight.shape[layout.index("I")]:
            return usual_layout(self.framework, "depthwise", len(weight.shape)) or layout
        return layout

    def _vector(self, weight: Weight, slot: Weight, given: str | None) -> tuple[LazyArray, list[str]]:
        steps: list[str] = []
        if not is_vector(weight.shape) or weight.tensor.size != slot.tensor.size:
            return weight.tensor, steps
        layers, layer = self.architecture.layers, str(slot.layer)
        before = [] if layers.is_dense(layer) else layers.features(layer, is_input=True)
        is_after_flatten = any(stretch.is_map for stretch in before)
        order = match[1] if given and (match := _FLAT.fullmatch(given)) else None
        stretches = before if is_after_flatten else layers.features(layer, is_input=False)
        flat = weight.tensor.reshape([weight.tensor.size])
        return self._reordered(flat, 0, stretches, weight, order, steps, is_after_flatten).reshape(slot.shape), steps

    def _unclassified(self, weight: Weight, slot: Weight, given: str | None) -> tuple[LazyArray, list[str]]:
        """A slot with no layout of its own lies like the activations around it, which have their channels first."""
        if given is not None and sorted(given) == sorted("CHW"):
            moved = rearrange(weight.tensor, given, "CHW")
            return moved.reshape(slot.shape) if moved.shape == slot.shape[-3:] else moved, [f"{given} to CHW"]
        if given is not None or table("layouts").get(self.framework or "", {}).get("features") != "CHW":
            raise ValueError(
                f'the layout that is needed is unknown; if it is the stored one, give it as "{UNCHANGED}" under '
                '[layout] in the map, or as "HWC" if it is a feature map'
            )
        return weight.tensor, []

    def _reordered(
        self,
        tensor: LazyArray,
        axis: int,
        stretches: list[Stretch],
        weight: Weight,
        order: str | None,
        steps: list[str],
        is_input: bool = False,
    ) -> LazyArray:
        if tensor.shape[axis] == 1 or not any(stretch.is_map for stretch in stretches):
            return tensor
        orders = [order] * len(stretches) if order else self._source_orders(weight, stretches, is_input or bool(axis))
        rows = row_order(stretches, orders)
        if len(rows) != tensor.shape[axis] or (rows == np.arange(len(rows))).all():
            return tensor
        source, target = next((a, b.order) for a, b in zip(orders, stretches, strict=True) if b.is_map)
        steps.append(f"features from {source} to {target}")
        return derive(lambda values: values[(slice(None),) * axis + (rows,)], tensor)

    def _source_orders(self, weight: Weight, stretches: list[Stretch], is_input: bool) -> list[str]:
        advice = 'give the order of its features under [layout] in the map, such as "(HWC)O" or "O(CHW)"'
        usual = table("layouts").get(self.framework or "", {}).get("features")
        try:
            layers = self.source_layers()
            told = layers.orders(weight.layer or "", is_input=is_input) if layers else []
        except ModelportError as error:
            cause = " ".join(str(error).split())
            raise ValueError(
                f"it lies beside a flatten whose order its graph does not tell ({cause}); {advice}"
            ) from error
        if len(told) != len(stretches):
            told = [told[0] if len(told) == 1 else ""] * len(stretches)
        orders = [order or usual for order in told]
        # A Caffe input has its channels first. An ONNX input that no convolution reads may have them anywhere.
        is_open = not self.architecture.is_caffe and any(one.is_map and one.is_assumed for one in stretches)
        if None in orders or (is_open and set(orders) != {"CHW"}):
            raise ValueError(f"it lies beside a flatten whose order is unknown; {advice}")
        return orders


def _in_plain_letters(tensor: LazyArray, layout: str) -> tuple[LazyArray, str, dict[str, str]]:
    """The tensor under a layout of O, I and spatial axes, and the order of the features in O or I where it is given."""
    orders = {}
    if "M" in layout and "(CM)1" not in layout:
        spatial = re.sub("[CM]", "", layout)
        tensor, layout = rearrange(tensor, layout, f"(CM)1{spatial}"), f"(CM)1{spatial}"
    layout = layout.replace("(CM)1", "OI")
    if layout.startswith("1"):
        tensor, layout = rearrange(tensor, layout, layout.lstrip("1")), layout.lstrip("1")
    if match := _FLAT.search(layout := re.sub(r"\(\w+\)", lambda group: group[0].replace("I", "C"), layout)):
        letter = "I" if "O" in layout else "O"
        orders[letter], layout = match[1], layout.replace(match[0], letter, 1)
    if len(axes(layout)) != len(tensor.shape) or not {"O", "I"} <= set(layout):
        raise ValueError(f"its shape {list(tensor.shape)} does not fit the layout {layout}")
    return tensor, layout, orders
