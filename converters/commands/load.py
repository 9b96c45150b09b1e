"""Reading a source, for scripts."""

from dataclasses import replace
from typing import TYPE_CHECKING, Unpack

from ..core.files import FileWatch, close_unused
from ..core.options import ModelLike, Options, takes_options
from ..core.options.keywords import InspectKeywords, LoadKeywords
from ..formats.access import read_weights, source_context
from ..pipeline.applicability import Task, check_options
from ..pipeline.paths import files_read
from ..pipeline.preparation import prepare
from ..pipeline.sources import identify_model
from ..weights import Weights

if TYPE_CHECKING:
    from .loaded import LoadedModel


@takes_options("load")
def load(source: ModelLike, **keywords: Unpack[LoadKeywords]) -> "LoadedModel":
    """Returns the model as an `onnx_ir.Model` with its weights in memory, cut and simplified as `convert` writes it."""
    from .loaded import LoadedModel

    files, options = identify_model(source, Options.parse(keywords, "load"))
    check_options(options, Task(files))
    model = prepare(files, options)
    with source_context(files):
        loaded = LoadedModel(model)
    del model
    close_unused(*files.paths)
    return loaded


@takes_options("inspect")
def load_weights(source: ModelLike, **keywords: Unpack[InspectKeywords]) -> Weights:
    """Returns every weight of a model or a checkpoint, under its source name and in its source layout."""
    files, options = identify_model(source, Options.parse(keywords, "inspect"))
    check_options(options, Task(files, weights_only=True))
    watch = FileWatch(files_read(files.paths, Options()))
    weights = read_weights(files, options.reading)
    return weights.with_items((name, replace(one, tensor=watch.guarded(one.tensor))) for name, one in weights.items())
