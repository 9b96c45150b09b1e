"""A model's operations as plain data, in ONNX's terms. Parity reads in it what inputs would exercise the model."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

LONGEST_ATTENDED = 2048
"""The longest sequence that parity gives to attention, which needs memory for the square of the length."""
MOST_ELEMENTS = 1 << 22
"""The most numbers that parity puts into inputs of a size that it chooses."""
MOST_NUMBERS = 4096
"""Larger constants are weights, whose values an outline leaves out."""


@dataclass(eq=False, slots=True)
class Operand:
    """A tensor of the model."""

    tensor: str | None
    """The name under which its framework computes it, if it does."""
    dtype: np.dtype[Any]
    dims: tuple[int | str, ...] | None
    is_constant: bool
    values: NDArray[Any] | None
    """The elements of a small constant, flat."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The sizes of a constant."""
        return tuple(map(int, self.dims or ()))


class Body(NamedTuple):
    """The ends of a loop's body or of a branch."""

    inputs: Sequence[Operand]
    outputs: Sequence[Operand]


@dataclass(eq=False, slots=True)
class Operation:
    """A node, under the name of the layer that it came from."""

    name: str
    op: str
    inputs: Sequence[Operand | None]
    outputs: Sequence[Operand]
    attributes: Mapping[str, int]
    """Those that are whole numbers, such as `axis`."""
    bodies: Mapping[str, Body]


class Boundary(NamedTuple):
    """Input shapes at which the source may take a branch that the graph lacks."""

    shapes: Mapping[str, tuple[int, ...]]
    is_mismatched: bool = False
    """True if the graph needs sizes of several inputs to agree, as of tokens and their mask, and these do not."""


@dataclass(eq=False)
class Outline:
    """The graph as its reader left it. No later rewrite changes it, and it holds no file open."""

    inputs: Mapping[str, Operand]
    """By `TensorSpec.name` and by `TensorSpec.tensor`."""
    outputs: Sequence[Operand]
    operations: Sequence[Operation]
    """In order. Those of a body come before the loop or the branch that holds them."""
    boundaries: Sequence[Boundary] = ()

    @cached_property
    def readers(self) -> Mapping[Operand, Sequence[tuple[Operation, int]]]:
        """The operations that read each tensor, with its position among their inputs."""
        found: dict[Operand, list[tuple[Operation, int]]] = {}
        for operation in self.operations:
            for position, operand in enumerate(operation.inputs):
                if operand is not None:
                    found.setdefault(operand, []).append((operation, position))
        return found

    @cached_property
    def attends(self) -> bool:
        """True if the model multiplies two computed matrices."""
        products = (each for each in self.operations if each.op in ("Einsum", "MatMul"))
        return any(all(x is None or not x.is_constant for x in each.inputs) for each in products)

    def can_afford(self, shapes: Mapping[str, tuple[int, ...]], longest: int) -> bool:
        """True if parity tries these input shapes, whose largest dynamic size is `longest`."""
        is_small = sum(map(math.prod, shapes.values())) <= MOST_ELEMENTS
        return longest <= LONGEST_ATTENDED + 1 or (is_small and not self.attends)

    @cached_property
    def writers(self) -> Mapping[Operand, Operation]:
        return {result: operation for operation in self.operations for result in operation.outputs}

    @cached_property
    def from_shapes(self) -> set[Operand]:
        """The tensors that follow from constants and the inputs' shapes alone."""
        found: set[Operand] = set()
        for operation in self.operations:
            is_known = (x is None or x.is_constant or x in found for x in operation.inputs)
            if operation.op in ("Shape", "Size") or (not operation.bodies and all(is_known)):
                found.update(operation.outputs)
        return found
