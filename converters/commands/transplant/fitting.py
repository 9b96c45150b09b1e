"""Turns a source tensor into the one that a slot takes. Each function raises ValueError with what is in the way."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import cast

import numpy as np

from ...core.arrays import LazyArray, derive
from ...core.errors import ModelportError
from ...core.tables import table
from ...weights import Weight, Weights
from ...weights.cells import Cell
from ...weights.collection import THEANO
from ...weights.layouts import axes, is_vector, rearrange, usual_layout
from .architecture import Architecture
from .features import Layers, Segment, among, hiding_op, row_order
from .mapfile import UNCHANGED
from .recurrent import check_cell, fit_recurrent

KERNELS = ("conv", "depthwise", "deconv", "dense", "embedding")
_FLAT = re.compile(r"\(([CDHW]+)\)")
_GIVE_ORDER = f'give the order of its features under [layout] in the map, such as "(HWC)O", "O(CHW)" or "{UNCHANGED}"'


@dataclass
class Fitter:
    """What all the tensors of one transplant share."""

    architecture: Architecture
    framework: str | None
    source_layers: Callable[[], Layers | None]
    """Reads the source's graph, if it has one. Only a flatten or an ONNX cell needs it."""

    @property
    def usual_order(self) -> str | None:
        """The order in which the source's framework flattens a feature map."""
        return cast(str | None, table("layouts").get(self.framework or "", {}).get("features"))

    @property
    def is_own_export(self) -> bool:
        """True if PyTorch wrote both the weights and the architecture, which then flattens as the module does."""
        return self.architecture.exporter == self.framework == "pytorch"

    def fit(self, weight: Weight, slot: Weight, layout: str | None, source: Weights) -> tuple[LazyArray, list[str]]:
        """Returns the tensor for a slot, and what was done to it. `layout` is the one that the map gives."""
        if weight.dtype.kind in "biu" and slot.dtype.kind not in "biu":
            raise ValueError(f"it holds {weight.dtype} where {slot.dtype} is needed; dequantize it first")
        is_unknown = source.may_be_flipped and self.framework is None
        is_flipped = None if is_unknown else THEANO in (self.framework, source.framework)
        fitting = _Fitting(self, weight, slot, layout, is_flipped)
        tensor = fitting.tensor()
        if tensor.shape != slot.shape:
            became = f", which becomes {list(tensor.shape)}" if tensor.shape != weight.shape else ""
            raise ValueError(f"it is {list(weight.shape)}{became}, but {list(slot.shape)} is needed")
        return tensor.astype(slot.dtype), fitting.steps

    def fit_recurrent(self, parts: Mapping[str, Weight], slot: Weight) -> tuple[LazyArray, list[str]]:
        """Fits a recurrent layer's tensors. `parts` are all of them that have the slot's role."""
        tensor, steps = fit_recurrent(parts, slot)
        if needed := self.architecture.layers.cell(str(slot.layer)):
            for weight in parts.values():
                check_cell(weight, self._cell(weight), needed, self.framework)
        fitting = _Fitting(self, next(iter(parts.values())), slot, None)
        if str(slot.role).endswith("_input"):
            tensor = fitting.following_inputs(tensor, str(slot.layout).index("I"))
        return tensor, steps + fitting.steps

    def _cell(self, weight: Weight) -> Cell:
        """Returns what the source tells of the cell: in its settings, in its graph, or by its framework."""
        layers = self.source_layers() if self.framework == "onnx" else None
        found = weight.cell or (layers.cell(weight.layer or "") if layers else None)
        return found or Cell.of_framework(str(weight.role).partition("_")[0], self.framework)


class _Fitting:
    """One weight on its way into one slot."""

    def __init__(
        self, fitter: Fitter, weight: Weight, slot: Weight, mapped_layout: str | None, is_flipped: bool | None = False
    ) -> None:
        """`is_flipped` tells whether the source's convolutions flip their kernels. It is None if that is unknown."""
        self.fitter, self.weight, self.slot, self.mapped_layout = fitter, weight, slot, mapped_layout
        self.is_flipped = is_flipped
        self.layers, self.layer = fitter.architecture.layers, str(slot.layer)
        self.steps: list[str] = []

    def tensor(self) -> LazyArray:
        if self.mapped_layout == UNCHANGED:
            return self.weight.tensor
        if self.slot.role in KERNELS and self.slot.layout:
            return self._kernel()
        return self._vector() if is_vector(self.slot.shape) else self._unclassified()

    def following_inputs(self, tensor: LazyArray, axis: int) -> LazyArray:
        return self._reordered(tensor, axis, self.layers.features(self.layer, is_input=True), None, is_input=True)

    def _kernel(self) -> LazyArray:
        slot, stored = self.slot, self.mapped_layout or self.weight.layout or self._usual_layout()
        if stored != slot.layout:
            self.steps.append(f"{stored} to {slot.layout}")
        tensor, layout, orders = _in_plain_letters(self.weight.tensor, stored)
        tensor = self._unflipped(tensor, layout)
        needed = str(slot.layout).replace("(CM)1", "OI")
        inputs, outputs = (self.layers.features(self.layer, is_input=side) for side in (True, False))
        if self.layers.groups(self.layer) > 1 and any(segment.is_map for segment in inputs + outputs):
            raise ValueError(f'a grouped convolution beside a flatten cannot be reordered; give it as "{UNCHANGED}"')

        # A convolution that covers its whole input is a dense layer, and the other way round.
        if sorted(layout) != sorted(needed):
            if len(layout) > 2 and len(needed) > 2:
                raise ValueError(f"its layout {layout} has other axes than {needed}")
            if len(layout) > 2 and (window := _window(tensor.shape, layout)).is_map:
                orders["I"] = window.order
            if len(needed) > 2 and (window := _window(slot.shape, needed)).is_map:
                inputs = [window]
            tensor, layout = rearrange(tensor, layout, f"O({layout.replace('O', '')})"), "OI"

        tensor = self._reordered(tensor, layout.index("O"), outputs, orders.get("O"), is_input=False)
        tensor = self._reordered(tensor, layout.index("I"), inputs, orders.get("I"), is_input=True)
        if len(layout) == len(needed):
            return rearrange(tensor, layout, needed)
        fits = tensor.shape == (slot.shape[0], math.prod(slot.shape[1:])) and needed.startswith("O")
        return tensor.reshape(slot.shape) if fits else tensor

    def _unflipped(self, tensor: LazyArray, layout: str) -> LazyArray:
        """Theano convolves where the others correlate. Keras makes up for that only in a depthwise kernel."""
        spatial = tuple(axis for axis, letter in enumerate(layout) if letter in "DHW" and tensor.shape[axis] > 1)
        if not spatial or self.is_flipped is False or self.weight.role == "depthwise":
            return tensor
        if self.is_flipped is None:
            raise ValueError(
                "a Keras 1 file does not tell whether its kernels are flipped; put the backend that it was made on in "
                f'the map, as framework = "{THEANO}" or "tensorflow"'
            )
        self.steps.append("flipped, as Theano convolves")
        return derive(lambda values: np.flip(values, spatial), tensor)

    def _usual_layout(self) -> str:
        """Returns the layout in which the source's framework stores a weight of the slot's role."""
        framework = "tensorflow" if self.fitter.framework == THEANO else self.fitter.framework
        shape = self.weight.shape
        if framework is None:
            raise ValueError(
                'the file does not tell which framework wrote it; put framework = "tensorflow" in the map, '
                f'or "{THEANO}" for Keras on that backend, or another'
            )
        role = "conv" if self.slot.role == "depthwise" else self.slot.role
        layout = usual_layout(framework, role, len(shape))
        if layout is None:
            raise ValueError(
                f"its shape is not that of a {framework} {self.slot.role} weight; if it is one all the same, "
                'give its axes under [layout] in the map, such as "HWIO" or "OI"'
            )
        # Stored as a grouped kernel, a depthwise one has one input. Otherwise it has one for each group.
        if self.slot.role == "depthwise" and shape[layout.index("I")] == self.layers.groups(self.layer):
            return usual_layout(framework, "depthwise", len(shape)) or layout
        return layout

    def _vector(self) -> LazyArray:
        """A bias follows its layer's outputs. The vectors of a batch norm or a PReLU follow its inputs too."""
        tensor = self.weight.tensor
        if not is_vector(tensor.shape) or tensor.size != self.slot.tensor.size:
            return tensor
        inputs = [] if self.layers.mixes_features(self.layer) else self.layers.features(self.layer, is_input=True)
        is_input = any(segment.is_map or segment.hidden_by for segment in inputs)
        segments = inputs if is_input else self.layers.features(self.layer, is_input=False)
        order = match[1] if (match := _FLAT.fullmatch(self.mapped_layout or "")) else None
        flat = self._reordered(tensor.reshape([tensor.size]), 0, segments, order, is_input=is_input)
        return flat.reshape(self.slot.shape)

    def _unclassified(self) -> LazyArray:
        """A slot with no layout of its own lies like the activations around it, which have their channels first."""
        if self.mapped_layout is not None and sorted(self.mapped_layout) == sorted("CHW"):
            self.steps.append(f"{self.mapped_layout} to CHW")
            moved = rearrange(self.weight.tensor, self.mapped_layout, "CHW")
            return moved.reshape(self.slot.shape) if moved.shape == self.slot.shape[-3:] else moved
        if self.mapped_layout is not None or self.fitter.usual_order != "CHW":
            raise ValueError(
                f'the layout that is needed is unknown; if it is the stored one, give it as "{UNCHANGED}" under '
                '[layout] in the map, or as "HWC" if it is a feature map'
            )
        return self.weight.tensor

    def _reordered(
        self, tensor: LazyArray, axis: int, segments: list[Segment], order: str | None, *, is_input: bool
    ) -> LazyArray:
        """Puts the features along `axis` in the order of `segments`. `order` is their present one, if it is known."""
        if (op_type := hiding_op(segments)) and tensor.shape[axis] > 1 and (order or not self.fitter.is_own_export):
            raise ValueError(
                f"it lies beside a flatten whose order is unknown, as the architecture's {op_type} may reorder axes; "
                f'store it as the architecture needs it, and give it as "{UNCHANGED}" under [layout] in the map'
            )
        if tensor.shape[axis] == 1 or not any(segment.is_map for segment in segments):
            return tensor
        orders = [order] * len(segments) if order else self._source_orders(segments, is_input)
        rows = row_order(segments, orders)
        if (rows == np.arange(len(rows))).all():
            return tensor
        if len(rows) != tensor.shape[axis]:
            raise ValueError(f"it has {tensor.shape[axis]} features, but the flatten beside it has {len(rows)}")
        source, target = next((old, new.order) for old, new in zip(orders, segments, strict=True) if new.is_map)
        self.steps.append(f"features from {among(source, target)} to {target}")
        return derive(lambda values: values[(slice(None),) * axis + (rows,)], tensor)

    def _source_orders(self, segments: list[Segment], is_input: bool) -> list[str]:
        """Returns the orders that the source's graph shows, and otherwise its framework's usual one."""
        try:
            layers = self.fitter.source_layers()
            found = layers.orders(self.weight.layer or "", is_input=is_input) if layers else []
        except ModelportError as error:
            cause = " ".join(str(error).split())
            raise ValueError(
                f"it lies beside a flatten whose order its graph does not tell ({cause}); {_GIVE_ORDER}"
            ) from error
        if len(found) != len(segments):
            found = [found[0] if len(found) == 1 else ""] * len(segments)
        return [order or self._assumed_order(segment) for order, segment in zip(found, segments, strict=True)]

    def _assumed_order(self, segment: Segment) -> str:
        architecture, usual = self.fitter.architecture, self.fitter.usual_order
        if not segment.is_map or self.fitter.is_own_export:
            return segment.order
        # A Caffe input has its channels first. An ONNX input that no convolution reads may have them anywhere.
        if usual is None or (segment.is_assumed and not architecture.format.input_layout_is_known and usual != "CHW"):
            raise ValueError(f"it lies beside a flatten whose order is unknown; {_GIVE_ORDER}")
        # An architecture that permutes its axes first may do so because the source did.
        own = "".join(letter for letter, size in zip(segment.order, segment.dims, strict=True) if size != 1)
        if own not in (among("CHW", own), among(usual, own)):
            raise ValueError(
                f"the architecture flattens as {segment.order}, and the source may or may not; {_GIVE_ORDER}"
            )
        return usual


def _window(shape: tuple[int, ...], layout: str) -> Segment:
    """The features that one output of a convolution reads."""
    sizes = tuple(size for letter, size in zip(layout, shape, strict=True) if letter != "O")
    return Segment(sizes, layout.replace("O", "").replace("I", "C"))


def _in_plain_letters(tensor: LazyArray, layout: str) -> tuple[LazyArray, str, dict[str, str]]:
    """The tensor under a layout of O, I and spatial axes, and the order of the features in O or I where it is given."""
    orders = {}
    if "M" in layout and "(CM)1" not in layout:
        spatial = re.sub("[CM]", "", layout)
        tensor, layout = rearrange(tensor, layout, f"(CM)1{spatial}"), f"(CM)1{spatial}"
    layout = layout.replace("(CM)1", "OI")
    if layout.startswith("1"):
        tensor, layout = rearrange(tensor, layout, layout.lstrip("1")), layout.lstrip("1")
    layout = re.sub(r"\(\w+\)", lambda group: group[0].replace("I", "C"), layout)
    if match := _FLAT.search(layout):
        letter = "I" if "O" in layout else "O"
        orders[letter], layout = match[1], layout.replace(match[0], letter, 1)
    if len(axes(layout)) != len(tensor.shape) or not {"O", "I"} <= set(layout):
        raise ValueError(f"its shape {list(tensor.shape)} does not fit the layout {layout}")
    return tensor, layout, orders
