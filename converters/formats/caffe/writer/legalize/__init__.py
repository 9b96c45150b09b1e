"""Rewrites a neutral graph, exactly, until every node is a Caffe layer. What no rule takes is left to be refused."""

from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any

from .....core.errors import UnsupportedError
from .....graph import Builder, Model, Node
from .....graph.rewriting import Rule, rewrite
from .....passes import shapes
from ..emit import layers_for, obstacle
from ..emit.limits import shortfall
from ..emit.refusal import REASON
from ..profile import Profile, attach, load
from . import (
    activations,
    arithmetic,
    conditions,
    convolution,
    economy,
    erf,
    forks,
    indexing,
    matrices,
    normalization,
    pooling,
    recurrent,
    reductions,
    resizing,
    selection,
    substitutes,
    transposition,
)

_TOPICS = (
    *(activations, arithmetic, conditions, convolution, matrices, normalization, pooling),
    *(erf, indexing, recurrent, reductions, resizing, selection, transposition),
)
STOCK_RULES = [rule for topic in _TOPICS for rule in topic.rewrites]
PATTERNS = [*arithmetic.patterns, *pooling.patterns, *transposition.patterns]
"""These span several nodes, so they come before any of those is taken apart."""


def legalize(model: Model, profile: Profile | None = None) -> None:
    """Rewrites the model in place, for a runtime's profile or else for BVLC Caffe."""
    attach(model, profile := profile or load())
    rewrite(model, [*PATTERNS, *forks.chosen(forks.patterns, profile)])
    rules = (*substitutes.first, *forks.chosen(forks.rewrites, profile), *STOCK_RULES)
    illegal = [_only_where(_is_no_layer, rule) for rule in rules]
    rewrite(model, [*illegal, *(_only_where(shortfall, rule) for rule in substitutes.rewrites)])
    rewrite_illegal(model, selection.last)
    rewrite(model, economy.rewrites)
    economy.share_filled_blobs(model)
    substitutes.compute_constants(model)
    rewrite(model, [rule for rule in shapes.rewrites if rule.function is shapes.merge_reshapes])


def rewrite_illegal(model: Model, rules: Iterable[Rule]) -> None:
    """Applies rules to the float32 nodes of fixed shape that are no layer yet. A rule may raise UnsupportedError."""
    rewrite(model, (_only_where(_is_no_layer, rule) for rule in rules))


def _is_no_layer(node: Node) -> bool:
    return not obstacle(node) and not layers_for(node)


def _only_where(is_needed: Callable[[Node], object], rule: Rule) -> Rule:
    @wraps(rule.function)
    def attempt(op: Builder, node: Node) -> Any:
        if not is_needed(node):
            return None
        try:
            return rule.apply(op, node)
        except UnsupportedError as error:
            node.meta[REASON] = str(error)
            return None

    return Rule(rule.op_types, attempt, commutative=False, whole_node=True)
