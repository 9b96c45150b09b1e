"""Turns --inputs, --outputs and --set into the signature of the part of a source that is converted.

A reader tells only what is particular to its format: which tensor a name means, what the model's own inputs and
outputs are, and what the file declares of a tensor.

    selection = select(options, find)
    signature = selection.signature([*own_inputs, *selection.inputs], selection.outputs or own_outputs, declared)
"""

import math
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError, suggestion
from ..core.options import ReadOptions
from ..core.signature import Signature, TensorSpec, open_dims

Shape: TypeAlias = tuple[int, ...]
"""With -1 for a size that is known only at run time."""
Find: TypeAlias = Callable[[str], TensorSpec]
"""Returns the tensor that a user's name means, or raises an InputError."""


class TensorType(NamedTuple):
    """The element type and the shape of a tensor, each None if it is unknown."""

    dtype: np.dtype[Any] | None = None
    shape: Shape | None = None

    @staticmethod
    def of(spec: TensorSpec) -> "TensorType":
        """Returns the type of a spec, with -1 for each named size."""
        shape = None if spec.dims is None else tuple(size if isinstance(size, int) else -1 for size in spec.dims)
        return TensorType(spec.dtype, shape)


@dataclass(frozen=True)
class Selection:
    """The tensors that the user named, in the user's order."""

    inputs: list[TensorSpec]
    shapes: dict[str, Shape]
    """By tensor, for the inputs that were named with a shape."""
    fixed: dict[TensorSpec, Any]
    """The values of --set, as they were typed."""
    outputs: list[TensorSpec]

    @property
    def cuts(self) -> set[str]:
        """The tensors that are fed or fixed, so that nothing before them is needed."""
        return {spec.tensor for spec in (*self.inputs, *self.fixed)}

    def signature(
        self,
        inputs: Iterable[TensorSpec],
        outputs: Iterable[TensorSpec],
        declared: Callable[[str], TensorType],
        infer: Callable[[TensorSpec], TensorType] | None = None,
    ) -> Signature:
        """Returns the signature, with a type for each input and an array for each fixed one.

        Of `inputs`, the fixed ones and repeats of a tensor are dropped. An input has the shape that the user gave it,
        or else the one that `infer` works out. Without `infer`, it has the shape that the file has `declared`.
        """
        fixed_inputs = {
            spec.tensor: fixed_input(spec.name, value, *declared(spec.tensor)) for spec, value in self.fixed.items()
        }
        typed: dict[str, TensorSpec] = {}
        for spec in inputs:
            if spec.tensor not in typed and spec.tensor not in fixed_inputs:
                dtype, shape = infer(spec) if infer and spec.tensor not in self.shapes else declared(spec.tensor)
                shape = self.shapes.get(spec.tensor, shape)
                typed[spec.tensor] = replace(
                    spec, dtype=dtype, dims=None if shape is None else open_dims(spec.name, shape)
                )
        if not (outputs := list(outputs)):
            raise InputError("the model has no output. Name some with --outputs.")
        return Signature(list(typed.values()), outputs, fixed_inputs)


def select(options: ReadOptions, find: Find, find_output: Find | None = None) -> Selection:
    """Looks up the names in the options. `find_output` is for a format in which a name means another tensor there."""
    inputs = {find(name): shape for name, shape in options.inputs.items()}
    return Selection(
        list(inputs),
        {spec.tensor: shape for spec, shape in inputs.items() if shape is not None},
        {find(name): value for name, value in options.set.items()},
        list(dict.fromkeys(map(find_output or find, options.outputs))),
    )


def find_in(tensors: Collection[str]) -> Find:
    """Returns the `Find` of a format whose users name its tensors directly, with or without TensorFlow's `:0`."""

    def find(name: str) -> TensorSpec:
        for tensor in (name, name.removesuffix(":0")):
            if tensor in tensors:
                return TensorSpec(tensor, tensor)
        raise InputError(f"no tensor is named {name!r}.{suggestion(name, sorted(tensors))}")

    return find


def fixed_input(name: str, value: Any, dtype: np.dtype[Any] | None, shape: Shape | None = None) -> Array:
    """Returns the value of `--set name=value` in the tensor's type and, if that is static, in its shape."""
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise InputError(f"--set {name}={value}: give a number, true, false or a list of them.")
    dtype = dtype or (np.dtype(bool) if array.dtype == bool else np.dtype(np.float32))
    if dtype.kind in "biu" and not np.array_equal(array.astype(dtype), array):
        raise InputError(f"--set {name}={value}: {name!r} holds {dtype}, which has no such value.")
    array = array.astype(dtype)
    if shape is None or min(shape, default=0) < 0:
        return array
    if array.size == math.prod(shape):
        return array.reshape(shape)
    # One number fills the tensor. A list of one integer does not: it may be a shorter list of sizes or axes.
    fills = array.ndim == 0 or (array.size == 1 and dtype.kind == "f")
    return np.broadcast_to(array.reshape(()), shape) if fills else array
