"""Rewrites a neutral graph, exactly, until every node is a Caffe layer. What no rule takes is left to be refused."""

from collections.abc import Iterable, Sequence
from functools import wraps
from typing import Any

from .....core.errors import UnsupportedError
from .....graph import Builder, Model, Node
from .....graph.rewriting import Rule, rewrite
from .....passes import shapes
from ..emit import layers_for, obstacle
from ..emit.refusal import REASON
from . import (
    activations,
    arithmetic,
    conditions,
    convolution,
    forks,
    matrices,
    normalization,
    pooling,
    recurrent,
    reductions,
    resizing,
    selection,
    transposition,
)

_TOPICS = (
    *(activations, arithmetic, conditions, convolution, matrices, normalization, pooling),
    *(recurrent, reductions, resizing, selection, transposition),
)
STOCK_RULES = [rule for topic in _TOPICS for rule in topic.rewrites]
PATTERNS = [*arithmetic.patterns, *pooling.patterns, *transposition.patterns]
"""These span several nodes, so they come before any of those is taken apart."""


def legalize(model: Model, fork_layers: Sequence[str] = ()) -> None:
    """Rewrites the model in place. `fork_layers` are the layers beyond stock Caffe that it may use."""
    rewrite(model, [*PATTERNS, *forks.chosen(forks.patterns, fork_layers)])
    rewrite_illegal(model, [*forks.chosen(forks.rewrites, fork_layers), *STOCK_RULES])
    rewrite_illegal(model, selection.last)
    rewrite(model, [rule for rule in shapes.rewrites if rule.function is shapes.merge_reshapes])


def rewrite_illegal(model: Model, rules: Iterable[Rule]) -> None:
    """Applies rules to the float32 nodes of fixed shape that are no layer yet. A rule may raise UnsupportedError."""
    rewrite(model, map(_where_needed, rules))


def _where_needed(rule: Rule) -> Rule:
    @wraps(rule.function)
    def attempt(op: Builder, node: Node) -> Any:
        if obstacle(node) or layers_for(node):
            return None
        try:
            return rule.apply(op, node)
        except UnsupportedError as error:
            node.meta[REASON] = str(error)
            return None

    return Rule(rule.op_types, attempt, commutative=False, whole_node=True)
