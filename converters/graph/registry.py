"""Lowerings: plain functions from one source operator to neutral ones, whose signature is their schema."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from ..core.errors import InputError, ModelportError, Problem, ProblemKind
from ..core.op_table import Function, OpTable
from .annotations import misfit
from .builder import Builder
from .source import SourceNode

RESULT_COUNT = "result_count"
"""A keyword that the driver fills in, for an operator whose number of results only its node tells."""


@dataclass(frozen=True)
class Lowering:
    """A function that lowers an operator, and the nodes that its signature accepts."""

    function: Callable[..., Any]
    ignores: frozenset[str] = frozenset()
    merges: bool = False
    accepts: frozenset[str] | None = None
    """For a function that takes `**attributes`, which ones it may be given. None for any."""
    structured: bool = False
    """Whether an input may be something other than a tensor, such as a list of them."""

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    @cached_property
    def keywords(self) -> dict[str, bool]:
        """The attributes that it takes, and whether each is required."""
        parameters = self.signature.parameters.values()
        return {p.name: p.default is p.empty for p in parameters if p.kind is p.KEYWORD_ONLY}

    @cached_property
    def known_attributes(self) -> frozenset[str] | None:
        """The attributes that a node may have, or None for any."""
        takes_more = any(p.kind is p.VAR_KEYWORD for p in self.signature.parameters.values())
        further = self.accepts if takes_more else frozenset()
        return None if further is None else self.ignores.union(self.keywords, further)

    @cached_property
    def required_attributes(self) -> list[str]:
        return [name for name, is_required in self.keywords.items() if is_required and name != RESULT_COUNT]

    @cached_property
    def input_counts(self) -> range:
        parameters = list(self.signature.parameters.values())[1:]
        named = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        most = 1 << 31 if any(p.kind is p.VAR_POSITIONAL for p in parameters) else len(named)
        return range(sum(p.default is p.empty for p in named), most + 1)

    def objection(self, node: SourceNode) -> Problem | None:
        """Returns why the node does not fit the signature, or None if it does."""
        stated = node.attributes.keys()
        if self.known_attributes is not None and (unknown := stated - self.known_attributes):
            reason = f"unknown attribute {', '.join(sorted(unknown))}"
            return Problem(node.name, node.op, reason, ProblemKind.UNKNOWN_ATTRIBUTE)
        if self.required_attributes and (missing := [name for name in self.required_attributes if name not in stated]):
            return Problem(node.name, node.op, f"attribute {', '.join(missing)} is missing", ProblemKind.MALFORMED)
        if len(node.inputs) not in self.input_counts:
            return Problem(node.name, node.op, f"it cannot take {len(node.inputs)} inputs", ProblemKind.MALFORMED)
        return None

    def __call__(self, op: Builder, node: SourceNode, inputs: list[Any]) -> Any:
        stated = node.attributes
        taken = {name: stated[name] for name in stated if name in self.keywords or name not in self.ignores}
        if RESULT_COUNT in self.keywords:
            taken[RESULT_COUNT] = len(node.outputs)
        try:
            return self.function(op, *inputs, **taken)
        except Exception as error:
            # Checked only now, so that sound nodes pay nothing. If the types are right, the fault is ours.
            if not isinstance(error, ModelportError) and (reason := misfit(self.function, inputs, taken)):
                raise InputError(reason) from error
            raise


class Registry(OpTable[Lowering]):
    """One format's lowerings by operator type. Use it as a decorator:

        @lowers("LeakyRelu")
        def leaky_relu(op: Builder, x: Value, *, alpha: float = 0.2) -> Value:
            return op.LeakyRelu(x, alpha=alpha)

    Inputs are positional and attributes are keywords, with the framework's defaults. `ignores` lists attributes that
    cannot change the result; any other attribute is refused. The result is a value or a sequence of them, in which None
    stands for a result that is not computed, and is refused if anything needs it.
    """

    def __init__(self, ignores: Collection[str] = ()) -> None:
        super().__init__()
        self._ignores = frozenset(ignores)

    def __call__(
        self, *op_types: str, ignores: Collection[str] = (), merges: bool = False, structured: bool = False
    ) -> Callable[[Function], Function]:
        """A lowering that `merges` joins branches: it receives only those of its inputs that are not dead."""

        def register(function: Function) -> Function:
            self.add(Lowering(function, self._ignores | frozenset(ignores), merges, structured=structured), *op_types)
            return function

        return register

    def one_to_one(self, rows: Mapping[str, str]) -> None:
        """Registers operators that are an ONNX operator under another name, with no attributes."""
        for op_type, onnx_type in rows.items():
            self(op_type)(partial(_renamed, onnx_type))

    def overload(self, node: SourceNode, operand: object) -> Lowering | None:
        """Returns the lowering for an operand that is no tensor. It is registered as `<its class> <operator>`."""
        return self.get(f"{type(operand).__name__.lower()} {node.op}")

    def find(self, node: SourceNode) -> Lowering | None:
        """Returns the lowering of a node, or None if its operator has none."""
        return self.get(node.op)


def _renamed(onnx_type: str, op: Builder, *inputs: Any) -> Any:
    return op.apply(onnx_type, *inputs)
