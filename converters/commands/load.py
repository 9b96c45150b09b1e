"""Reading a source, for scripts and for the other commands."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core.errors import InputError, listed
from ..core.files import FileWatch, close_unused
from ..core.options import Options, Paths
from ..core.signature import Source
from ..formats.registry import identify, read_array, read_graph, read_weights, source_context
from ..weights import Weights
from .applicability import Task
from .paths import files_read
from .usage import check_options, task_of

if TYPE_CHECKING:
    from ..graph import Model
    from .loaded import LoadedModel


def load(source: Paths, **options: Any) -> "LoadedModel":
    """Returns the model as an `onnx_ir.Model` with its weights in memory, cut and simplified as `convert` writes it."""
    from .loaded import LoadedModel

    settings, files = Options.parse(options, "load"), identify(source)
    check_options(settings, Task(files.format))
    model = prepare(files, settings)
    with source_context(files):
        loaded = LoadedModel(model)
    del model
    close_unused(*files.paths)
    return loaded


def load_weights(source: Paths, **options: Any) -> Weights:
    """Every weight of a model or a checkpoint, under its source name and in its source layout."""
    settings, files = Options.parse(options, "inspect"), identify(source)
    check_options(settings, task_of(files, "weights"))
    watch = FileWatch(files_read(files.paths, Options()))
    weights = read_weights(files, settings)
    return weights.with_items((name, replace(one, tensor=watch.guarded(one.tensor))) for name, one in weights.items())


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
        with source_context(source):
            model.signature.preprocessing = plan_preprocessing(model, mean, scale, options.swap_rb)
    return model


def prepare(source: Source, options: Options, target: str = "onnx") -> "Model":
    model = read_model(source, options)
    with source_context(source):
        transform(model, options, target)
    return model


def transform(model: "Model", options: Options, target: str) -> None:
    from ..passes import simplify
    from ..passes.channels_first import make_channels_first
    from ..passes.preprocessing import bake_preprocessing

    if model.signature.preprocessing:
        bake_preprocessing(model, model.signature.preprocessing)
    if options.channels_first or target == "caffe":
        make_channels_first(model)
    simplify(model, keep_batchnorm=options.keep_batchnorm)
    if options.sparse or options.prune is not None:
        from ..compression.pruning import remove_dead_units

        remove_dead_units(model)
