"""Exact transformations of the neutral graph."""

from ..graph import Model
from ..graph.rewriting import rewrite
from . import affine, padding, shapes
from .fusions import fuse
from .layout import cancel_transposes
from .sharing import share_weights


def simplify(model: Model, *, keep_batchnorm: bool = False, for_training: bool = False) -> None:
    """Removes the transposes that lowerings left, and folds what can be folded into weights."""
    for body in model.bodies():
        simplify(body, keep_batchnorm=keep_batchnorm, for_training=for_training)
    fuse(model)
    cancel_transposes(model)
    folds = [rule for rule in affine.rewrites if not (keep_batchnorm and rule.function is affine.fold_batch_norm)]
    rewrite(model, [*shapes.rewrites, *padding.rewrites, *(affine.training_rewrites if for_training else folds)])
    if not for_training:  # there, equal values do not make weights one
        share_weights(model)
