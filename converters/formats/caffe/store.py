"""Hands each layer its blobs as Caffe would load them, and accounts for every one that is missing or does not fit."""

from __future__ import annotations

import math
import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from ...core.arrays import LazyArray
from ...core.errors import InputError, suggestion
from ...core.limits import check_tensor
from ...core.signature import Dim
from ...core.tables import table
from ...graph import Value
from ...graph.values import is_static, new_constant
from .dialect import Dialect
from .fillers import filled
from .schema import Layer, StoredBlob, StoredLayer
from .sizes import BATCH, BatchIsFixed, shown

_MOST_FAULTS = 20


class Store:
    """The stored blobs of a net, and what each layer took of them.

    `stored` is None for a bare prototxt: then every blob is a placeholder.
    """

    def __init__(self, layers: Sequence[Layer], stored: Sequence[StoredLayer] | None, dialect: Dialect) -> None:
        self.dialect = dialect
        self.has_file = stored is not None
        self.stored = {layer.name: layer for layer in stored or ()}
        self.contexts = [LayerContext(layer, self) for layer in layers]
        self.notes: list[str] = []
        self._weighted = Counter(
            layer.message.name for layer in layers if layer.message.type in table("caffe")["roles"]
        )
        counts = self._weighted | Counter(layer.name for layer in stored or ())
        self._twins = {name for name, count in counts.items() if count > 1}
        # Layers that name a param alike share its memory, so the copy that is loaded last is the one that all use.
        params = {layer.message.name: layer.message.param for layer in layers if layer.message.param}
        copies = [
            (param.name, f"{layer.name}/{index}", layer.blobs[index])
            for layer in stored or ()
            for index, param in enumerate(params.get(layer.name, ()))
            if param.name and index in layer.blobs
        ]
        copies.sort(key=lambda copy: copy[2].is_given)  # `--blob` comes after loading
        self.shared = {param: (name, blob) for param, name, blob in copies}
        self.constants: dict[tuple[str, tuple[int, ...]], Value] = {}

    @property
    def lacking(self) -> list[str]:
        """The layers that got placeholders."""
        return [context.name for context in self.contexts if context.lacks_blobs]

    @property
    def has_open_shapes(self) -> bool:
        """Whether the shape of some blob depends on a size that is known only at run time."""
        return not all(is_static(shape) for context in self.contexts for shape in context.taken)

    def unused(self) -> list[str]:
        """Returns the stored layers that the prototxt does not have."""
        names = {context.name for context in self.contexts}
        return [name for name in self.stored if name not in names]

    def check(self, lowered: set[LayerContext]) -> None:
        """Raises what is wrong with the blobs of these layers. A bare prototxt has nothing to be wrong."""
        faults = (fault for context in self.contexts if context in lowered for fault in self._faults(context))
        if self.has_file and (first := list(islice(faults, _MOST_FAULTS + 1))):
            lines = "\n  ".join(first[:_MOST_FAULTS] + ["and more"] * (len(first) > _MOST_FAULTS))
            raise InputError(f"the weights do not fit the prototxt. Do the two files belong together?\n  {lines}")

    def _faults(self, context: LayerContext) -> list[str]:
        name, expected, stored = context.name, len(context.taken), context.stored
        if name in self._weighted and context.source.message.type not in table("caffe")["roles"] and not expected:
            return []  # an activation that is named like the layer before it
        if expected and name in self._twins:
            return [f"several layers are named {name!r}, and Caffe would load all their weights into the first"]
        if context.lacks_blobs and not stored:
            return [f"no weights are stored for {name!r}.{suggestion(name, self.unused()) or _give(name)}"]
        if context.lacks_blobs or max(stored, default=-1) >= expected:
            return [f"{name!r} needs {expected} blobs, but {len(stored)} are stored"]
        return context.misfits


@dataclass(eq=False)
class LayerContext:
    """What a lowering may ask about its layer, beyond the parameters. It receives this as the keyword `layer`."""

    source: Layer
    store: Store
    taken: list[tuple[Dim, ...]] = field(default_factory=list)
    """The shapes of the blobs that it has asked for."""
    lacks_blobs: bool = False
    misfits: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return str(self.source.message.name)

    @property
    def stored(self) -> dict[int, StoredBlob]:
        layer = self.store.stored.get(self.name)
        return layer.blobs if layer else self.source.blobs

    @property
    def dialect(self) -> Dialect:
        return self.store.dialect

    @property
    def in_place(self) -> bool:
        return bool(self.source.message.top[:1] == self.source.message.bottom[:1])

    @property
    def is_training(self) -> bool:
        """Whether it has `phase: TRAIN` of its own, which holds even in a TEST net."""
        return bool(self.source.message.HasField("phase") and self.source.message.phase == 0)

    def note(self, text: str) -> None:
        """Adds a note on this layer to the report."""
        self.store.notes.append(f"{self.source.message.type} {self.name!r}: {text}")

    def blob(self, *shape: Dim, any_layout: bool = False) -> Value:
        """Returns the layer's next blob, in float32.

        A size that is known only at run time is taken from the stored blob.

        With `any_layout`, only the number of values has to agree.
        """
        if BATCH in shape:
            raise BatchIsFixed
        index = len(self.taken)
        self.taken.append(shape)
        name, blob, permissive = self._find(index)
        blob = blob or self._from_filler(index, shape)
        values = blob and _fitted(blob, shape, any_layout or permissive)
        if blob is None:
            self.lacks_blobs = True
        elif values is None:
            expected = shown(shape)
            self.misfits.append(
                f"{self.name!r} needs blob {index} to be {expected}, but it is {list(blob.values.shape)}"
            )
        if values is None:
            return new_constant(placeholder([size if isinstance(size, int) else 1 for size in shape]), name)
        return self.store.constants.setdefault((name, values.shape), new_constant(values.astype(np.float32), name))

    def stored_shape(self, index: int) -> tuple[int, ...] | None:
        """Returns the shape that a blob has in the file, or None if it is not stored."""
        blob = self._find(index)[1]
        return None if blob is None else blob.values.shape

    def _from_filler(self, index: int, shape: Sequence[Dim]) -> StoredBlob | None:
        """Returns a blob that Caffe would make, unless there is a sign that the layer has lost trained weights."""
        if not self.store.has_file or self.lacks_blobs or not all(blob.is_given for blob in self.stored.values()):
            return None
        if (filler := self.source.filler(index)) is None or not is_static(shape):
            return None
        if (values := filled(filler, list(map(int, shape)), self.dialect)) is None:
            return None
        if index == 0:
            is_zero = filler["type"] == "constant" and not filler["value"] and self.source.op != "Bias"
            spare = (self.store.stored[name].blobs.get(0) for name in self.store.unused())
            if is_zero or any(blob and _fitted(blob, shape, False) for blob in spare):  # untrained, or renamed
                return None
        self.note(f"its blob {index} is not stored, so its {filler['type']} filler gives it, as in Caffe.")
        return StoredBlob(values)

    def _find(self, index: int) -> tuple[str, StoredBlob | None, bool]:
        for param in self.source.message.param[index : index + 1]:
            if param.name in self.store.shared:
                return *self.store.shared[param.name], param.share_mode == param.PERMISSIVE
        return f"{self.name}/{index}", self.stored.get(index), False


def _give(layer: str) -> str:
    return f" If your code sets them, pass --blob {shlex.quote(layer + '/0=FILE.npy')}"


def placeholder(shape: Sequence[int]) -> LazyArray:
    """Returns a blob of ones that takes no memory, for one that is not stored."""
    check_tensor("a blob", shape, 4)
    return LazyArray.of(np.broadcast_to(np.float32(1), shape))


def _fitted(blob: StoredBlob, shape: Sequence[Dim], by_count: bool) -> LazyArray | None:
    values = blob.values
    if blob.is_given and is_static(shape):
        whole = list(map(int, shape))
        if not values.shape:
            check_tensor("a blob", whole, 4)
            return LazyArray.of(np.broadcast_to(values.numpy(), whole))
        by_count = [size for size in values.shape if size != 1] == [size for size in whole if size != 1]
    if by_count:
        known = [size for size in shape if isinstance(size, int)]
        rest = values.size // max(math.prod(known), 1)
        sizes = tuple(size if isinstance(size, int) else rest for size in shape)
    else:
        sizes = values.shape[max(4 - len(shape), 0) :] if blob.legacy else values.shape
    agrees = len(sizes) == len(shape) and all(a == b or isinstance(b, str) for a, b in zip(sizes, shape, strict=True))
    return values.reshape(sizes) if agrees and math.prod(sizes) == values.size else None
