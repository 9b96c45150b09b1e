"""Reads a Keras file."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ...core.arrays import LazyArray
from ...core.errors import UnsupportedError
from ...core.options import ReadOptions
from ...core.signature import Source
from ...graph import Model
from ...graph.registry import Registry
from ..tensorflow.advice import NeedsChoice, advising
from ..tensorflow.fallback import Fallback
from ..tensorflow.importing import INSTALL, import_tensorflow
from ..tensorflow.ops import lowers
from ..tensorflow.reader import lower_graph
from .ambiguities import AMBIGUITIES
from .recurrent import OP, recurrent
from .safety import KerasFile, screen

if TYPE_CHECKING:
    from .execution.tracing import Trace

_lowerings = Registry()
_lowerings.update(lowers)
_lowerings(OP)(recurrent)


def read(source: Source, options: ReadOptions) -> Model | Fallback:
    traced = _trace(screen(source.paths[0], options.trust_source, options.assume), options)
    weights = {node: _weight(node, value) for node, value in traced.captured.items()}
    graph = traced.graph.SerializeToString()
    with advising(source, options):
        try:
            model = lower_graph(graph, options, traced.inputs, traced.outputs, weights, _lowerings, traced.layers)
        except UnsupportedError as error:
            if options.engine == "native" or isinstance(error, NeedsChoice) or error.signature is None:
                raise
            return Fallback(source, options, error.signature, error.problems)
    return Fallback(source, options, model.signature) if options.engine == "tf2onnx" else model


def _trace(file: KerasFile, options: ReadOptions) -> "Trace":
    try:
        import_tensorflow()
    except ImportError as error:
        raise UnsupportedError(f"only Keras can load a Keras file ({error}): {INSTALL}.") from error
    from ..tensorflow.execution.nodes import CannotRun
    from .execution.loading import default_settings, import_keras, load_model
    from .execution.tracing import trace
    from .execution.versions import Undecided, Version, as_saved
    from .rnn_tracing import StandIns

    try:
        keras, version = import_keras(file.version), Version(file.version)
        with default_settings(keras):
            model = load_model(keras, file.path, file.suffix, version, file.trusted)
            stand_ins = StandIns(keras, model)
            with as_saved(model, version, file.assumed):
                traced = trace(keras, model, options.inputs)
    except Undecided as error:
        ambiguity = next(one for one in AMBIGUITIES if one.key == error.key)
        raise UnsupportedError(f"{error.subject}, saved by Keras {file.version}: {ambiguity.explain()}") from error
    except CannotRun as error:
        raise UnsupportedError(f"{error}.") from error
    stand_ins.finish(traced.graph)
    return traced


def _weight(node: str, value: Any) -> tuple[str, LazyArray]:
    """A variable, or a tensor that a layer holds."""
    name = value.name.removesuffix(":0") if hasattr(value, "assign") else node
    return name, LazyArray(tuple(value.shape), np.dtype(value.dtype.as_numpy_dtype), lambda: np.asarray(value.numpy()))
