"""Reads a source, and brings its graph into the form that is written or run."""

from pathlib import Path
from typing import TYPE_CHECKING

from ..core.errors import InputError, UnsupportedError, listed
from ..core.options import Options
from ..core.signature import Signature, Source
from ..formats.access import read_array, read_graph, source_context
from ..formats.base import GraphTarget

if TYPE_CHECKING:
    from ..graph import Model


def prepare(source: Source, options: Options, target: GraphTarget | None = None) -> "Model":
    """Returns the graph of a source, with its preprocessing baked in and every exact rewrite applied."""
    model = read_model(source, options)
    with source_context(source):
        transform(model, options, target)
    return model


def read_model(source: Source, options: Options) -> "Model":
    """Returns the graph as its reader leaves it, with the preprocessing planned but not yet part of it."""
    model = read_graph(source, options.reading)
    if model.missing_weights:
        raise InputError(f"{source}: no weights are given for {listed(model.missing_weights, 4)}. Name their file too.")
    if steps := options.preprocessing:
        from ..passes.preprocessing import plan_preprocessing

        mean, scale = (read_array(value) if isinstance(value, Path) else value for value in (steps.mean, steps.scale))
        with source_context(source):
            model.signature.preprocessing = plan_preprocessing(model, mean, scale, steps.swap_rb)
    else:
        model.notes += model.preprocessing_notes
    if not options.parity.verify:
        model.notes += model.unverified_notes
    if options.parity.verify or options.compression.is_lossy:
        from ..graph.outlining import outline_of

        model.signature.outline = outline_of(model)
    return model


def transform(model: "Model", options: Options, target: GraphTarget | None) -> None:
    """Applies the exact rewrites that the options and the target call for."""
    from ..passes import simplify
    from ..passes.channels_first import make_channels_first
    from ..passes.preprocessing import bake_preprocessing

    if model.signature.preprocessing:
        bake_preprocessing(model, model.signature.preprocessing)
    if options.writing.channels_first or (target and target.needs_channels_first):
        make_channels_first(model)
    simplify(model, keep_batchnorm=options.writing.keep_batchnorm, for_training=bool(target and target.is_for_training))
    if options.writing.sparse or options.compression.prune is not None:
        from ..compression.pruning import remove_dead_units

        remove_dead_units(model)
    if target:
        target.legalize(model, options.writing)


def signature_of(source: Source, options: Options) -> Signature:
    """Returns a model's inputs and outputs, even if it cannot be converted: its own framework runs it all the same."""
    try:
        return read_model(source, options).signature
    except UnsupportedError as error:
        if error.signature is None or options.preprocessing:
            raise
        return error.signature
