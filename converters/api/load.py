"""Reading a source, for scripts and for the other commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import InputError, listed
from ..formats import blaming, identify, read_array, read_graph, read_weights
from ..interface import Source
from ..options import Options, Paths
from ..weights import Weights

if TYPE_CHECKING:
    from ..graph import Model


def load(source: Paths, **options: Any) -> "Model":
    """The neutral graph of a model, cut and simplified as `convert` would write it."""
    return prepare(identify(source), Options.parse(options, "load"))


def load_weights(source: Paths, **options: Any) -> Weights:
    """Every weight of a model or a checkpoint, under its source name and in its source layout."""
    return read_weights(identify(source), Options.parse(options, "inspect"))


def read_model(source: Source, options: Options) -> "Model":
    """The graph as its reader leaves it, with the preprocessing planned but not yet part of it."""
    model = read_graph(source, options)
    if model.missing_weights:
        raise InputError(f"{source}: no weights are given for {listed(model.missing_weights, 4)}. Name their file too.")
    if options.preprocesses:
        from ..passes.preprocessing import plan_preprocessing

        mean, scale = (
            read_array(given) if isinstance(given, Path) else given for given in (options.mean, options.scale)
        )
        with blaming(source):
            model.interface.preprocessing = plan_preprocessing(model, mean, scale, options.swap_rb)
    return model


def prepare(source: Source, options: Options, target: str = "onnx") -> "Model":
    model = read_model(source, options)
    with blaming(source):
        transform(model, options, target)
    return model


def transform(model: "Model", options: Options, target: str) -> None:
    from ..passes import simplify
    from ..passes.channels_first import make_channels_first
    from ..passes.preprocessing import bake_preprocessing

    if model.interface.preprocessing:
        bake_preprocessing(model, model.interface.preprocessing)
    if options.channels_first or target == "caffe":
        make_channels_first(model)
    simplify(model, keep_batchnorm=options.keep_batchnorm)
    if options.sparse or options.prune is not None:
        from ..lossy.pruning import remove_dead_units

        remove_dead_units(model)
