"""Local rewrites, and the walk that applies them."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from ..core.op_table import Function
from .builder import Builder
from .model import Model
from .values import Node, attributes


class Rule(NamedTuple):
    """A rewrite, and the operators on which it is tried."""

    op_types: tuple[str, ...]
    function: Callable[..., Any]
    commutative: bool
    whole_node: bool

    def apply(self, op: Builder, node: Node) -> Any:
        """Returns what replaces the node's results, or None if the rewrite declines."""
        op.continue_after(node)
        if self.whole_node:
            return self.function(op, node)
        results = self.function(op, *node.inputs, **attributes(node))
        if results is None and self.commutative:
            return self.function(op, *reversed(node.inputs), **attributes(node))
        return results


class Rules(list[Rule]):
    """Rewrites, in the order in which they are tried. Use it as a decorator:

        @rewrites("Transpose")
        def merge_transposes(op: Builder, y: Value, *, perm: Ints) -> Value | None:

    A rewrite gets the node's inputs and attributes, or with `whole_node` the node itself. It returns what replaces the
    results, or declines with None before it has added anything. What it adds is rewritten in turn, so it must make
    progress. Its docstring is its algebra, and its name is what the user is shown.
    """

    def __call__(
        self, *op_types: str, commutative: bool = False, whole_node: bool = False
    ) -> Callable[[Function], Function]:
        def register(function: Function) -> Function:
            self.append(Rule(op_types, function, commutative, whole_node))
            return function

        return register


def rewrite(model: Model, rules: Iterable[Rule]) -> None:
    """Walks the graph once, and applies to each node the first rule that takes it."""
    by_type: dict[str, list[Rule]] = {}
    for rule in rules:
        for op_type in rule.op_types:
            by_type.setdefault(op_type, []).append(rule)
    op = Builder(model)
    for node in model.graph:
        for rule in by_type.get(node.op_type, ()):
            if (results := rule.apply(op, node)) is not None:
                model.rewrites[rule.function.__name__] += 1
                for old, new in zip(
                    node.outputs, results if isinstance(results, list | tuple) else [results], strict=True
                ):
                    if old.uses():
                        model.replace(old, new)
                break
    model.remove_unread()
